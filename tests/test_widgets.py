"""The explorer and the run browser, driven from code on stand-in models."""

from datetime import UTC, datetime

import ipywidgets as w
import pytest
from fakes import Fake, fake_vqa, noise, write_quiz
from test_documents import BUS, YEAR, Reader

import dietcoke_nb as dc
from dietcoke_nb.runs.runs import run


def find(widget, kind):
    inside = [found for child in getattr(widget, "children", ()) for found in find(child, kind)]
    return [widget, *inside] if isinstance(widget, kind) else inside


@pytest.fixture
def asked():
    model = Fake()
    explorer = dc.explore(fake_vqa("combined", model=model))
    explorer.controls.ask.click()
    assert explorer.status.value == ""
    model.calls.clear()
    return explorer, model


def test_the_explorer_gives_what_ask_gives(asked):
    explorer, _ = asked
    assert explorer.result == fake_vqa("combined").ask(explorer.photo, explorer.controls.question.value)


def test_an_edit_recomputes_only_its_candidate_and_can_be_undone(asked):
    explorer, model = asked
    before = explorer.result
    find(explorer.cards, w.Textarea)[0].value = "First try."
    find(explorer.cards, w.Textarea)[0].value = "Second try."
    find(explorer.cards, w.Button)[1].click()
    old, new = before.candidates[0].context, explorer.result.candidates[0].context
    assert new == ("Second try.", *old[2:]) and explorer.result.candidates[1:] == before.candidates[1:]
    assert not {method for method, _ in model.calls} & {"caption", "detect", "answer", "suggest"}
    model.calls.clear()
    explorer.controls.undo.click()
    assert explorer.result == before and not model.calls


def test_every_sentence_can_be_deleted(asked):
    explorer, _ = asked
    while buttons := find(explorer.cards, w.Button):
        buttons[0].click()
        assert "alert" not in explorer.status.value
    assert explorer.result.answer and not any(c.context for c in explorer.result.candidates)


def test_changing_the_equation_calls_no_model(asked):
    explorer, model = asked
    before = explorer.result.candidates[0].relevance
    explorer.controls.choices["normalise"].value = "softmax"
    assert not model.calls and explorer.result.candidates[0].relevance != before


def test_strategies_switch_off_and_errors_show(asked):
    explorer, _ = asked
    *others, last = explorer.controls.switches.values()
    for switch in others:
        switch.value = False
    assert [c.strategy for c in explorer.result.candidates] == ["direct"]
    last.value = False
    assert "at least one strategy" in explorer.status.value


def test_markup_stays_text(asked):
    explorer, _ = asked
    explorer.controls.question.value = "<script>$x$</script>?"
    explorer.controls.ask.click()
    find(explorer.cards, w.Textarea)[0].value = "<script>$y$"
    html = "".join(widget.value for widget in find(explorer, w.HTML))
    assert "&lt;script&gt;" in html and "<script>" not in html and "$x$" not in html


def upload(button, **files):
    about = {"type": "", "last_modified": datetime.now(UTC)}
    button.value = [about | {"name": k, "size": len(v), "content": memoryview(v)} for k, v in files.items()]


def test_asking_again_and_a_bad_question_keep_the_edits(asked):
    explorer, _ = asked
    boxes, question = find(explorer.cards, w.Textarea), explorer.controls.question.value
    boxes[0].value = "Mine."
    explorer.controls.ask.click()
    explorer.controls.question.value = ""
    explorer.controls.ask.click()
    assert "the question is empty" in explorer.status.value
    boxes[1].value = "Mine too."
    assert explorer.result.candidates[0].context[:2] == ("Mine.", "Mine too.") and explorer.result.question == question
    assert find(explorer.cards, w.Textarea) == boxes and "typed by you" in explorer.cards.children[0].title.value


def test_one_of_two_identical_sentences_can_be_deleted(asked):
    explorer, _ = asked
    first, second, *rest = explorer.result.candidates[0].context
    find(explorer.cards, w.Textarea)[1].value = first
    find(explorer.cards, w.Button)[0].click()
    assert explorer.result.candidates[0].context == (first, *rest) and second != first


def test_a_second_question_does_not_describe_the_photo_again():
    explorer = dc.explore(fake_vqa("standard", model=(model := Fake())))
    explorer.controls.ask.click()
    model.calls.clear()
    explorer.controls.question.value = "Why?"
    explorer.controls.ask.click()
    assert explorer.result.question == "Why?" and not {method for method, _ in model.calls} & {"caption", "respond"}


def test_uploaded_documents_are_cited_by_name():
    explorer = dc.explore(fake_vqa("standard", model=Reader()))
    upload(explorer.controls.documents, **{"fleet.txt": BUS.encode(), "a.docx": b"x"})
    assert "skipped a.docx" in explorer.status.value
    explorer.controls.question.value = YEAR
    explorer.controls.ask.click()
    assert (explorer.result.answer, explorer.result.sources[0].file) == ("1969", "fleet.txt")
    assert "fleet.txt" in explorer.summary.value and "1969" in explorer.cards.children[-1].reasons.value


def test_the_browser_shows_choices_and_counts_questions_without_gold(tmp_path):
    noise(0).save(tmp_path / "0.png")
    rows = "id,image,question,choices,answer\na,0.png,What?,tea|milk,tea\nb,0.png,Why?,hot|cold,\n"
    (quiz := tmp_path / "quiz.csv").write_text(rows + "c,0.png,Who?,me|you,me\n")
    done = run(fake_vqa("direct"), quiz, out=tmp_path / "run", multiple_choice=True, progress=False)
    quiz.write_text(rows)
    browser = dc.browse(done, quiz)
    assert "tea | milk" in browser.page.value and len(browser.groups["all"]) == 3
    browser.filter.value = "without gold"
    find(browser, w.Button)[1].click()
    assert (
        "without gold (2)" in str(browser.filter.options)
        and "Who?" in browser.page.value
        and "<img" in browser.page.value
    )

    lost = dc.browse(tmp_path / "lost")
    find(lost, w.Button)[1].click()
    assert "lost" in lost.status.value and "AttributeError" not in lost.status.value


def test_the_browser_filters_and_reports_errors(tmp_path):
    quiz = write_quiz(tmp_path, 24)
    done = run(fake_vqa(), quiz, out=tmp_path / "run", progress=False)
    browser = dc.browse(tmp_path / "run", quiz)
    split = [r.question_id for r in done.results() if len({c.answer for c in r.candidates}) > 1]
    assert [r.question_id for r in browser.groups["disagreeing"]] == split
    assert len(browser.groups["right"]) + len(browser.groups["wrong"]) == 24
    browser.filter.value = "wrong"
    browser.place.value = 2
    assert f"Id: {browser.groups['wrong'][1].question_id}." in browser.page.value
    for button, place in zip(find(browser, w.Button)[:1] * 2 + find(browser, w.Button)[1:], [1, 1, 2], strict=True):
        button.click()
        assert browser.place.value == place
    assert "Mark: 0.00" in browser.page.value and "<img" in browser.page.value
    assert list(dc.browse(done).groups) == ["all", "disagreeing"]
    assert "not a run" in dc.browse(tmp_path).status.value
