"""What each release stored still opens whole, and its runs of DietCoke resume."""

import json
import shutil
from pathlib import Path

import pytest
from fakes import Fake, fake_vqa, noise, write_quiz
from snapshot import QUESTION, RUNS, loaded

import dietcoke_nb as dc
from dietcoke_nb.models._hub import config_file
from dietcoke_nb.runs.outputs import open_run
from dietcoke_nb.runs.runs import run

FIRST, SECOND, THIRD = "2df613b", "b4f5cd1", "a851a75"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of what a release wrote."""
    return lambda release: monkeypatch.chdir(shutil.copytree(Path(__file__).parent / release, tmp_path / "release"))


def read(name):
    return json.loads(Path(name).read_text())


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def holds(new, old):
    """Whether the JSON value `new` has all of `old`. It may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old, abs=1e-6) if isinstance(old, float) else new == old


def test_the_comparison_notices_a_loss():
    assert holds({"a": [1], "b": 2}, {"a": [1]}) and not holds({"a": [2]}, {"a": [1]}) and not holds({}, {"a": 1})


def resumes(name, options):
    assert list(open_run(f"{name}-run").answers) == ["q0", "q1"]
    for _ in range(2):  # the first time rewrites run.json
        run(loaded(model := Fake(), **options), "quiz.csv", out=f"{name}-run", batch_size=2, progress=False)
        assert "What is thing 0" not in repr(model.calls)
    now, then = lines(f"{name}-run/results.jsonl"), lines(f"{name}-run.jsonl")
    assert now[:2] == then[:2] and read(f"{name}-run/run.json")["version"] == 4
    for exchange in [e for line in then for c in line["candidates"] for e in c["exchanges"]]:
        del exchange["stage"]  # the prompts and the replies are the same; the stages have other names
    keys = ("answer", "confidence", "candidates", "options", "memory", "sources")
    assert holds(now, [{key: line[key] for key in keys if key in line} for line in then])


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_an_interrupted_run_goes_on_as_it_would_have(stored, release):
    stored(release)
    resumes("dietcoke", RUNS["dietcoke"])


@pytest.mark.parametrize(
    ("release", "name"), [(FIRST, "oad"), *((r, name) for r in (SECOND, THIRD) for name in RUNS if name != "dietcoke")]
)
def test_a_run_of_an_earlier_edition_opens_whole_and_scores_and_is_not_added_to(stored, cli, release, name):
    stored(release)
    before = {path: path.read_bytes() for path in Path(f"{name}-run").iterdir()}
    opened = [json.loads(result.to_json()) for result in open_run(f"{name}-run").results()]
    assert len(opened) == 2 and holds(opened, lines(f"{name}-run/results.jsonl"))
    assert cli("report", f"{name}-run", "--gold", "quiz.csv", "--out", "report.html")[0] == 0
    with pytest.raises(dc.InputError, match=r"another edition.*cannot be continued.*new --out"):
        run(loaded(**RUNS[name]), "quiz.csv", out=f"{name}-run", progress=False)
    assert all(path.read_bytes() == held for path, held in before.items())


def test_a_run_from_before_presets_were_recorded_goes_on_too(stored):
    stored(FIRST)
    resumes("dietcoke", {"method": "dietcoke"})


@pytest.mark.slow
def test_the_released_command_resumes_its_run_on_real_weights(stored, cli):
    stored(FIRST)
    manifest = read("real-run/run.json")
    vlm = manifest["plan"]["models"]["vlm"]
    vlm["revision"] = config_file(vlm["name"], None).parent.name  # the hub's may have moved, which a run refuses
    Path("real-run/run.json").write_text(json.dumps(manifest))
    status, _, err = cli("run", "quiz.csv", "--out", "real-run", "--method", "direct", "--limit", "2", "--no-cache")
    assert status == 0, err
    assert holds(lines("real-run/results.jsonl"), lines("real-run.jsonl"))


def test_a_run_is_refused_a_setting_that_it_cannot_have_had_or_cannot_have_now(stored):
    stored(FIRST)
    with pytest.raises(dc.InputError, match="by_letter was false"):
        run(loaded(method="dietcoke", by_letter=True), "quiz.csv", out="dietcoke-run", progress=False)
    manifest = Path("dietcoke-run/run.json")
    manifest.write_text(manifest.read_text().replace('"top_k": 50', '"top_k": 5'))
    with pytest.raises(dc.InputError, match="top_k was 5"):
        run(loaded(method="dietcoke"), "quiz.csv", out="dietcoke-run", progress=False)


