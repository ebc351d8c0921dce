"""The chapters' edge cases, on instant models."""

import json
import sqlite3
from dataclasses import dataclass

import pytest
from fakes import Fake, fake_vqa, noise
from hypothesis import given
from hypothesis import strategies as st

import dietcoke_nb as dc
from dietcoke_nb.candidates import answer_from
from dietcoke_nb.knowledge import know
from dietcoke_nb.support._replies import clean_answer
from dietcoke_nb.support._sentences import whole_sentences
from dietcoke_nb.support.protocols import Reply
from dietcoke_nb.support.settings import METHODS
from dietcoke_nb.support.values import Candidate, Context, Scene

QUESTIONS = [dc.Question(dc.load_photo(noise(n)), f"What is thing {n}?") for n in range(4)]


@pytest.mark.parametrize(
    ("raw", "answer"),
    [
        (" 3.5\nQuestion:", "3.5"),
        ("3.5.", "3.5"),
        ("1,000, I think", "1,000"),
        (" St. Louis.", "st. louis"),
        ("The U.S.", "u.s."),
        ("Washington D.C.\n", "washington d.c."),
        (" Vitamin C.", "vitamin c"),
        ("orange", "orange"),
        ("A", "a"),
        ('\n "An apple" (green)', "apple"),
        (" 1847. It was", "1847"),
        ("10:30", "10:30"),
        ("", ""),
    ],
)
def test_answer_clean_up(raw, answer):
    assert clean_answer(raw) == clean_answer(raw, "authors") == answer


@given(st.integers(0, 120))
def test_no_cut_leaves_a_fragment(length):
    sentences = ("It holds 3.5 litres.", "Dr. Illy of St. Louis made it in 1933.", "Is it hot?", "It costs $1,000.")
    kept = whole_sentences(Reply(" ".join(sentences)[:length], complete=False))
    assert kept == sentences[: len(kept)]


class Scripted:
    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    def generate(self, requests):
        self.requests += requests
        return [self.replies.pop(0) if len(self.replies) > 1 else self.replies[0] for _ in requests]


def test_knowledge_is_retried_when_cut_off_or_refused_and_then_falls_back():
    scene = Scene(QUESTIONS[0], ("A cup.",))
    model = Scripted(Reply("Coffee is a", False), Reply("I'm sorry, no. However"), Reply("Coffee is hot. It"))
    assert know(scene, "short", model, dc.Settings()).sentences == ("Coffee is hot.",)
    assert [r.max_tokens for r in model.requests] == [48, 96, 96] and model.requests[1].seed != model.requests[2].seed
    with pytest.warns(UserWarning, match="no usable long knowledge"):
        assert know(scene, "long", Scripted(Reply("and", False)), dc.Settings()).sentences == ("A cup.",)


@pytest.mark.parametrize(
    ("first", "kept"),
    [
        ("I'm sorry, I cannot see. If you have other questions, feel free to ask!", "Tea is hot."),
        ("As an AI, I know nothing. I recommend a search engine. Look it up.", "Tea is hot."),
        ("Coffee is hot. I'm only an AI, though. Feel free to ask!", "Coffee is hot."),
    ],
)
def test_what_follows_a_refusal_is_not_knowledge(first, kept):
    scene = Scene(QUESTIONS[0], ("A cup.",))
    assert know(scene, "long", Scripted(Reply(first), Reply("Tea is hot.")), dc.Settings()).sentences == (kept,)
    assert " ".join(know(scene, "long", Scripted(Reply(first)), dc.Settings(drop_refusals=False)).sentences) == first


def test_caption_retries_are_bounded():
    model = Fake()
    model.caption = lambda views: ["a wall"] * len(model.note("caption", views))
    assert fake_vqa("img2llm", model=model).ask(noise(0), "What?").captions == ("A wall.",)
    assert sum(method == "caption" for method, _ in model.calls) == 6 + 3 * 5


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_documented_json(method):
    record = json.loads(fake_vqa(method).ask(noise(0), "What is it?").to_json())
    assert record["answer"] == record["answer"].lower() != "" and isinstance(record["captions"], list)
    assert ("memory" in record) == (method in ("oad", "combined"))
    for c in record["candidates"]:
        assert len(c["relevance"]) == len(c["context"])
        if c["strategy"] != "direct" and METHODS[method]["function"] != "standard":  # which explains only its winner
            assert c["mechanistic_rationale"] in c["context"] and c["automatic_rationale"]


@pytest.mark.parametrize("method", METHODS)
def test_multiple_choice_returns_a_choice(method):
    choices = ("St. Louis", "The 3, or so", "né")
    result = fake_vqa(method).ask(noise(0), "Where?", choices)
    assert {result.answer, *(c.answer for c in result.candidates)} <= set(choices)


