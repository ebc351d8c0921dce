"""`dietcoke table`, a choice among stored candidates, code named on the command line, and the published figures."""

import json
import sys
import zipfile
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from fakes import Fake, noise, write_quiz
from test_package import python_without

from dietcoke_nb.app import assistant
from dietcoke_nb.app._tables import AS_PUBLISHED, TABLES
from dietcoke_nb.data.precomputed import Img2LLMFiles
from dietcoke_nb.models import _hub
from dietcoke_nb.runs.outputs import open_run
from dietcoke_nb.support.values import InputError

ROOT = Path(__file__).parents[1]
STUDIES = sorted(path.stem for path in ROOT.glob("nbs/studies/*.ipynb"))
RECORDS = ["records/*", "attribution/*.jsonl", "ids/*", "reason-labels.csv"]  # in `results`
TIMINGS = ["bench-*.json"]
IDS = [f"q{n}" for n in range(4)]
PUBLISHED = [f"--set={name}={value}" for name, value in AS_PUBLISHED.items()]
STORED = ["--model", "captioner=captions.json", "--set", "check_pairs=false"]
MINE = """
def pick(scene, candidates, models, settings):
    return candidates[1].answer

def ask(scene, candidates, models, settings):
    return models.answerer.identity["name"]

def last_word(scene, models, settings):
    return scene.captions[0].split()[-1].strip(".")

def width(scene, models, settings):
    return str(scene.question.photo.image.width)

def is_short(prediction, gold):
    return len(prediction) < 4

def length(prediction, gold):
    return len(prediction)
"""


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content))


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Work in a folder of made-up benchmark files, with no photos, and one stand-in for every model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows = []
    for n, key in enumerate(IDS):
        rows.append({"question_id": key, "image_id": n, "question": f"What is thing {n}?", "choices": ["cup", "dog"]})
        rows[-1] |= {"correct_choice_idx": 0, "direct_answers": ["cup", "two"] * 5, "difficult_direct_answer": n == 3}
    write("val.json", rows)
    write("captions.json", [{"question_id": key, "caption": ["a red cup", "a dog"]} for key in IDS])
    for name in ("short_knowledge", "long_knowledge", "AR_cap", "AR_short", "AR_long", "MR_cap", "MR_long"):
        write(f"released/{name}.json", {key: f"This is {name} of {key}." for key in IDS})
    for name, answer in {"candidate_cap": "dog", "candidate_short": "cup", "candidate_long": "2"}.items():
        write(f"released/{name}.json", dict.fromkeys(IDS, answer))
    write("released/final_ans.json", [{"question_id": key, "answer": "2"} for key in IDS])
    Path("mine.py").write_text(MINE)

    fake, make, infer = Fake(), assistant._make, assistant._infer
    monkeypatch.setattr(assistant, "_infer", lambda role, spec: infer(role, spec) if role != "vlm" else spec)
    monkeypatch.setattr(assistant, "_make", lambda role, spec: make(role, spec) if "file" in spec["backend"] else fake)
    yield fake
    sys.modules.pop("mine", None)


@pytest.fixture
def ok(cli):
    def call(*args):
        status, out, err = cli(*args)
        assert status == 0, err
        return out

    return call


@pytest.fixture
def table(ok):
    def call(name, *options, questions="val.json"):
        printed = json.loads(ok("table", name, questions, "--out", "table", "--json", *options))
        return {row["run"]: row for row in printed["rows"]}

    return call


@pytest.mark.parametrize("name", ["table1", "table2", "table3"])
def test_each_row_is_what_a_run_of_its_own_gives(model, ok, table, name):
    rows = table(name, *STORED)
    for row in TABLES[name].rows:
        own = [f"--set={key}={json.dumps(value)}" for key, value in row.settings.items()]
        options = ["--preset", "small", "--method", row.method, "--no-cache", *PUBLISHED, *STORED, *own]
        ok("run", "val.json", "--out", row.folder, *options)
        answers = open_run(row.folder).answers
        assert open_run(f"table/{row.folder}").answers == answers
        assert rows[row.label]["score"] == 25 * list(answers.values()).count("cup")
        assert (rows[row.label]["metric"], rows[row.label]["paper"]) == ("aokvqa-all", str(row.paper["aokvqa-all"]))


def test_oads_rows_run_on_photos_with_examples(model, table):
    quiz, examples = write_quiz(".", 2), write_quiz(".", 4, name="train.csv", first=10)
    rows = table("table5-few-shot", "--examples", examples, "--set", "check_pairs=false", questions=quiz)
    assert list(rows) == ["Neither", "OEG", "MKA", "Both"] and rows["Both"]["paper"] is None  # it is not OK-VQA
    settings = open_run("table/few-shot-oeg").manifest["plan"]["settings"]
    assert (settings["shots"], settings["oeg"], settings["mka"]) == (4, True, False)


