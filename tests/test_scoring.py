import csv
import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from fakes import fake_vqa, noise

from dietcoke_nb import InputError, Result
from dietcoke_nb.app.assistant import read_toml
from dietcoke_nb.data.datasets import read_questions
from dietcoke_nb.evaluation import METRICS, Gold, soft_accuracy, vqa_accuracy
from dietcoke_nb.runs.outputs import Run, benchmark_of, open_run, write_submission
from dietcoke_nb.runs.runs import run
from dietcoke_nb.runs.scoring import analyse, score
from dietcoke_nb.support.values import Candidate
from dietcoke_nb.views.report import report
from dietcoke_nb.views.tables import score_table

TABLE = {  # captions, short, long, final, best of three, vote
    "aokvqa-all": [44.34, 45.94, 46.06, 47.45, 57.09, 47.31],
    "aokvqa": [46.57, 48.22, 48.34, 49.83, 59.72, 49.61],
    "vqa": [43.14, 44.63, 44.74, 46.03, 55.65, 45.95],
}


def test_the_official_evaluators_vectors(data):
    cases = [json.loads(line) for line in (data / "scoring/vectors.jsonl").read_bytes().splitlines()]
    assert len(cases) == 137
    for case in cases:
        gold = Gold("", tuple(case["answers"]))
        ours = vqa_accuracy(case["prediction"], gold), soft_accuracy(case["prediction"], gold)
        assert ours == pytest.approx((case["vqa"], case["aokvqa"])), case


@pytest.mark.parametrize("metric", TABLE)
@pytest.mark.slow
def test_the_authors_released_outputs(data, cli, tmp_path, metric):
    names = ["candidate_cap", "candidate_short", "candidate_long", "final_ans"]
    gold = ["--gold", data / "aokvqa/aokvqa_v1p0_val.json", "--metric", metric]
    _, out, _ = cli("score", *(data / f"released/{name}.json" for name in names), *gold, "--json")
    lines = [json.loads(line) for line in out.splitlines()]
    assert [round(line["score"], 2) for line in lines] == TABLE[metric][:4]
    assert lines[3]["versus_first"]["score"] == pytest.approx(lines[3]["score"] - lines[0]["score"])
    assert cli("report", data / "released", *gold, "--out", tmp_path / "r.html")[0] == 0
    with open(tmp_path / "r-scores.csv", encoding="utf-8-sig") as file:
        rows = {row["part"]: float(row["score"]) for row in csv.DictReader(file)}
    assert [rows["best of three"], rows["majority vote"]] == TABLE[metric][4:]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert metric != "aokvqa-all" or all(figure in page for figure in ("14.6–19.1%", ">21.5<", ">22.5<", "ignoring"))
    assert 'src="http' not in page and page.count('src="data:image/png') == 2


def test_chapter_7s_marks_give_the_authors_scores():
    shipped = (Path(__file__).parents[1] / "dietcoke_nb/fitted/authors.csv").read_text(encoding="utf-8").splitlines()
    for metric, expected in TABLE.items():
        rows = [row for row in csv.DictReader(shipped) if row[metric]]
        for answer, points in zip(["captions", "short", "long", "final"], expected, strict=False):
            marks = [float(row[metric]) for row in rows if row["answer"] == answer]
            assert round(100 * sum(marks) / len(marks), 2) == points


def test_gqa_head_tail_and_delta(data, cli, tmp_path):
    files = [data / f"formats/gqa_ood_{part}_first40.json" for part in ("head", "tail")]
    head, tail = (list(json.loads(file.read_text()).items()) for file in files)
    (tmp_path / "p.json").write_text(
        json.dumps([{"questionId": k, "prediction": v["answer"]} for k, v in head + tail[:20]])
    )
    found = json.loads(cli("score", tmp_path / "p.json", "--gold", files[0], "--gold", files[1], "--json")[1])
    assert [found[key] for key in ("metric", "score", "n", "head", "tail", "delta")] == ["gqa", 75, 80, 100, 50, 100]
    assert "20 of the questions have no prediction" in found["notes"][0]


