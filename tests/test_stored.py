"""Stored captions and knowledge stand in for the models, and then for the photos too."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from fakes import NOUNS, Fake, fake_vqa, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app import assistant
from dietcoke_nb.captions import look
from dietcoke_nb.data.precomputed import Img2LLMFiles, KnowledgeFile
from dietcoke_nb.runs.outputs import open_run
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.values import BLANK, Candidate, Question, Scene

IDS = ["q0", "q1", "q2"]
STORED = ["--preset", "small", "--model", "captioner=captions.json", "--set", "check_pairs=false"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Work among a quiz and its stored files. One stand-in plays every role that no file does."""
    monkeypatch.chdir(tmp_path)
    write_quiz(".", 3)
    Path("bare.csv").write_text("id,question,answer\n" + "".join(f"q{n},What is thing {n}?,dog\n" for n in range(3)))
    captions = [{"question_id": key, "caption": [f"a red {NOUNS[n]}", "a boat"]} for n, key in enumerate(IDS)]
    Path("captions.json").write_text(json.dumps(captions))
    for form in ("short", "long"):
        Path(f"{form}.json").write_text(json.dumps({key: f"It is {form}. It is {key}." for key in IDS}))
    fake, make = Fake(), assistant._make
    monkeypatch.setattr(assistant, "_make", lambda role, spec: make(role, spec) if "file" in spec["backend"] else fake)
    return fake


def with_files(vqa, **roles):
    return dc.VQA(replace(vqa.models, captioner=Img2LLMFiles("captions.json"), **roles), vqa.settings)


def said(folder):
    return [(r.answer, r.captions, r.pairs, r.candidates) for r in open_run(folder).results()]


@pytest.mark.parametrize("method", ["dietcoke", "img2llm", "kgen"])
def test_a_run_on_stored_captions_needs_no_photos(cli, method):
    assert cli("run", "quiz.csv", "--out", "with", "--method", method, *STORED)[0] == 0
    for photo in Path().glob("*.png"):
        photo.unlink()
    for questions in ("quiz.csv", "bare.csv"):
        assert cli("run", questions, "--dry-run", "--method", method, *STORED)[0] == 0
        status, _, err = cli("run", questions, "--out", questions[:4], "--method", method, *STORED)
        assert status == 0, err
        assert said(questions[:4]) == said("with") and len(said("with")) == 3
    assert cli("report", "bare", "--gold", "bare.csv", "--out", "report.html")[0] == 0
    assert "What is thing 2?" in Path("report.html").read_text(encoding="utf-8")
    assert "What is thing 0?" in dc.browse("bare", "bare.csv").page.value


def test_such_a_run_resumes(model):
    vqa = with_files(fake_vqa(model=model))
    run(vqa, "bare.csv", out="run", limit=2, progress=False)
    model.calls.clear()
    assert list(run(vqa, "bare.csv", out="run", progress=False).answers) == IDS
    assert "thing 2" in repr(model.calls) and "thing 1" not in repr(model.calls)


@pytest.mark.parametrize("method", ["combined", "oad", "direct", "standard"])
def test_a_method_that_looks_still_needs_its_photos(cli, method):
    status, _, err = cli("run", "bare.csv", "--out", "run", "--method", method, *STORED)
    assert status != 0 and "image" in err and not Path("run/results.jsonl").exists()


class Measuring:
    name = "width"

    def answer(self, scene, models, settings):
        return Candidate(self.name, str(scene.question.photo.image.width))


def test_a_strategy_of_ones_own_is_shown_the_real_photo():
    done = run(with_files(fake_vqa(strategies=[Measuring()])), "quiz.csv", out="run", progress=False)
    assert set(done.answers.values()) == {"16"} and BLANK.image.width != 16


def test_stored_captions_get_their_pairs_from_the_writer_unless_they_bring_them():
    vqa, scene = with_files(fake_vqa(pairs=2)), Scene(Question(BLANK, "What?", id="q0"))
    assert len(look(scene, vqa.models, vqa.settings).pairs) == 2
    Path("pairs.json").write_text(json.dumps([{"question_id": "q0", "question": ["Who?"], "answer": ["me."]}]))
    models = replace(vqa.models, captioner=Img2LLMFiles("captions.json", questions="pairs.json"), writer=None)
    assert [pair.answer for pair in look(scene, models, vqa.settings).pairs] == ["me"]


def test_a_few_captions_are_chosen_for_what_most_of_them_say():
    rare = [f"a {noun}" for noun in NOUNS[2:]]
    Path("captions.json").write_text(json.dumps([{"question_id": "q0", "caption": [*rare, "one cup", "the cup"]}]))
    vqa = with_files(fake_vqa(captions=1, pairs=0))
    assert look(Scene(Question(BLANK, "What?", id="q0")), vqa.models, vqa.settings).captions == ("One cup.",)


def test_a_released_run_on_captions_alone_goes_on_without_pairs(cli):
    assert (
        cli("run", "quiz.csv", "--out", "run", "--method", "img2llm", "--limit", 1, "--set", "pairs=0", *STORED)[0] == 0
    )
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["version"], manifest["plan"]["settings"]["pairs"] = 2, 6
    Path("run/run.json").write_text(json.dumps(manifest))
    status, _, err = cli("run", "quiz.csv", "--out", "run", "--method", "img2llm", *STORED)
    assert status == 0, err
    assert [result.pairs for result in open_run("run").results()] == [()] * 3


def test_stored_knowledge_takes_the_place_of_written_knowledge(cli, model):
    both = ["--model", "short_knowledge=short.json", "--model", "long_knowledge=long.json"]
    status, _, err = cli("run", "bare.csv", "--out", "run", "--method", "dietcoke", *STORED, *both)
    assert status == 0, err
    for result in open_run("run").results():
        _, short, long = result.candidates
        assert short.context == (f"It is short. It is {result.question_id}.",)
        assert long.context == ("It is long.", f"It is {result.question_id}.")
    assert "background knowledge" not in repr(model.calls)
    assert cli("run", "bare.csv", "--out", "other", "--method", "dietcoke", *STORED)[0] == 0
    assert "background knowledge" in repr(model.calls)


def test_a_run_does_not_mix_stored_knowledge_with_written():
    plain, stored = with_files(fake_vqa()), with_files(fake_vqa(), long_knowledge=KnowledgeFile("long.json"))
    for n, (first, then) in enumerate([(plain, stored), (stored, plain)]):
        run(first, "bare.csv", out=f"run{n}", limit=1, progress=False)
        with pytest.raises(dc.InputError, match="long_knowledge"):
            run(then, "bare.csv", out=f"run{n}", progress=False)


@pytest.mark.parametrize("text", ["", "[1]", '{"q0": ["a"]}', "q0,It is."])
def test_a_file_of_knowledge_in_another_shape_is_refused(text):
    Path("long.json").write_text(text)
    with pytest.raises(dc.InputError, match=r"long\.json.*from question ids to texts"):
        KnowledgeFile("long.json")


def test_a_question_with_no_stored_knowledge_is_named(cli):
    Path("long.json").write_text(json.dumps({"q0": "It is.", "q1": " "}))
    options = ["--method", "dietcoke", "--model", "long_knowledge=long.json", *STORED]
    _, _, err = cli("run", "bare.csv", "--out", "run", *options)
    assert "long.json: it has no knowledge for the question with the id 'q1'" in err
