"""Not sure, calibration, and what each line of an explanation claims."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import Fake, fake_default, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app import cli as commands
from dietcoke_nb.app.presets import PRESETS
from dietcoke_nb.doubt import calibration_basis
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support._words import premises
from dietcoke_nb.support.protocols import Trace
from dietcoke_nb.support.values import Candidate


class NoDogs(Fake):
    def score_replies(self, asked):
        return [-9.0 if (reply == " No") != ("dog" in prompt) else 0.0 for _, prompt, reply in asked]


def standard(model=None, **changes):
    return fake_default(model or NoDogs(), **changes)


@pytest.mark.parametrize(
    ("question", "things"),
    [
        ("What topping is on the pizza?", ["pizza"]),
        ("What is the colour of the fire hydrant?", ["fire hydrant"]),
        ("What are the bears eating?", ["bears"]),
        ("What is this dog's name?", ["dog"]),
        ("Which is the largest city in this country?", []),
        ("Is there a dog?", []),
        ("How many dogs are in the picture?", []),
    ],
)
def test_premises(question, things):
    assert premises(question) == things


@pytest.mark.parametrize("method", ["standard", "combined"])
def test_a_missing_thing_makes_it_unsure_and_leaves_the_answer(method):
    asked = noise(0), "What breed is the dog?"
    result, trusting = (standard(method=method, check_premise=on, min_confidence=0).ask(*asked) for on in (True, False))
    assert (result.unsure, result.doubt, result.answer) == (True, "no dog is visible", trusting.answer)
    assert result.confidence < 0.01 < trusting.confidence and (trusting.unsure, trusting.doubt) == (False, "")
    said = f"Not sure: no dog is visible. Best guess: {result.answer}."
    assert said in repr(result) and said in result._repr_html_() and f"\nAnswer: {result.answer}\n" in repr(result)
    assert not standard(method=method, min_confidence=0).ask(noise(0), "What breed is the cat?").unsure


@pytest.mark.parametrize(
    ("question", "denied", "doubt"),
    [
        ("Why is the red bus parked here?", "red", "no red bus is visible"),
        ("Why is the blue bus parked here?", "red", ""),
        ("Does the leaf show signs of rust?", "show", ""),
        ("Where is the dump truck?", "dump", ""),
    ],
)
def test_a_premise_is_doubted_only_if_every_way_of_asking_gets_a_no(question, denied, doubt):
    model = Fake()
    model.score_replies = lambda asked: [-9.0 * ((reply == " No") != (denied in text)) for _, text, reply in asked]
    assert standard(model, min_confidence=0).ask(noise(0), question).doubt == doubt


def test_a_question_in_another_language_is_not_answered_as_sure():
    fitted_for, asked = dc.Settings().calibrated_for, (noise(0), "¿De qué color es el autobús?")
    result = standard(NoDogs(fitted_for.split(",")[0]), calibrated_for=fitted_for).ask(*asked)
    assert result.unsure and result.confidence is None and "English" in result.doubt
    assert "English" not in standard(NoDogs("multilingual"), calibrated_for=fitted_for).ask(*asked).doubt


def test_a_released_calibration_still_holds():
    settings = dc.load(config=Path(__file__).parent / "release/b4f5cd1/calibrated.toml").settings
    assert dc.VQA(standard().models, settings).ask(noise(0), "What?").confidence_kind == "calibrated"


def test_the_threshold_and_the_early_answer(cli, monkeypatch):
    monkeypatch.setattr(commands, "load", lambda preset, min_confidence, **_: standard(min_confidence=min_confidence))
    ask = ["ask", "sample:coffee", "What?", "--min-confidence"]
    assert cli(*ask, "1")[1].splitlines()[1].startswith("Not sure: the confidence is below 100%.")
    line = json.loads(cli(*ask, "0", "--json")[1])
    assert (line["unsure"], line["doubt"], line["sources"]) == (False, "", [])
    for options, cause in [
        ({"min_confidence": 50}, "less than or equal to 1"),
        ({"min_confidence": 0.5, "method": "direct"}, "gives a"),
    ]:
        with pytest.raises(dc.InputError, match=cause):
            dc.load(**options)


def test_the_presets_calibration_is_the_studys_and_holds_only_for_its_own_models():
    settings, names = dc.load().settings, PRESETS["standard"].models
    assert calibration_basis(names, settings.to_dict()) == settings.calibrated_for
    study = json.loads((Path(__file__).parents[1] / "results/default.json").read_text())["fitted"]
    assert study == {name: settings.to_dict()[name] for name in study}
    result = standard().ask(noise(0), "What?")
    assert result.confidence == result.options[0].probability and "(uncalibrated)" in repr(result)


def test_calibrate_fits_a_labelled_run(cli, tmp_path):
    quiz, config = write_quiz(tmp_path, 60, photos=4), tmp_path / "mine.toml"
    done = run(standard(explain=False), quiz, out=tmp_path / "run", progress=False)
    rows = [f"{r.question_id},{max(r.options, key=lambda o: o.seen).answer}\n" for r in done.results()]
    (gold := tmp_path / "gold.csv").write_text("id,answer\n" + "".join(rows))  # the vision model is always right
    status, out, _ = cli("calibrate", tmp_path / "run", "--gold", gold, "--out", config)
    fitted = tomllib.loads(config.read_text())["settings"]
    assert status == 0 and "cross-validated" in out and fitted["text_weight"] < 0.2
    assert dc.load(config=config).settings.text_weight == fitted["text_weight"]
    result = standard(**fitted).ask(noise(0), "What is thing 0?")
    assert result.confidence_kind == "calibrated" and result.confidence > 0.8
    assert standard(**fitted).ask(noise(0), "What?", ["a", "b"]).confidence_kind == "uncalibrated"
    assert standard(Fake("another"), **fitted).ask(noise(0), "What?").confidence_kind == "uncalibrated"

    assert "the command's inputs" in cli("calibrate", tmp_path / "run", "--gold", gold, "--out", gold)[2]
    gold.write_text("id,answer\n" + "".join(rows[:5]))
    assert "there are 5" in cli("calibrate", tmp_path / "run", "--gold", gold, "--out", config)[2]


def test_each_line_says_where_it_comes_from():
    lone = Candidate("glance", "tea", context=("A cup.",), relevance=(1.0,), mechanistic_rationale="A cup.")
    told = Candidate("long", "tea", "", ("Tea is hot.", "It is."), (0.9, 0.1), "Per the context.", "Tea is hot.")
    result = dc.Result(answer="tea", candidates=(lone, told))
    assert "Its only sentence (seen in the photo): A cup." in repr(result) and repr(result).count("Mechanistic") == 1
    for view in (repr(result), result._repr_html_()):
        assert all(f"{kind} (written by a model, unchecked)" in view for kind in ("Automatic", "Mechanistic"))
    assert "Mechanistic" not in replace(result, candidates=(lone,))._repr_html_()


def test_the_part_of_the_photo_is_shown_when_the_vision_model_decided():
    model, corner = NoDogs(), np.eye(1, 36, 5).reshape(1, 1, 1, 36)
    model.trace_patches = lambda questions: [Trace(corner, corner, grid=(6, 6)) for _ in questions]
    results = standard(model).ask_many([dc.Question(dc.load_photo(noise(n)), "What?") for n in range(12)])
    decided = [result.answer == result.candidates[-1].answer for result in results]
    assert 0 < sum(decided) < 12 and decided == ["the top right" in repr(result) for result in results]
    assert decided == ["lit where" in result._repr_html_() for result in results]