def test_scores_by_type_and_the_stemming_note(data, cli, tmp_path):
    gold = data / "formats/vqav2_annotations_first100.json"
    rows = json.loads(gold.read_text())["annotations"]
    (path := tmp_path / "p.json").write_text(
        json.dumps([{"question_id": r["question_id"], "answer": "yes"} for r in rows])
    )
    by_type = json.loads(cli("score", path, "--gold", gold, "--json")[1])["groups"]["answer type"]
    assert by_type["yes/no"]["score"] > 30 > by_type["number"]["score"]
    path.write_text(json.dumps([{"question_id": 2971475, "answer": "racing"}]))
    assert "were stemmed" in cli("score", path, "--gold", data / "okvqa/dev_annotations.json")[1]
    status, _, err = cli("score", path, "--gold", gold)
    assert status == 2 and "none of its answers" in err


def benchmark(folder, kind, answers):
    """A file of one question about photo 7, in a benchmark's layout, with its gold answers."""
    noise(0).save(folder / "000000000007.jpg")
    ten = [{"answer": answer} for answer in answers]
    content = {
        "aokvqa": [
            {
                "question_id": "x",
                "image_id": 7,
                "direct_answers": answers,
                "choices": ["2", "The Alps"],
                "correct_choice_idx": 1,
            }
        ],
        "okvqa": [{"question_id": 75, "image_id": 7, "answers": ten}],
        "vqa": [{"question_id": 7001, "image_id": 7, "answers": ten, "multiple_choice_answer": answers[0]}],
        "gqa": [{"question_id": "1", "imageId": "7", "isBalanced": True, "answer": answers[0]}],
        "own": [{"id": "1", "image": "000000000007.jpg", "answers": answers}],
    }[kind]
    (path := folder / f"{kind}.json").write_text(json.dumps([content[0] | {"question": "Eh?"}]))
    return path


def run_that_says(answer, questions, name="run", **options):
    """A run folder whose answer and two candidates are `answer`, whatever the clean-up would make of it."""
    folder = run(fake_vqa("direct"), questions, out=questions.with_name(name), progress=False, **options).path
    result = Result.from_json((folder / "results.jsonl").read_text())
    result = replace(result, answer=answer, candidates=(Candidate("a", answer), Candidate("b", answer)))
    (folder / "results.jsonl").write_text(result.to_json() + "\n")
    return folder


@pytest.mark.parametrize(
    ("kind", "said", "written"),
    [
        ("aokvqa", "2", "two"),
        ("aokvqa", "The Alps", "alps"),
        ("aokvqa", "red, white and blue", "red"),
        ("aokvqa", "B", "b"),
        ("vqa", "two", "2"),
        ("vqa", "2", "2"),
        ("vqa", "one way", "one way"),
        ("vqa", "Red, white and blue", "red, white and blue"),
        ("okvqa", "eight hours", "8 hours"),
        ("okvqa", "red, white and blue", "red"),
        ("gqa", "A TV", "tv"),
    ],
)
def test_a_run_is_scored_and_submitted_in_the_benchmarks_spelling(tmp_path, kind, said, written):
    gold = benchmark(tmp_path, kind, [written] * 10)
    folder, out = run_that_says(said, gold), tmp_path / "out.json"
    write_submission([folder], out)
    assert list(open_run(out).answers.values()) == [written] == [METRICS[kind].spell(said)]
    found = analyse(folder, gold)
    assert (found.score.metric, found.score.overall.score, score(out, gold).overall.score) == (kind, 100, 100)
    assert all(list(marks.values()) == [1] for marks in found.marks.values()) and len(found.marks) == 4
    assert list(found.run.answers.values()) == [said]


