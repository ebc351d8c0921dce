"""Choosing by evidence, on instant models."""

import pytest
from fakes import Fake, fake_vqa, noise

import dietcoke_nb as dc

QUESTIONS = [dc.Question(dc.load_photo(noise(n)), f"What is thing {n}?", id=str(n)) for n in range(12)]


def test_combined_holds_every_candidate_and_explains_every_answer():
    results = fake_vqa("combined").ask_many(QUESTIONS)
    for result in results:
        assert {"captions", "short", "long", "oad", "direct"} < {c.strategy for c in result.candidates}
        assert {c.answer for c in result.candidates} <= {option.answer for option in result.options}
        assert sum(option.probability for option in result.options) == pytest.approx(1)
        assert (result.answer, result.confidence) == (result.options[0].answer, result.options[0].probability)
        reasons = result.chosen or next(c for c in result.candidates if c.answer == result.answer and c.context)
        assert reasons.answer == result.answer
        assert reasons.automatic_rationale and reasons.mechanistic_rationale in reasons.context
        assert dc.Result.from_json(result.to_json()) == result
    assert {result.chosen is None for result in results} == {True, False}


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
