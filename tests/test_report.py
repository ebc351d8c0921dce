"""What a researcher takes away: intervals, p-values, tables and the report."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import fake_vqa, write_quiz
from scipy import stats

from dietcoke_nb.evaluation import difference, estimate, p_value
from dietcoke_nb.runs.outputs import open_run
from dietcoke_nb.runs.runs import run
from dietcoke_nb.runs.scoring import score
from dietcoke_nb.support.values import Candidate, InputError
from dietcoke_nb.views.plots import plot_coverage
from dietcoke_nb.views.report import report
from dietcoke_nb.views.tables import score_table, to_latex, to_markdown

REAL, REAL_GOLD = (Path(__file__).parent / "cases" / name for name in ("default-run", "default-run.csv"))


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def runs(tmp_path):
    quiz = write_quiz(tmp_path, 40, photos=3)
    methods = {"all_six & more": "combined", "three": "dietcoke"}
    return quiz, [run(fake_vqa(m), quiz, out=tmp_path / name, progress=False) for name, m in methods.items()]


@pytest.mark.parametrize(("right", "n"), [(1, 1), (0, 3), (4, 9), (200, 200)])
def test_small_or_unanimous_samples_get_the_exact_interval(right, n):
    found, exact = estimate([1] * right + [0] * (n - right)), stats.binomtest(right, n).proportion_ci()
    assert (found.low, found.high) == pytest.approx((100 * exact.low, 100 * exact.high))


def test_a_small_paired_interval_covers_the_truth_and_is_never_a_point():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        a, b = (dict(enumerate((rng.random(6) < p).astype(float))) for p in (0.7, 0.4))
        covered += (gain := difference(a, b)).low <= 30 <= gain.high
    assert covered >= 190 and difference({"a": 1}, {"a": 0}).low < 0 < difference({"a": 1}, {"a": 1}).high


def test_the_p_value_is_mcnemars_on_whole_marks():
    better, worse = dict(enumerate([1] * 14 + [0] * 5 + [1] * 30)), dict(enumerate([0] * 14 + [1] * 35))
    assert p_value(better, worse) == pytest.approx(stats.binomtest(14, 19).pvalue, abs=0.01)
    assert p_value(better, better) == 1


def test_frames_and_tables(runs, cli):
    quiz, done = runs
    frame = done[0].to_frame().merge(score(done[0], quiz).to_frame())
    assert len(frame) == 40 and {"answer: oad", "confidence", "mark"} <= set(frame.columns)
    table = score_table(done, quiz)
    assert table.score[0] == pytest.approx(100 * frame.mark.mean()) and 0 < table.p[1] <= 1
    assert r"all\_six \& more" in to_latex(table) and "nan" not in to_latex(table) + to_markdown(table)
    command = ["score", *(one.path for one in done), "--gold", quiz]
    assert [cli(*command, "--format", kind)[1] for kind in ("latex", "markdown")] == [
        to_latex(table),
        to_markdown(table),
    ]
    assert json.loads(cli(*command, "--json")[1].splitlines()[1])["versus_first"]["p"] == table.p[1]
    assert "p-value" in cli(*command)[1]


def test_one_question_is_no_certainty(tmp_path, cli):
    (tmp_path / "a.csv").write_text("id,prediction,answer\n1,tea,tea\n")
    out = cli("score", tmp_path / "a.csv", "--gold", tmp_path / "a.csv")[1]
    assert "2.50 to 100.00" in out and "says little" in out


def test_the_report_leads_with_scores_and_mistakes_and_leaves_the_paper_out_of_ones_own_questions(runs, tmp_path):
    quiz, done = runs
    report(done, quiz, tmp_path / "r.html")
    page = re.sub('src="[^"]*"', "", (tmp_path / "r.html").read_text())
    order = [
        page.index(words) for words in ("<th>p</th>", "match: full marks", "Mistakes", "against coverage", "In detail")
    ]
    assert order == sorted(order) and "paper" not in page
    report(done[1:], quiz, tmp_path / "r.html")
    assert "gain" not in (tmp_path / "r.html").read_text().partition("Mistakes")[0]


def test_any_name_stands_in_a_legend_as_text():
    figure = plot_coverage({r"_runs/$\undefined$": [(100, estimate([0, 1]))]})
    assert figure.as_base64("png") and "_runs/" in figure.axes[0].get_legend().get_texts()[0].get_text()


@pytest.mark.slow
def test_the_report_names_the_papers_benchmark(data, tmp_path):
    report([data / "released"], data / "aokvqa/aokvqa_v1p0_val.json", tmp_path / "r.html")
    assert "on A-OKVQA's validation set, the DietCoke paper" in (tmp_path / "r.html").read_text()


def test_the_report_of_the_real_default_counts_not_sure_and_claims_no_sway(tmp_path):
    summary = report([REAL], REAL_GOLD, tmp_path / "r.html")
    page, counts = (tmp_path / "r.html").read_text(), "of 4 questions, 1 unsure, 0 failed, 0 unanswered"
    assert counts in summary and counts in page.partition("Mistakes")[0] and page.count("(unsure)") == 1
    scores = {row["part"]: (row["score"], row["n"]) for row in rows_of(tmp_path / "r-scores.csv")}
    assert (scores["sure"], scores["unsure"]) == (("66.67", "3"), ("0.0", "1"))
    assert "sway the choice" not in page and not any("figure 5" in part for part in scores)
    answers = rows_of(tmp_path / "r-answers.csv")
    assert [row["unsure"] for row in answers] == ["False", "True", "False", "False"]
    assert (answers[0]["confidence"], answers[1]["doubt"]) == ("0.7613", "no dog is visible")


@pytest.mark.parametrize(
    ("method", "settings", "is_shown"),
    [
        ("dietcoke", {}, True),
        ("dietcoke", {"skip_agreed": True}, False),
        ("dietcoke", {"selector": "vote"}, False),
        ("dietcoke", {"judge": "likelihood"}, False),
        ("dietcoke", {"judge": "likelihood", "rationales": "automatic"}, True),
        ("dietcoke", {"rationales": "none"}, False),
        ("standard", {"selector": "fusion"}, False),
    ],
)
def test_a_rationale_can_sway_only_a_judge_that_read_it(method, settings, is_shown, tmp_path):
    quiz = write_quiz(tmp_path, 4)
    done = run(fake_vqa(method, **settings), quiz, out=tmp_path / "run", progress=False)
    report([done], quiz, tmp_path / "r.html")
    assert ("sway the choice" in (tmp_path / "r.html").read_text()) == is_shown


def test_a_strategy_that_joins_some_questions_is_scored_on_those(tmp_path):
    first, second, *rest = (real := open_run(REAL)).results()
    first = replace(first, candidates=(*first.candidates, Candidate("text", "caffeine")))
    second = replace(second, confidence=None, options=())
    report([replace(real, results=lambda: iter([first, second, *rest]))], REAL_GOLD, tmp_path / "r.html")
    scores = {row["part"]: (row["score"], row["n"]) for row in rows_of(tmp_path / "r-scores.csv")}
    assert scores["text"] == ("100.0", "1") and scores["direct"][1] == "4"
    assert not any("text" in part for part in scores if "figure 4" in part)
    assert rows_of(tmp_path / "r-answers.csv")[1]["confidence"] == ""


def test_answers_with_fewer_columns_are_replaced_and_those_with_the_users_own_are_not(tmp_path):
    report([REAL], REAL_GOLD, tmp_path / "r.html")
    answers, header = tmp_path / "r-answers.csv", "run,question_id,question,answer,mark"
    answers.write_bytes(f"{header}\r\n".encode("utf-8-sig"))
    report([REAL], REAL_GOLD, tmp_path / "r.html")
    assert len(rows_of(answers)) == 4
    answers.write_bytes(f"{header},my notes\r\n".encode("utf-8-sig"))
    with pytest.raises(InputError, match="it exists"):
        report([REAL], REAL_GOLD, tmp_path / "r.html")
