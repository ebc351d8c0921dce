"""Choosing by evidence, on instant models."""

import json

import pytest
from fakes import Fake, fake_default, fake_vqa, noise

import dietcoke_nb as dc
from dietcoke_nb.app import cli as commands
from dietcoke_nb.app.presets import PRESETS

QUESTIONS = [dc.Question(dc.load_photo(noise(n)), f"What is thing {n}?", id=str(n)) for n in range(12)]


def test_combined_holds_and_explains_every_candidate():
    results = fake_vqa("combined").ask_many(QUESTIONS)
    for result in results:
        assert {"captions", "short", "long", "oad", "direct"} < {c.strategy for c in result.candidates}
        assert {c.answer for c in result.candidates} <= {option.answer for option in result.options}
        assert sum(option.probability for option in result.options) == pytest.approx(1)
        assert (result.answer, result.confidence) == (result.options[0].answer, result.options[0].probability)
        assert all(
            c.automatic_rationale and c.mechanistic_rationale in c.context for c in result.candidates if c.context
        )
        assert dc.Result.from_json(result.to_json()) == result


def test_a_batch_gives_what_single_questions_give():
    assert fake_vqa("glance").ask_many(QUESTIONS) == [fake_vqa("glance").ask_many([q])[0] for q in QUESTIONS]


def test_other_weights_call_no_model_again(tmp_path):
    first, model = fake_vqa("combined", cache=tmp_path, explain=False).ask_many(QUESTIONS), Fake()
    again = fake_vqa("combined", model=model, cache=tmp_path, explain=False, text_weight=9).ask_many(QUESTIONS)
    assert [r.answer for r in again] != [r.answer for r in first]
    assert not model.calls


def test_the_reranker_uses_the_vision_model_alone():
    model = Fake()
    fake_vqa("rerank", model=model).ask_many(QUESTIONS)
    assert {method for method, _ in model.calls} == {"answer", "suggest", "score_answers"}


def test_an_answerer_without_likelihoods_falls_back_on_fusion():
    model = Fake()
    model.can_score = False
    [result] = fake_vqa("combined", model=model).ask_many(QUESTIONS[:1])
    assert result.confidence is None and result.exchanges[0].stage == "fusion"


def test_silence_gives_no_answer_and_no_confidence():
    model = Fake()
    model.answer, model.suggest = lambda qs: [""] * len(qs), lambda qs: [["."]] * len(qs)
    [result] = fake_vqa("rerank", model=model).ask_many(QUESTIONS[:1])
    assert (result.answer, result.confidence) == ("", None)


def standard(model=None, **changes):
    return fake_default(model, **changes)


def test_the_default_explains_the_winner_alone_and_answers_first():
    assert dc.load().settings.strategies == standard().settings.strategies
    results = standard().ask_many(QUESTIONS)
    for result in results:
        [explained] = [c for c in (*result.candidates, result.chosen) if c and c.automatic_rationale]
        assert explained.answer == result.answer and explained.mechanistic_rationale in explained.context
    assert {result.chosen is None for result in results} == {True, False}
    assert any(c and c.attribution == "gradcam" for r in results for c in (*r.candidates, r.chosen))

    model, early = Fake(), []
    result = standard(model).ask(noise(0), "What?", on_answer=lambda r: early.append((r.answer, repr(model.calls))))
    assert early[0][0] == result.answer and "reasoning" not in early[0][1] and "reasoning" in repr(model.calls)
    model.calls.clear()
    assert standard(model, explain=False).ask(noise(0), "What?").answer == result.answer
    assert "reasoning" not in repr(model.calls) and "'trace'" not in repr(model.calls)


def test_choices_are_asked_by_letter_and_weighed_with_the_language_model():
    model = Fake()
    model.score_replies = lambda asked: [{"A": -1, "B": -1.5}[reply[-1]] for _, p, reply in asked if "B. tea\n" in p]
    model.score = lambda pairs: [-9 if "milk" in text else -1 for _, text in pairs]
    result = standard(model).ask(noise(0), "What?", ["milk", "tea"])
    assert (result.candidates[-1].answer, result.answer) == ("milk", "tea")


def test_ask_tells_its_stages_and_prints_the_answer_before_the_rationales(cli, monkeypatch):
    model = Fake()
    model.name, model.to_download = "big/model", lambda: 2_500_000_000
    monkeypatch.setattr(commands, "_load", lambda args: standard(model))
    status, out, err = cli("ask", "sample:coffee", "What?")
    assert status == 0 and out.index("Answer:") < out.lower().index("automatic") and out.count("Answer:") == 1
    assert err.startswith("To download, once: 2.5 GB (big/model)") and err.index("Choosing") < err.index(
        "Writing rationales"
    )
    assert f"Answer: {json.loads(cli('ask', 'sample:coffee', 'What?', '--json')[1])['answer']}\n" in out


def test_the_mends_are_on_for_small_models_and_off_for_the_papers():
    for name in PRESETS:
        settings, mended = dc.load(name).settings, name in ("small", "standard")
        assert (settings.restate_caption, settings.judge == "likelihood", settings.cutting != "authors") == (
            mended,
        ) * 3
    last = fake_vqa("oad", restate_caption=True).ask_many(QUESTIONS)[-1]
    assert last.candidates[0].prompt.text.endswith(
        f"Context: {last.memory.caption}\nQuestion: {last.question}\nAnswer:"
    )

    model = Fake()
    model.score = lambda pairs: [-len(text) for _, text in pairs]
    for result in fake_vqa(model=model, judge="likelihood").ask_many(QUESTIONS):
        assert result.answer == min((c.answer for c in result.candidates), key=len) and not result.exchanges