def test_a_table_takes_the_named_ids_grows_and_refuses_other_settings(model, cli, table):
    Path("ids.txt").write_text("\ufeffq2\r\nq0\r\n\r\nq1\r\n", encoding="utf-8")
    assert table("table2", *STORED, "--ids", "ids.txt", "--limit", 2)["Captions"]["n"] == 2
    assert list(open_run("table/short").answers) == ["q2", "q0"]
    assert table("table2", *STORED, "--ids", "ids.txt")["All three"]["paired_n"] == 3
    status, _, err = cli("table", "table2", "val.json", "--out", "table", *STORED, "--set", "captions=1")
    assert status == 2 and "settings.captions was" in err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("table table2 val.json --set strategies=short", "rows set strategies"),
        ("table table2 val.json --method pica", "rows set the method"),
        ("table table1 val.json --candidates released", "differ only in their choice"),
        ("table table6 val.json", "needs --examples"),
        ("table table2 val.json --ids mine.py", "line 2: val.json has no question"),
        ("run val.json --candidates lost", "lost: no such folder"),
        ("run quiz.csv --candidates released --columns id=answer", "none of these questions"),
        ("run val.json --candidates released --set selector=mine.py:pick", "is not MODULE:FUNCTION"),
        ("run val.json --candidates released --set selector=mine:pock", "there is no 'pock'"),
        ("run val.json --candidates released --set selector=lost:pick", "cannot import lost"),
        ("run val.json --candidates released --set selector=mine:width", "must be a function of (scene, candidates"),
        ("run val.json --candidates released --set strategies=captions,direct", "it has no 'direct'"),
    ],
)
def test_a_slip_is_one_line_that_names_it(model, cli, args, cause):
    write_quiz(".", 1)
    status, out, err = cli(*args.split(), "--out", "out")
    assert (status, out) == (2, "") and cause in err.splitlines()[-1] and not model.calls


@pytest.mark.filterwarnings("ignore:the model wrote no usable")
def test_refusals_are_counted_in_each_row_that_reads_the_captions_instead(model, table):
    def reply(request, usual=model.reply):
        turns = request.prompt
        if "knowledge related to this question." in turns[-1] and "thing 1" in turns[-3]:
            return "I am sorry."
        return "A red cup." if "question in a single sentence" in turns[-1] else usual(request)  # a copy is no refusal

    model.reply = reply
    said = {label: row["substitutes"] for label, row in table("table2", *STORED).items() if row["substitutes"]}
    assert said == dict.fromkeys(
        ["Long knowledge", "Captions and long", "All three"], "captions for long knowledge (1 of 4)"
    )


def test_table_3_shows_the_judge_each_kind_of_the_authors_rationales(model, table):
    table("table3", "--candidates", "released", "--limit", 1, *STORED)
    prompts = [request.prompt for _, request in model.calls if "dog or cup or 2?" in request.prompt]
    kinds = {("AR_cap" in prompt, "MR_cap" in prompt) for prompt in prompts}
    assert len(prompts) == 5 and kinds == {(False, False), (False, True), (True, False), (True, True)}
    assert any("A red cup." in prompt or "A dog." in prompt for prompt in prompts)  # the random sentence


def test_a_selector_in_plain_python_needs_no_photo_and_no_torch(model):
    args = ["run", "val.json", "--candidates", "released", "--set", "selector=mine:pick", "--out", "run"]
    code = "from dietcoke_nb.app.cli import main; sys.exit(main())"
    done = python_without(["torch", "transformers"], code, *args)
    assert done.returncode == 0, done.stderr
    assert open_run("run").answers == dict.fromkeys(IDS, "cup")


def test_a_selector_gets_a_model_that_it_asks_for_and_its_run_imports_nothing(model, cli, ok):
    ok("run", "val.json", "--candidates", "released", "--set", "selector=mine:ask", "--out", "run")
    assert set(open_run("run").answers.values()) == {"fake"}
    del sys.modules["mine"]
    ok("report", "released", "run", "--gold", "val.json")
    ok("run", "val.json", "--candidates", "run", "--set", "selector=vote", "--out", "again")
    assert cli("run", "val.json", "--candidates", "released", "--out", "run")[0] == 2 and "mine" not in sys.modules


def test_choosing_what_the_authors_chose_gains_nothing_from_our_spelling(model, ok):
    for source, out in [("released", "run"), ("run", "again")]:
        ok("run", "val.json", "--candidates", source, "--set", "strategies=long", "--out", out)
        scored = ok("score", "released", out, "--gold", "val.json", "--json").splitlines()
        assert json.loads(scored[1])["versus_first"]["score"] == 0