def test_a_server_whose_revision_was_not_recorded_is_not_held_to_one(stored):
    stored(SECOND)
    manifest = read("dietcoke-run/run.json")
    manifest["plan"]["models"]["answerer"] = {"backend": "ServerLM", "name": "m"}
    Path("dietcoke-run/run.json").write_text(json.dumps(manifest))
    vqa, served = loaded(method="dietcoke"), Fake()
    served.identity = {"backend": "ServerLM", "name": "m", "revision": "7"}
    vqa = dc.VQA(dc.Models(**vars(vqa.models) | {"answerer": served}), vqa.settings)
    assert len(run(vqa, "quiz.csv", out="dietcoke-run", progress=False).answers) == 4
    served.identity["revision"] = "8"
    with pytest.raises(dc.InputError, match='revision was "7"'):
        run(vqa, "quiz.csv", out="dietcoke-run", progress=False)


@pytest.mark.parametrize("release", [FIRST, SECOND, THIRD])
def test_a_memory_file_opens_and_grows(stored, release):
    stored(release)
    before = dc.Memory.load("memory.npz")
    result = fake_vqa("oad", memory="memory.npz").ask(noise(1), QUESTION)
    assert result.memory.examples and set(result.memory.examples) <= set(before.examples)
    after = dc.Memory.load("memory.npz")
    assert len(after) > len(before) and after.examples[: len(before)] == before.examples
    assert (after.features[: len(before)] == before.features).all()
    assert "Recalled from: an earlier photo, cosine" in repr(result) and after.origins[-1].thumbnail


@pytest.mark.parametrize("release", [FIRST, SECOND, THIRD])
def test_a_result_opens_whole(stored, release):
    stored(release)
    assert holds(json.loads(dc.Result.from_json(Path("result.json").read_text()).to_json()), read("result.json"))


def test_a_stored_candidate_is_given_its_kind(stored):
    stored(THIRD)
    result = dc.Result.from_json(Path("result.json").read_text())
    assert [c.kind for c in result.candidates][:3] == ["described", "described", "seen"]


@pytest.mark.parametrize(
    ("release", "options", "again"),
    [
        (FIRST, {"preset": "small", "method": "dietcoke", "cutting": "authors", "judge": "writing"}, set()),
        (THIRD, {"documents": "notes.md", "enough": 1, "explain": False}, {"score_replies"}),  # a check that is new
    ],
)
def test_a_cache_spares_every_call_but_traces_and_answers_that_may_be_cut_off(stored, release, options, again):
    stored(release)
    result = loaded(model := Fake(), cache="cache", **options).ask(noise(0), QUESTION)
    assert [c.answer for c in result.candidates] == [c["answer"] for c in read("result.json")["candidates"]]
    assert {method for method, _ in model.calls} - {"trace"} == again


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_a_calibration_opens_and_says_how_to_fit_it_again(stored, cli, release):
    stored(release)
    with pytest.warns(UserWarning, match=r"calibrated\.toml.*are not used.*new --out.*dietcoke calibrate"):
        assert loaded(config="calibrated.toml", reader=Fake()).ask(noise(0), QUESTION).confidence_kind == "uncalibrated"
    status, _, err = cli("calibrate", "labelled-run", "--gold", "labelled.csv")
    assert status == 2 and "cannot be calibrated" in err and "new --out" in err
    run(loaded(explain=False, reader=Fake()), "labelled.csv", out="again", progress=False)
    assert cli("calibrate", "again", "--gold", "labelled.csv")[0] == 0
    assert loaded(config="calibrated.toml", reader=Fake()).ask(noise(0), QUESTION).confidence_kind == "calibrated"


def test_a_run_that_numbered_the_rows_of_a_file_with_an_index_column_keeps_its_numbers(tmp_path):
    quiz = write_quiz(tmp_path, 3)
    quiz.write_text(quiz.read_text().replace("id,", "ignored,"))
    run(fake_vqa(), quiz, out=tmp_path / "run", limit=2, progress=False)
    quiz.write_text(quiz.read_text().replace("ignored,", "index,"))
    assert list(run(fake_vqa(), quiz, out=tmp_path / "run", progress=False).answers) == ["1", "2", "3"]
