"""What a researcher takes away: intervals, p-values, tables and the report."""

import json
import re

import numpy as np
import pytest
from fakes import fake_vqa, write_quiz
from scipy import stats

from dietcoke_nb.evaluation import difference, estimate, p_value
from dietcoke_nb.runs.runs import run
from dietcoke_nb.runs.scoring import score
from dietcoke_nb.views.report import report
from dietcoke_nb.views.tables import score_table, to_latex, to_markdown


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


def test_the_report_names_the_papers_benchmark(data, tmp_path):
    report([data / "released"], data / "aokvqa/aokvqa_v1p0_val.json", tmp_path / "r.html")
    assert "on A-OKVQA's validation set, the DietCoke paper" in (tmp_path / "r.html").read_text()
