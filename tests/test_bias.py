"""OAD-Promoter's question-only model, the files that stand for its two models, and what its memory shows."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fakes import Fake, fake_vqa, noise, number, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app._tables import under_shift
from dietcoke_nb.data.originals import open_prior
from dietcoke_nb.evaluation import Gold
from dietcoke_nb.memory import Observation, selection_mode, unit
from dietcoke_nb.objects import kind_of, region_examples
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.protocols import Reply
from dietcoke_nb.support.values import Example, Recall, Region
from dietcoke_nb.views._review import with_thumbnails

OTHERS = ["captioner", "writer", "answerer", "explainer", "vlm", "detector"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def oad(**options):
    return dc.load(
        method="oad", cache=False, check_pairs=False, explain=False, **dict.fromkeys(OTHERS, Fake()) | options
    )


def jsonl(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize("preset", ["standard", "small", "oad-paper"])
def test_each_preset_has_the_table_and_blip_vqa(preset):
    models = dc.load(preset, method="oad").models
    assert models.probe.name == "Salesforce/blip-vqa-base" and models.prior.guess("HOW MANY giraffes?") == "2"


def test_a_probe_of_your_own_keeps_its_question_only_branch_unless_you_name_a_prior():
    asked = noise(0), "What color is the cup?"
    assert oad(probe=Fake()).ask(*asked).memory.question_only_answer in ("cup", "dog")
    assert oad(probe=Fake(), prior="vqav2").ask(*asked).memory.question_only_answer == "white"
    assert selection_mode("Two.", "2") == "negative" != selection_mode("12", "2")


def test_a_memory_keeps_the_probe_that_made_it():
    dc.Memory("HuggingFaceTB/SmolVLM-256M-Instruct@abc").save("old.npz")
    assert "SmolVLM-256M" in oad(memory="old.npz").models.probe.name
    dc.Memory("a/stranger@abc").save("other.npz")
    assert "blip-vqa" in oad(memory="other.npz").models.probe.name


TRAINING = [("What color is the sky?", ["blue"] * 9 + ["red"]), ("What color is the sea?", ["Blue", "red"] * 5)]
TRAINING += [("Is it hot?", ["no"] * 10)]


@pytest.mark.parametrize("layout", ["vqa", "vqa-cp", "gzip", "csv", "scores"])
def test_the_table_is_fitted_again_on_any_training_file(cli, layout):
    asked = [{"question_id": n, "image_id": n, "question": text} for n, (text, _) in enumerate(TRAINING)]
    given = [{"question_id": n, "answers": [{"answer": a} for a in said]} for n, (_, said) in enumerate(TRAINING)]
    files = {"q.json": {"questions": asked}, "a.json": {"annotations": given}}
    if layout == "vqa-cp":
        files = {"a.json": [row | {"coco_split": "val2014"} for row in given], "q.json": asked}
    files = {name: json.dumps(content).encode() for name, content in files.items()}
    if layout == "gzip":
        files = {name + ".gz": gzip.compress(content) for name, content in files.items()}
    if layout == "csv":
        files = {"t.csv": "\n".join(["Question,Answers", *(f"{q},{'|'.join(a)}" for q, a in TRAINING)]).encode()}
    if layout == "scores":
        scores = [{"blue": 1, "red": 0.3}, {"blue": 1, "red": 1}, {"no": 1}]
        files = {
            "t.jsonl": "\n".join(json.dumps(q | {"scores": s}) for q, s in zip(asked, scores, strict=True)).encode()
        }
    for name, content in files.items():
        Path(name).write_bytes(content)
    status, out, err = cli("prior", *files)
    assert status == 0 and "3 questions" in out, err
    assert open_prior("prior.json").table == {"is it": {"no": 1}, "what color is the": {"blue": 1, "red": 0.65}}


def test_fitting_names_what_is_wrong_and_writes_over_nothing_else(cli):
    jsonl("answers.json", [{"question_id": 1, "answers": ["no"] * 10}])
    jsonl("odd.jsonl", [{"question": "Is it?", "scores": {"no": 7}}])
    Path("cut.gz").write_bytes(gzip.compress(b"question,answer\n" * 99)[:-9])
    before = Path("answers.json").read_bytes()
    for args, cause in [
        (["answers.json"], "file of questions"),
        (["odd.jsonl"], "line 1: scores must"),
        (["cut.gz"], "not a readable gzip"),
        (["odd.jsonl", "--out", "answers.json"], "not a question-only table"),
    ]:
        status, _, err = cli("prior", *args)
        assert status == 2 and cause in err and err.count("\n") == 1
    assert Path("answers.json").read_bytes() == before and not Path("prior.json").exists()
    Path("new.json").write_text(json.dumps({"format": "dietcoke-prior", "version": 2}))
    with pytest.raises(dc.InputError, match="upgrade"):
        open_prior("new.json")


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "npy"])
def test_a_model_that_ran_elsewhere_gives_the_same_run_through_files(cli, form):
    quiz, elsewhere = write_quiz(".", 5, photos=3), Fake()
    run(oad(mka=False), quiz, out="first", progress=False)
    rows, blind = [json.loads(line) for line in cli("probe-inputs", "first")[1].splitlines()], []
    for row in rows:
        photo = dc.load_photo(row["image"])
        asked = [dc.Question(photo.crop(row["box"]) if row["box"] else photo, row["question"])]
        row |= {"answer": elsewhere.answer(asked)[0], "feature": elsewhere.embed(asked)[0].tolist()}
        blind.append({"question_id": row["question_id"], "answer": elsewhere.answer_blind(asked)[0]})
    Path("lmh.json").write_text(json.dumps(blind))
    frame, probe = pd.DataFrame(rows), {"name": f"updn.{form}"}
    if form == "npy":
        np.save("features.npy", np.array([row.pop("feature") for row in rows]))
        probe = {"name": "updn.jsonl", "features": "features.npy"}
    jsonl("updn.jsonl", rows), frame.to_csv("updn.csv"), frame.to_parquet("updn.parquet")
    by_file = run(oad(probe=probe, prior="lmh.json"), quiz, out="files", progress=False)
    live = run(oad(probe=elsewhere), quiz, out="live", progress=False)
    recalls = [result.memory for result in by_file.results()]
    assert recalls == [result.memory for result in live.results()] and recalls[-1].examples


def test_a_file_of_features_that_will_not_do_says_why():
    rows = [{"question_id": "q0", "answer": "cup", "feature": [1, 2]}]
    [error] = run(oad(probe=jsonl("a.jsonl", rows)), write_quiz(".", 1), out="run", progress=False).errors.values()
    assert "a.jsonl: it has no row with the id" in error
    with pytest.raises(dc.InputError, match="only a run's questions"):
        oad(probe="a.jsonl").ask(noise(0), "What?")
    with pytest.raises(dc.InputError, match="differ in size"):
        oad(probe=jsonl("b.jsonl", [*rows, {"question_id": "q1", "answer": "a", "feature": [1]}]))
    np.save("f.npy", np.ones((2, 3)))
    with pytest.raises(dc.InputError, match=r"in 1 rows.*\(2, 3\)"):
        oad(probe={"name": "a.jsonl", "features": "f.npy"})


def test_a_recalled_example_shows_its_photo_its_region_and_its_cosine():
    model, first = Fake(), replace(dc.load_photo(noise(0)), name="<b>.png", scale=0.5)
    regions = fake_vqa("oad", memory="m.npz").ask(first, "What?").memory.regions
    result = fake_vqa("oad", memory="m.npz").ask(noise(1), "Why?")
    [f] = model.embed([dc.Question(result.photo, "Why?")])
    for example, seen in zip(result.memory.examples, result.memory.origins, strict=True):
        [region] = [region for region in regions if example.caption in region.caption]
        assert (seen.photo, seen.box, seen.size) == ("<b>.png", tuple(2 * x for x in region.box), (32, 32))
        [own] = model.embed([dc.Question(first.crop(region.box), example.question)])
        assert seen.cosine == pytest.approx(unit(own) @ unit(f), abs=1e-3)
    page = result._repr_html_()
    assert page.count("<img") == 3 and "&lt;b&gt;.png, cosine" in page and "in <b>.png, cosine" in repr(result)
    assert "thumbnail" not in result.to_json() and dc.Result.from_json(result.to_json()) == result


def test_browsing_a_run_finds_those_photos_in_its_memory():
    done = run(fake_vqa("oad"), write_quiz(".", 2), out="run", progress=False)
    last = list(done.results())[-1]
    assert [seen.thumbnail for seen in with_thumbnails(last, done).memory.origins] == [
        dc.Photo(noise(0)).thumbnail()
    ] * 2


def test_each_way_to_select_examples():
    def chosen(selection, agree=False, seed=0):
        memory, examples = dc.Memory(), [Example("c", "q", str(n)) for n in range(4)]
        memory.add("other", examples[:3], unit(np.array([[1, 0], [1, 1], [-1, 0]])))
        memory.add("own", examples[3:], unit(np.array([[1, 0]])))
        recall = Recall("c", ordinary_answer="red", question_only_answer="red" if agree else "blue")
        [example] = memory.recall(Observation("own", recall, (np.array([1, 0]),), seed=seed), 1, selection).examples
        return example.answer

    assert [chosen("mode"), chosen("mode", True), chosen("similar", True), chosen("dissimilar")] == ["0", "2", "0", "2"]
    assert {chosen("random", seed=seed) for seed in range(30)} == {"0", "1", "2"}


def test_a_photos_examples_ask_different_kinds_of_question():
    class Writer:
        def generate(self, requests):
            opening = {True: "What color is", False: "Who has"}
            return [Reply(f"{opening['red' in r.prompt.split()[-1]]} {number(r)}?") for r in requests]

    regions = [Region((0, 0, 9, 9), name, caption=f"The {name} is red.") for name in ("cup", "dog", "boat", "lamp")]
    groups = region_examples(regions, dc.Models(writer=Writer()), dc.Settings(check_pairs=False))
    kinds = [kind_of(example) for group in groups for example in group]
    assert len(kinds) == 8 and kinds.count("what color") <= 3 and {"yes", "no", "who has"} < set(kinds)


def test_the_gap_between_head_and_tail_is_paired_between_rows():
    golds = [Gold(str(n), ("a",), groups=(("frequency", "head" if n < 100 else "tail"),)) for n in range(200)]
    first = {str(n): float(n % 100 < (60 if n < 100 else 30)) for n in range(200)}
    found = under_shift(first | {str(n): 1.0 for n in range(190, 200)}, first, golds)
    assert [round(found[name].score) for name in ("head", "tail", "gap", "gap change")] == [60, 40, 20, -10]
    assert found["gap"].high - found["gap"].low == pytest.approx(2 * 196 * np.sqrt(2 * 0.24 / 100), abs=2)
    assert -18 < found["gap change"].low < found["gap change"].high < 0
    unchanged = under_shift(first, first, golds)["gap change"]
    assert unchanged.low < 0 == unchanged.score < unchanged.high  # no change on 200 questions is not none at all
    assert not under_shift(first, None, golds[:100])
