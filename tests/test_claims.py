"""The command that repeats a paper's table gives what `dietcoke run` gives."""

import json
from importlib import import_module
from pathlib import Path

import pytest
from fakes import Fake, noise

from dietcoke_nb import InputError
from dietcoke_nb.app import assistant
from dietcoke_nb.runs.runs import run

ROOT = Path(__file__).parents[1]
IDS = [f"q{n}" for n in range(6)]


@pytest.fixture
def claims(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "nbs/studies")
    return import_module("claims")


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content))


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Work in a folder of made-up benchmark files, with one stand-in for every model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIETCOKE_DATA", str(tmp_path))
    for folder in ("results/records", "coco"):
        Path(folder).mkdir(parents=True)
    rows = []
    for n, key in enumerate(IDS):
        noise(n).save(f"coco/{n:012}.jpg")
        rows.append({"question_id": key, "image_id": n, "question": f"What is thing {n}?", "choices": ["cup", "dog"]})
        rows[-1] |= {"correct_choice_idx": 0, "direct_answers": ["cup"] * 10, "difficult_direct_answer": False}
    write("aokvqa/aokvqa_v1p0_val.json", rows)
    write("aokvqa/dev.json", rows)
    write("aokvqa/guided_captions.json", [{"question_id": key, "caption": ["a red cup", "a dog"]} for key in IDS])
    asked = {"question_id": 70, "image_id": 0}
    write("okvqa/dev_questions.json", {"questions": [asked | {"question": "Why?"}]})
    write("okvqa/dev_annotations.json", {"annotations": [asked | {"answers": [{"answer": "cup"}] * 10}]})
    for name in ("short_knowledge", "long_knowledge", "AR_cap", "AR_short", "AR_long", "MR_cap", "MR_long"):
        write(f"released/{name}.json", {key: f"This is {name} of {key}." for key in IDS})
    for name, answer in {"candidate_cap": "dog", "candidate_short": "cup", "candidate_long": "boat"}.items():
        write(f"released/{name}.json", dict.fromkeys(IDS, answer))
    write("released/final_ans.json", [{"question_id": key, "answer": "cup"} for key in IDS])

    fake, make = Fake(), assistant._make
    monkeypatch.setattr(assistant, "_infer", lambda role, spec, infer=assistant._infer: stand_in(infer, role, spec))
    monkeypatch.setattr(assistant, "_make", lambda role, spec: make(role, spec) if "file" in spec["backend"] else fake)
    return fake


def stand_in(infer, role, spec):
    return infer(role, spec) if spec["name"].endswith(".json") else spec | {"backend": "causal"}


def recorded(claims, table, *options):
    claims.main([table, "--answerer", "a/model", *options])
    answers = {key: line["answers"] for key, line in claims.read_kept(f"records/claims-{table}-model.jsonl").items()}
    return answers, json.loads(Path(f"results/claims-{table}-model.json").read_text())


def ran(claims, table, questions, out, **settings):
    vqa = claims.pipeline(claims.make_parser().parse_args([table, "--answerer", "a/model"])).change(**settings)
    return run(vqa, questions, images="coco", out=out, progress=False).answers


@pytest.mark.parametrize(("table", "judge"), [("table2", "writing"), ("knowledge", "likelihood")])
def test_each_row_of_table_2_is_that_of_a_run(claims, model, table, judge):
    answers, figures = recorded(claims, table)
    assert ("long_knowledge of q0" in repr(model.calls)) == (table == "knowledge")
    rows = {judge: {}, "vote": {"selector": "vote"}, "likelihood": {"judge": "likelihood"}}
    for row, settings in (rows | {name: {"strategies": [name]} for name in claims.THREE}).items():
        expected = ran(claims, table, "aokvqa/aokvqa_v1p0_val.json", row, **settings)
        assert {key: found[row] for key, found in answers.items()} == expected
        assert figures["rows"][row]["score"] == pytest.approx(100 * list(expected.values()).count("cup") / 6, abs=1e-3)
    authors = figures["authors"]
    assert [authors["rows"][row]["gain"]["score"] for row in ("long", "writing", "chance")] == [0, 100, 33.333]
    assert authors["judges"]["writing"]["gain"]["score"] == 66.667
    assert authors["one word"] == authors["rows"] and authors["several words"]["long"]["score"] == 0