@pytest.mark.parametrize(
    ("file", "name"),
    [("okvqa/dev_questions", "okvqa"), ("okvqa/dev_lavis", "okvqa"), ("formats/vqav2_questions_first100", "vqa")],
)
def test_okvqas_questions_are_told_from_vqas(data, file, name):
    asked = read_questions(data / f"{file}.json")
    made = Run(data, {}, list, manifest={"data": asked.kind}, questions={item.id: item for item in asked.items})
    assert benchmark_of(made) == name


def test_predictions_and_choices_are_not_respelled(tmp_path):
    gold = benchmark(tmp_path, "aokvqa", ["two"] * 10)
    (theirs := tmp_path / "theirs.csv").write_text("id,answer\nx,2\n")
    assert score(theirs, gold).overall.score == 0
    write_submission([run_that_says("The Alps", gold, multiple_choice=True)], out := tmp_path / "out.json")
    assert json.loads(out.read_text()) == {"x": {"multiple_choice": "The Alps"}}
    for found in (score(out, gold), score(tmp_path / "run", gold)):
        assert (found.metric, found.overall.score) == ("aokvqa-mc", 100)


@pytest.mark.parametrize(("kind", "said"), [("own", "two"), ("own", "2"), ("aokvqa", "2")])
def test_vqas_spelling_does_no_harm_on_other_gold(tmp_path, kind, said):
    gold = benchmark(tmp_path, kind, ["two"] * 10)
    assert score(run_that_says(said, gold), gold, "vqa").overall.score == 100


@pytest.mark.parametrize(
    ("said", "answers"),
    [
        ("8 hours", ["8 hours"] * 10),
        ("skiing", ["skiing"] * 4 + ["sled"] * 6),
        ("buildings", ["building"] * 10),
        ("The dogs.", ["dog", "dogs"] * 5),
    ],
)
def test_okvqa_stems_both_sides(said, answers):
    assert METRICS["okvqa"].mark(said, Gold("", tuple(answers))) == 1


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        *((code, "113", False) for code in ("A 113", "a 113", "A113", "A-113", "AN 113")),
        ("A/C", "C", False),
        ("A B C", "B C", False),
        ("vitamin A deficiency", "vitamin deficiency", False),
        ("vitamin A deficiency", "vitamin a deficiency", True),
        ("A 113", "a-113", True),
        ("A T-shirt", "t shirt", True),
        ('"An apple."', "apple", True),
        ("riding a horse", "riding horse", True),
        ("a 10 dollar bill", "ten dollar bill", True),
        ("the 1950s", "1950s", True),
    ],
)
def test_match_tells_the_letter_a_from_the_article(a, b, same):
    assert METRICS["match"].mark(a, Gold("", (b,))) == METRICS["match"].mark(b, Gold("", (a,))) == same


def write_lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("more", [[], ["question=text"]])
def test_llavas_predictions_score_against_popes_gold(cli, tmp_path, more):
    asked = [{"question_id": n, "text": f"Is there a {thing}?"} for n, thing in enumerate(["bus", "cat"])]
    gold = write_lines(tmp_path / "pope.jsonl", *(row | {"image": "1.jpg", "label": "yes"} for row in asked))
    said = [row | {"prompt": row["text"], "text": text} for row, text in zip(asked, ["Yes", "No"], strict=True)]
    command = ["score", write_lines(tmp_path / "llava.jsonl", *said), "--gold", gold, "--json"]
    status, _, err = cli(*command)
    assert status == 2 and "question_id, text, image, label" in err and "--columns" in err
    _, out, err = cli(*command, "--columns", "answer=label", "prediction=text", *more)
    assert (json.loads(out)["score"], len(json.loads(out)["notes"]), err) == (50, 1, "")


