"""The fast path against the naive computation, on every supported family of language model."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from fakes import fake_vqa, noise

import dietcoke_nb as dc
from dietcoke_nb.bench._meter import PlainLM, PlainVLM
from dietcoke_nb.models._engine import tree
from dietcoke_nb.models._engine.tree import TreeDecoder
from dietcoke_nb.models.causal import CausalLM, tokenise
from dietcoke_nb.models.vlm import VLM
from dietcoke_nb.support._templates import INSTRUCTION
from dietcoke_nb.support.protocols import Request, View

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on stock transformers")
SHARED = "A red cup stands on a saucer, next to a silver spoon. "  # longer than the sliding windows
PROMPTS = [SHARED + "What is it?", SHARED + "Why is the spoon there?", "Hi", SHARED + "What is it?", ""]
PAIRS = [(PROMPTS[0], " tea"), (PROMPTS[1], " to stir"), ("Hi", "!")]


@pytest.fixture(scope="module", params=[*tiny.CAUSAL, "mistral as on a GPU", "opt as on a GPU"])
def pair(request, tmp_path_factory):
    family, *gathered = request.param.split()
    folder = tiny.causal(tmp_path_factory.mktemp(family), family)
    with pytest.MonkeyPatch.context() as patch:
        if gathered:
            patch.setattr(tree, "_is_compiled", lambda _: False)
        yield CausalLM(folder, device="cpu"), PlainLM(folder, device="cpu", packed=False)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny.causal(tmp_path_factory.mktemp("llama"), "llama")


@pytest.mark.slow
def test_greedy_generation_equals_stock_generate(pair):
    ours, plain = pair
    prompts = [prompt for prompt in PROMPTS if prompt]
    for prompt, reply in zip(prompts, ours.generate([Request(prompt, 12) for prompt in prompts]), strict=True):
        ids = plain.tokenizer(prompt, return_tensors="pt").input_ids
        stock = plain.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, pad_token_id=1)
        assert reply.text == plain.tokenizer.decode(stock[0, ids.shape[1] :], skip_special_tokens=True)


def test_sampling_and_stopping_do_not_depend_on_the_batch(pair):
    ours, plain = pair
    requests = [Request(p or "?", 20, "[a-k]", seed) for seed in (1, 2) for p in PROMPTS]
    replies = ours.generate(requests)
    assert replies == plain.generate(requests) == ours.generate(requests[::-1])[::-1]
    assert len({len(reply.text) for reply in replies}) > 1


def test_a_shared_prefix_is_prefilled_once(pair):
    ours, _ = pair
    ours.end_batch()
    before = ours._decoder.tokens["prefilled"]
    ours.generate([Request(SHARED + ending, 1) for ending in ("abc", "xyz", "abc", "pqr", "uvw")])
    read, shared = ours._decoder.tokens["prefilled"] - before, len(tokenise(ours.tokenizer, SHARED))
    if isinstance(ours._decoder, TreeDecoder):
        assert read == shared + 4 * 3
    else:  # it takes a second prompt to show where they part, and a last token is always read
        assert read == 2 * shared + 4 * 3 + 1


def test_scores_equal_a_full_forward_pass(pair):
    ours, plain = pair
    for (prompt, answer), score in zip(PAIRS, ours.score(PAIRS), strict=True):
        ids = plain.tokenizer(prompt + answer, return_tensors="pt").input_ids
        logp = plain.model(ids[:, :-1]).logits[0].log_softmax(-1).gather(1, ids[0, 1:, None])
        assert score == pytest.approx(logp[-len(answer) :].sum().item(), abs=1e-3)


@pytest.mark.parametrize("layers", ["all", "last", (0,)])
def test_traces_equal_full_attention(pair, layers):
    ours, plain = pair
    for fast, naive in zip(ours.trace(PAIRS, layers), list(plain.trace(PAIRS, layers)), strict=True):
        np.testing.assert_allclose(fast.attention, naive.attention, atol=1e-5)
        np.testing.assert_allclose(fast.gradient, naive.gradient, atol=1e-3 * np.abs(naive.gradient).max())
        assert np.abs(naive.gradient).max() > 0
    assert all(p.grad is None and not p.requires_grad for p in ours.model.parameters())


def test_attribution_keeps_memory_linear_in_the_prompt(llama):
    def saved_for_backward(lm, length):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t.detach(), lambda t: t):
            list(lm.trace([("x" * length, " a")], "all"))
        return sum(sizes)

    ours, plain = CausalLM(llama), PlainLM(llama, packed=False)
    assert saved_for_backward(ours, 800) <= 4 * saved_for_backward(ours, 200)
    assert saved_for_backward(plain, 800) > 8 * saved_for_backward(plain, 200)


def test_a_chat_has_one_start_token_and_needs_no_pad_token(llama):
    lm = CausalLM(llama)
    assert lm.tokenizer.pad_token is None
    assert tokenise(lm.tokenizer, ("Hi", "Hello", "Bye")).count(lm.tokenizer.bos_token_id) == 1
    lm.tokenizer.chat_template = None
    assert lm.tokenizer.decode(tokenise(lm.tokenizer, ("Hi",))) == "<s>User: Hi\nAssistant:"


def test_running_out_of_memory_retries_with_smaller_batches(llama, monkeypatch):
    requests, write, sizes = [Request(f"{n} prompt", 5) for n in range(9)], TreeDecoder.write, []
    lm = CausalLM(llama)
    expected = lm.generate(requests)

    def cramped(decoder, rows, writing, most=2):
        sizes.append(len(rows))
        if len(rows) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return write(decoder, rows, writing)

    monkeypatch.setattr(TreeDecoder, "write", cramped)
    assert lm.generate(requests) == expected
    assert [size for size in sizes if size > 2] == [9, 4, 5, 3]
    monkeypatch.setattr(TreeDecoder, "write", lambda *args: cramped(*args, 0))
    with pytest.raises(dc.ModelError, match="out of memory"):
        lm.generate(requests)


def test_a_long_prompt_loses_pairs_and_captions_but_not_the_question(tmp_path):
    narrow = CausalLM(tiny.causal(tmp_path, "gptj", n_positions=250))
    vqa = fake_vqa("img2llm")
    vqa.models = dc.Models(**vars(vqa.models) | {"answerer": narrow})
    with pytest.warns(UserWarning, match="too long"):
        result = vqa.ask(noise(0), "What is this thing?")
    [candidate] = result.candidates
    assert candidate.prompt.text.endswith("Question: What is this thing?\nAnswer:")
    assert 0 < len(candidate.context) == len(candidate.relevance) < len(result.captions)
    with pytest.raises(dc.InputError, match="question alone"):
        vqa.ask(noise(0), "why " * 100)


@pytest.mark.parametrize("make", [tiny.smolvlm, tiny.llava])
@pytest.mark.slow
def test_vision_language_models_match_their_stock_forward_pass(make, tmp_path):
    folder, question = make(tmp_path), dc.Question(dc.load_photo(noise(1, 40)), "What is it?")
    ours, plain = VLM(folder), PlainVLM(folder, packed=False)
    stock = plain.model.base_model(**plain._prompter.inputs(question.photo, f"{question.text}\n{INSTRUCTION}"))
    np.testing.assert_allclose(ours.embed([question])[0], stock.last_hidden_state[0, -1].cpu(), atol=1e-4)
    views = [View(question.photo), View(question.photo, (1, 5, 9), 3), View(question.photo, subject="cup")]
    assert ours.caption(views) == plain.caption(views)
    [trace] = ours.trace_patches([dc.Question(question.photo, "Is <image> a tag?")])
    assert trace.grid == (8, 8) and trace.gradient.shape[-1] == 64 and trace.gradient.any()
    [attention], [plainly] = (vlm.attend_patches([question]) for vlm in (ours, plain))
    np.testing.assert_allclose(attention, plainly, atol=1e-5)
    [naive] = plain.trace_patches([dc.Question(question.photo, "Is <image> a tag?")])
    np.testing.assert_allclose(trace.attention, naive.attention, atol=1e-5)
    np.testing.assert_allclose(trace.gradient, naive.gradient, atol=1e-3 * np.abs(naive.gradient).max())


@pytest.mark.slow
def test_on_real_weights_the_fast_path_gives_the_plain_answers_and_relevances():
    name, results = "HuggingFaceTB/SmolLM2-135M-Instruct", []
    for lm in (CausalLM(name, device="cpu"), PlainLM(name, device="cpu", packed=False)):
        vqa = fake_vqa(captions=3, pairs=2)
        vqa.models = replace(vqa.models, answerer=lm)
        results.append(vqa.ask(noise(0), "What is near it?"))
    ours, plain = ([r.answer, *(c.answer for c in r.candidates)] for r in results)
    assert ours == plain
    ours, plain = ([value for c in r.candidates for value in c.relevance] for r in results)
    assert len(ours) > 3 and ours == pytest.approx(plain, abs=1e-4)