def test_a_strategy_and_a_metric_by_name_and_no_answer_about_a_blank(model, cli, ok):
    options = ["--preset", "small", "--method", "dietcoke", *STORED]
    ok("run", "val.json", *options, "--set", "strategies=mine:last_word", "--out", "run")
    scored = json.loads(ok("score", "run", "--gold", "val.json", "--metric", "mine:is_short", "--json"))
    assert set(open_run("run").answers.values()) <= {"cup", "dog"}
    assert (scored["metric"], scored["score"]) == ("mine:is_short", 100)
    assert "from 0 to 1, not 3" in cli("score", "run", "--gold", "val.json", "--metric", "mine:length")[2]

    looking = ["run", "val.json", *options, "--set", "strategies=mine:width", "--out", "looks"]
    status, _, err = cli(*looking)
    assert status == 2 and "give --images" in err
    for n in range(4):
        noise(n).save(f"{n:012}.jpg")
    ok(*looking, "--images", ".")
    assert set(open_run("looks").answers.values()) == {"16"}


def test_a_printed_table_tells_its_runs_apart_and_gives_each_pairings_n(model, ok):
    Path("late.json").write_text(json.dumps(json.loads(Path("val.json").read_text())[1:]))
    options = ["--preset", "small", "--method", "dietcoke", *STORED]
    ok("run", "val.json", *options, "--limit", 3, "--out", "a")
    knowledge = ["--model", "long_knowledge=released/long_knowledge.json"]
    ok("run", "late.json", *options, *knowledge, "--set", "captions=1", "--limit", 3, "--out", "b")
    lines = ok("score", "a", "b", "--gold", "val.json", "--metric", "aokvqa-all", "--format", "markdown").splitlines()
    header, _, _, second = ([cell.strip() for cell in line.replace("\\", "").split("|")] for line in lines)
    row = dict(zip(header, second, strict=True))
    assert row["made with"] == "long_knowledge=long_knowledge.json; captions=1"
    assert (row["metric"], row["n"], row["paired n"]) == ("aokvqa-all", "3", "2")


def test_captions_are_read_from_a_zipped_csv_as_pandas_writes_it(tmp_path):
    captions = ["a dog's bowl, red", 'a "cup"', "a dog's bowl, red", "a boat", "a lamp"]
    pd.DataFrame([{"question_id": "q0", "captions": captions}]).to_csv(path := tmp_path / "captions.csv.zip")
    assert Img2LLMFiles(str(path), first=3)._captions == {"q0": ["a dog's bowl, red", 'a "cup"', "a boat"]}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(InputError, match="holds 2 files"):
        Img2LLMFiles(str(path))


def test_the_committed_ids_are_those_of_the_records():
    ids = {path.stem: path.read_text().split() for path in ROOT.glob("results/ids/*.txt")}
    for path in ROOT.glob("results/records/claims-*.jsonl"):
        assert sorted(json.loads(line)["question_id"] for line in path.open()) == sorted(ids["aokvqa-600"])
    shift = (ROOT / "results/records/shift.jsonl").read_text().splitlines()
    assert [json.loads(line)["question_id"] for line in shift] == ids["gqa-ood"]  # the memory depends on their order


def leaves(value, place=""):
    if not isinstance(value, dict | list):
        return {place: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, part in parts for key, leaf in leaves(part, f"{place}/{name}").items()}


def is_measured(name):
    return any(fnmatch(name, f"results/{pattern}") for pattern in RECORDS + TIMINGS)


def kept_files(root):
    """The bytes of each record, timing, figure and fitted table of a checkout, by its name."""
    paths = [*root.glob("results/**/*"), *root.glob("dietcoke_nb/fitted/*")]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}


@cache
def written_by(study):
    """The files that a study adds or changes, in a checkout that has only what was measured, and with no model."""
    measured = {name: content for name, content in kept_files(ROOT).items() if is_measured(name)}
    cells = json.loads((ROOT / f"nbs/studies/{study}.ipynb").read_text(encoding="utf-8"))["cells"]
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, content in measured.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        Path(folder, "dietcoke_nb/fitted").mkdir(parents=True)
        Path(folder, "tests").symlink_to(ROOT / "tests")  # some questions are in its cases
        patch.chdir(folder)
        patch.syspath_prepend(ROOT / "nbs/studies")
        patch.setattr(_hub, "_load_weights", lambda model: pytest.fail(f"{study} needs {model.name}: record it first"))
        exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
        return {name: content for name, content in kept_files(Path(folder)).items() if content != measured.get(name)}


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_every_figure_that_a_study_publishes_follows_from_its_records(data, study):
    for name, content in written_by(study).items():
        assert not is_measured(name), f"{name} is not whole"
        committed, advice = (ROOT / name).read_bytes(), f"{name} is stale: make study NAME={study}"
        if name.endswith(".json"):  # another processor may move a fitted weight's second decimal
            assert leaves(json.loads(content)) == pytest.approx(leaves(json.loads(committed)), abs=0.011), advice
        else:
            assert content.splitlines() == committed.splitlines(), advice


@pytest.mark.slow
def test_every_kept_file_is_a_record_or_a_timing_or_is_recomputed(data):
    recomputed = {name for study in STUDIES for name in written_by(study)}
    assert {name for name in kept_files(ROOT) if not is_measured(name)} == recomputed