def test_named_columns_run_and_score_by_topic(cli, tmp_path):
    quiz = Path(shutil.copy(Path(__file__).parent / "cases/files/other-names.jsonl", tmp_path))
    noise(0).save(tmp_path / "000000534673.jpg")
    named, columns = ["id=uid", "question=prompt", "answer=label"], {"id": "uid", "answer": "label"}
    assert cli("run", quiz, "--dry-run")[0] == 2
    assert '"question_id": "b"' in cli("run", quiz, "--dry-run", "--columns", *named)[1]
    said = write_lines(tmp_path / "said.jsonl", {"uid": "a", "answer": "yes"}, {"uid": "b", "answer": "2"})
    topics = json.loads(cli("score", said, "--gold", quiz, "--columns", *named, "--by", "topic", "--json")[1])["groups"]
    assert {name: found["score"] for name, found in topics["topic"].items()} == {"presence": 100, "counting": 0}
    assert score(said, quiz, columns=columns, by="topic").groups["topic"]["presence"].score == 100
    assert score_table([said], quiz, columns=columns).score[0] == 50
    assert "topic: presence: match 100" in report([said], quiz, tmp_path / "r.html", columns=columns, by="topic")


def test_one_table_may_hold_both_sides_in_different_columns(tmp_path):
    both = write_lines(tmp_path / "both.jsonl", {"id": 1, "answer": "tea", "label": "milk"})
    assert score(both, both, columns={"answer": "label"}).overall.score == 0
    assert score(both, both, columns={"prediction": "label"}).overall.score == 0
    for columns in (None, {"answer": "label", "prediction": "label"}):
        with pytest.raises(InputError, match="gold answers themselves"):
            score(both, both, columns=columns)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_report_replaces_only_an_earlier_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("quiz-answers.csv", "said-scores.csv", "other-scores.csv", "page.html", "notes"):
        Path(name).write_text("id,answer\n1,tea\n")
    command = ["report", "said-scores.csv", "--gold", tmp_path / "quiz-answers.csv", "--out"]
    assert cli(*command, "r.html")[0] == cli(*command, "r.html", "--metric", "gqa")[0] == 0
    Path("copy-answers.csv").write_bytes(Path("r-answers.csv").read_bytes().replace(b"tea", b"milk"))
    before = contents(tmp_path)
    for out in ("quiz.html", "said.html", "other.html", "page.html", "notes", "copy.html"):
        status, _, err = cli(*command, out)
        assert status == 2 and "another --out" in err, out
    assert "inputs" in cli("report", "said-scores.csv", "--gold", "r-answers.csv", "--out", "r.html")[2]
    assert contents(tmp_path) == before


def test_a_submission_replaces_only_an_earlier_submission(cli, tmp_path):
    gold, out = benchmark(tmp_path, "vqa", ["2"] * 10), tmp_path / "out.json"
    first, second = run_that_says("two", gold, "first"), run_that_says("3", gold, "second")
    (theirs := tmp_path / "theirs.json").write_text(json.dumps([{"question_id": 7001, "answer": "4"}], indent=1) + "\n")
    before = contents(tmp_path)
    for taken in (gold, theirs, first / "results.jsonl", second):
        assert cli("submission", first, "--out", taken)[0] == 2
    assert "also answers the question '7001'" in cli("submission", first, second, "--out", out)[2]
    assert contents(tmp_path) == before

    out.write_text(theirs.read_text().replace('"4"', '"two"'))  # with one space for an indent, and unspelled
    shutil.copy(theirs, first / "submission.json")
    for folder, target in [(first, first / "submission.json"), (first, out), (second, out)]:
        assert cli("submission", folder, "--out", target)[0] == 0
    assert open_run(out).answers == {"7001": "3"}


@pytest.mark.parametrize(
    ("line", "cause"), [("", ""), ("version = 2", ""), ("version = 3", "upgrade"), ("version = 'a'", "number")]
)
def test_a_configurations_version(tmp_path, line, cause):
    (path := tmp_path / "calibrated.toml").write_text(f"{line}\n[settings]\nenough = 0.1\n")
    with pytest.raises(InputError, match=cause) if cause else nullcontext():
        assert read_toml(path, None) == {"settings": {"enough": 0.1}}
