"""The two promises: a release's programs keep working, and what it stored still opens."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from behaviour import behaviour
from fakes import Fake, fake_vqa, noise, write_quiz
from snapshot import QUESTION, REAL_RUN

import dietcoke_nb as dc
from dietcoke_nb.runs.outputs import open_run
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support._old_names import ADDED_SETTINGS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    """Work in a copy of what the release wrote."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))


def read(name):
    return json.loads(Path(name).read_text())


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def accepts(new, old):
    """Whether every call that suits the arguments `old` suits `new`."""
    now = {name: (kind, required) for name, kind, required in new}
    for position, (name, kind, required) in enumerate(old):
        if name not in now or (now[name][1] and not required):
            return False
        if kind == "POSITIONAL_OR_KEYWORD" and [entry[:2] for entry in new[position : position + 1]] != [[name, kind]]:
            return False
    return not any(required for name, _, required in new if name not in [entry[0] for entry in old])


def holds(new, old):
    """Whether the JSON value `new` has all of `old`. It may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old, abs=1e-6) if isinstance(old, float) else new == old


def test_the_comparisons_notice_a_break():
    a, b, optional = (["a", "POSITIONAL_OR_KEYWORD", True], ["b", "POSITIONAL_OR_KEYWORD", True], ["c", "", False])
    assert accepts([a, b, optional], [a, b]) and holds({"a": [1], "b": 2}, {"a": [1]})
    assert not any(accepts(new, [a, b]) for new in ([a], [b, a], [a, b, ["c", "", True]]))
    assert not holds({"a": [2]}, {"a": [1]}) and not holds({}, {"a": 1})


@pytest.mark.parametrize("method", ["dietcoke", "oad"])
def test_an_interrupted_run_opens_and_resumes(release, method):
    assert list(open_run(f"{method}-run").answers) == ["q0", "q1"]
    run(fake_vqa(method, model=(model := Fake())), "quiz.csv", out=f"{method}-run", batch_size=2, progress=False)
    assert holds(lines(f"{method}-run/results.jsonl"), lines(f"{method}-run.jsonl"))
    assert "thing 3" in repr(model.calls) and "What is thing 0" not in repr(model.calls)


def test_the_released_command_resumes_its_run_on_real_weights(release, cli):
    before = read("real-run/run.json")["plan"]
    for _ in range(2):  # the first time rewrites run.json
        status, _, err = cli(*REAL_RUN)
        assert status == 0, err
    assert holds(read("real-run/run.json")["plan"], before)
    assert holds(lines("real-run/results.jsonl"), lines("real-run.jsonl"))


def test_a_memory_file_opens_and_grows(release):
    before = dc.Memory.load("memory.npz")
    result = fake_vqa("oad", memory="memory.npz").ask(noise(1), QUESTION)
    assert result.memory.examples and set(result.memory.examples) <= set(before.examples)
    after = dc.Memory.load("memory.npz")
    assert len(after) > len(before) and after.examples[: len(before)] == before.examples
    assert (after.features[: len(before)] == before.features).all()


def test_a_result_opens_whole(release):
    assert holds(json.loads(dc.Result.from_json(Path("result.json").read_text()).to_json()), read("result.json"))


def test_a_cache_spares_every_call_but_the_traces(release):
    result = fake_vqa("dietcoke", model=(model := Fake()), cache="cache", **ADDED_SETTINGS).ask(noise(0), QUESTION)
    assert holds(json.loads(result.to_json()), read("result.json"))
    assert {method for method, _ in model.calls} == {"trace"}


def test_every_method_and_batch_function_gives_what_it_gave(release):
    assert behaviour(**ADDED_SETTINGS) == read("behaviour.json")


def test_old_paths_work_in_every_form_of_import():
    code = (
        "import dietcoke_nb as dc; dc.running.assistant.load, dc.core.Example, dc.settings.METHODS;"
        "from dietcoke_nb.running import runs; import dietcoke_nb.views.explorer as e; e.explore, runs.run;"
        "from dietcoke_nb.ensemble import *; from dietcoke_nb.core import *; answer_questions, Reply, Scene"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_old_run_refuses_a_new_setting_that_is_named(release):
    with pytest.raises(dc.InputError, match="by_letter was false"):
        run(fake_vqa(by_letter=True), "quiz.csv", out="dietcoke-run", progress=False)


def test_an_old_run_whose_file_has_an_index_column_keeps_its_numbers(tmp_path):
    quiz = write_quiz(tmp_path, 3)
    quiz.write_text(quiz.read_text().replace("id,", "ignored,"))
    run(fake_vqa(), quiz, out=tmp_path / "run", limit=2, progress=False)
    quiz.write_text(quiz.read_text().replace("ignored,", "index,"))
    assert list(run(fake_vqa(), quiz, out=tmp_path / "run", progress=False).answers) == ["1", "2", "3"]


def test_a_command_with_a_memory_file_and_no_method_still_uses_it(tmp_path):
    today, small = dc.load(memory=tmp_path / "m.npz"), dc.load("small")
    assert today.settings.strategies == small.settings.strategies and today.models.probe.name == small.models.probe.name