def test_a_model_that_cannot_score_is_matched_to_the_nearest_choice():
    scene = Scene(dc.Question(QUESTIONS[0].photo, "What?", ("tea", "Coffee")))
    assert answer_from(Context(scene, "x", ("A cup.",)), Scripted(Reply(" a coffe")), dc.Settings()).answer == "Coffee"


def test_results_depend_on_the_seed_but_not_on_batch_or_order():
    together = fake_vqa().ask_many(QUESTIONS)
    assert together == [fake_vqa().ask_many([q])[0] for q in QUESTIONS] == fake_vqa().ask_many(QUESTIONS[::-1])[::-1]
    assert [r.captions for r in fake_vqa(seed=1).ask_many(QUESTIONS)] != [r.captions for r in together]


@pytest.mark.parametrize(
    ("rationales", "automatic", "mechanistic"),
    [("both", 1, 1), ("automatic", 1, 0), ("mechanistic", 0, 1), ("none", 0, 0)],
)
def test_table_3_changes_what_the_judge_reads(rationales, automatic, mechanistic):
    [result] = fake_vqa(rationales=rationales).ask_many(QUESTIONS[:1])
    first, line = result.candidates[0], result.exchanges[0].prompt.splitlines()[2]
    assert (first.automatic_rationale in line, first.mechanistic_rationale in line) == (automatic, mechanistic)


def test_skip_agreed_skips_only_when_candidates_agree():
    @dataclass
    class Says:
        name: str

        def answer(self, scene, models, settings):
            return Candidate(self.name, "cup" if "0" in scene.question.text else self.name, context=scene.captions)

    agreed, split = fake_vqa(strategies=(Says("x"), Says("y")), skip_agreed=True).ask_many(QUESTIONS[:2])
    assert agreed.answer == "cup" and not agreed.exchanges and not agreed.candidates[0].automatic_rationale
    assert split.exchanges and split.candidates[0].automatic_rationale


def test_oad_and_other_captioners_can_join_the_ensemble():
    vqa = fake_vqa(strategies=("captions", "captions2", "oad"), explain_choice=True)
    result = vqa.ask_many(QUESTIONS)[-1]
    assert result.explanation and result.memory.examples
    assert all(
        c.automatic_rationale and c.mechanistic_rationale in result.exchanges[0].prompt for c in result.candidates
    )


def test_an_ablation_recomputes_only_what_differs(tmp_path):
    first = fake_vqa(cache=tmp_path).ask_many(QUESTIONS)
    model = Fake()
    assert fake_vqa(model=model, cache=tmp_path).ask_many(QUESTIONS) == first
    assert {method for method, _ in model.calls} == {"trace"}  # too large to keep
    model.calls.clear()
    fake_vqa(model=model, cache=tmp_path, rationales="automatic").ask_many(QUESTIONS)
    asked = [request for method, request in model.calls if method != "trace"]
    assert len(asked) == 4 and all("Rationales:" in request.prompt for request in asked)
    model.identity["revision"] = "2"
    fake_vqa(model=model, cache=tmp_path).ask_many(QUESTIONS)
    assert any(method == "caption" for method, _ in model.calls)


def test_the_cache_honours_xdg_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = fake_vqa(cache=True).ask_many(QUESTIONS)
    file = tmp_path / "dietcoke-nb" / "calls-v1.sqlite"
    assert sqlite3.connect(file).execute("SELECT count(*) FROM calls").fetchone()[0] > 50
    file.write_bytes(b"rubbish" * 100)
    with pytest.warns(UserWarning, match="without the cache .*sqlite, which may be deleted"):
        assert fake_vqa(cache=True).ask_many(QUESTIONS) == expected
    with pytest.warns(UserWarning, match="without the cache"):
        assert fake_vqa(cache=file).ask_many(QUESTIONS) == expected


@given(st.text())
def test_any_text_round_trips_and_stays_text(text):
    hostile = f"<script>{text}\x1b[2J$x$"
    candidate = Candidate(hostile, hostile, hostile, (hostile,), (1.0,), hostile, hostile)
    result = dc.Result(question=hostile, answer=hostile, explanation=hostile, candidates=(candidate,))
    assert dc.Result.from_json(result.to_json()) == result
    assert "<script" not in result._repr_html_() and "$x$" not in result._repr_html_() and "\x1b" not in str(result)


class Counting(Fake):
    def reply(self, r):
        return " 2\n" if isinstance(r.prompt, str) and r.prompt.endswith("Answer:") else super().reply(r)

    def answer(self, questions):
        return ["2."] * len(questions)

    def suggest(self, questions):
        return [["2."]] * len(questions)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_digits_as_digits(method):
    result = fake_vqa(method, model=Counting()).ask(noise(0), "How many?")
    assert {result.answer, *(c.answer for c in result.candidates)} == {"2"}
    assert fake_vqa(method, model=Counting()).ask(noise(0), "How many?", ["2", "3"]).answer in ("2", "3")