def test_table_3_shows_the_judge_each_kind_of_the_authors_rationales(claims, model):
    answers, figures = recorded(claims, "table3", "--questions", "1")
    prompts = [request.prompt for _, request in model.calls if "dog or cup or boat?" in request.prompt]
    kinds = {("AR_cap" in prompt, "MR_cap" in prompt) for prompt in prompts}
    assert len(prompts) == 5 and kinds == {(False, False), (False, True), (True, False), (True, True)}
    assert len(answers) == 1 and figures["rows"]["their judge"]["score"] == 100


def test_table_3_asks_no_judge_where_the_candidates_agree(claims, model):
    for name in ("short", "long"):
        write(f"released/candidate_{name}.json", dict.fromkeys(IDS, "cup") | {"q0": "dog"})
    answers, _ = recorded(claims, "table3")
    assert set(answers["q0"].values()) == {"dog"}
    assert "dog or cup or cup?" in repr(model.calls) and "dog or dog or dog?" not in repr(model.calls)


def test_table_5_compares_like_with_like(claims, model):
    right = {"neither, restated", "OEG, printed", "both, printed", "both, restated"}
    rows = [f"{name}, {way}" for name in claims.MODULES for way in ("printed", "restated")]
    figures = claims.figures("table5", {key: {row: "cup" if row in right else "dog" for row in rows} for key in IDS})
    assert [figures["rows"][f"{name}, printed"]["gain"]["score"] for name in claims.MODULES] == [0, 100, 0, 100]
    assert [figures["restated"][name]["gain"]["score"] for name in claims.MODULES] == [0, -100, -100, 0]
    assert [figures["restating"][name]["score"] for name in claims.MODULES] == [100, -100, 0, 0]


def test_each_row_of_table_5_is_that_of_a_run(claims, model):
    answers, figures = recorded(claims, "table5")
    assert figures["rows"]["both, restated"]["n"] == 7
    for name, (oeg, mka) in claims.MODULES.items():
        for way in ("printed", "restated"):
            settings = {"oeg": oeg, "mka": mka, "restate_caption": way == "restated"}
            expected = ran(claims, "table5", "aokvqa/dev.json", name + way, **settings)
            assert {key: answers[key][f"{name}, {way}"] for key in IDS} == expected


def test_a_table_resumes_but_not_with_other_settings(claims, model):
    first, _ = recorded(claims, "table2", "--questions", "2")
    with pytest.raises(InputError, match="other models or settings"):
        recorded(claims, "table2", "--captions", "1")
    answers, _ = recorded(claims, "table2")
    assert len(first) == 2 and first.items() <= answers.items()
    assert len(Path("results/records/claims-table2-model.jsonl").read_text().splitlines()) == 6


def test_the_published_figures_follow_from_the_records(claims, data, monkeypatch):
    monkeypatch.chdir(ROOT)
    files = list((ROOT / "results").glob("claims-*.json"))
    assert files
    for file in files:
        answers = {key: line["answers"] for key, line in claims.read_kept(f"records/{file.stem}.jsonl").items()}
        again = claims.figures(file.stem.split("-")[1], answers)
        for row, figure in json.loads(file.read_text())["rows"].items():
            assert (figure["n"], figure["score"]) == pytest.approx(
                (len(answers), again["rows"][row]["score"]), abs=1e-3
            )
            assert figure["gain"]["score"] == pytest.approx(again["rows"][row]["gain"]["score"], abs=1e-3)
