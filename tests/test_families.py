"""The rule for every family: we give what a plain forward pass gives. The models guide prints this matrix."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as T
from fakes import Fake, fake_vqa, noise
from safetensors.torch import load_file, save_file
from tokenizers import processors

import dietcoke_nb as dc
from dietcoke_nb.models._engine import tree
from dietcoke_nb.models._engine.calls import RESUMING, TREE, TREE_VISION
from dietcoke_nb.models._engine.int8 import pack_linears
from dietcoke_nb.models.causal import CausalLM, tokenise
from dietcoke_nb.support.protocols import Reply, Request

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*runs on stock transformers")]
PAIRS = [("A red cup stands on a saucer. What is it?", " tea"), ("A red cup stands on a table.", "!"), ("Hi", " you")]
GUIDE = "".join(
    line
    for cell in json.loads((Path(__file__).parents[1] / "nbs/guides/models.ipynb").read_text("utf-8"))["cells"]
    for line in cell["source"]
)


def stock_score(model, inputs, target):
    with torch.no_grad():
        logp = model(**inputs).logits[0, -len(target) - 1 : -1].log_softmax(-1)
    return logp[range(len(target)), target].sum().item()


def stock_text(model, tokenizer, inputs, count):
    written = model.generate(**inputs, max_new_tokens=count, do_sample=False, pad_token_id=1)
    return tokenizer.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def assert_as_stock(ours, stock, tokenizer=None):
    tokenizer = tokenizer or tiny.byte_tokenizer()
    inputs = [tokenizer(prompt, return_tensors="pt", return_token_type_ids=False) for prompt, _ in PAIRS]
    replies = ours.generate([Request(prompt, 5) for prompt, _ in PAIRS])
    assert [reply.text for reply in replies] == [stock_text(stock, tokenizer, one, 5) for one in inputs]
    for (prompt, answer), score in zip(PAIRS, ours.score(PAIRS), strict=True):
        ids = tokenizer(prompt + answer, return_tensors="pt").input_ids
        target = ids[0, len(tokenizer(prompt).input_ids) :]
        assert score == pytest.approx(stock_score(stock, {"input_ids": ids}, target), abs=1e-3)


def listed(family, model):
    """Whether the guide's matrix has the family, on the path that it takes."""
    [row] = [line for line in GUIDE.splitlines() if line.startswith("|") and f"`{family}`" in line]
    return ("| tree" if isinstance(model._decoder, tree.TreeDecoder) else "| stock") in row


def test_every_family_of_the_fast_paths_is_in_the_matrix():
    assert set(TREE + RESUMING) <= {*tiny.FAMILIES, *(f"{family}_text" for family in tiny.VISION)}
    assert set(TREE_VISION) <= {*tiny.VISION, "smolvlm"}


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_language_models(family, tmp_path, monkeypatch):
    folder = tiny.causal(tmp_path, family)
    ours, stock = CausalLM(folder, device="cpu"), T.AutoModelForCausalLM.from_pretrained(folder).eval()
    with warnings.catch_warnings(record=True, action="always") as said:
        assert_as_stock(ours, stock)
    assert sum("stock transformers" in str(warning.message) for warning in said) == (family not in TREE)
    if family in TREE:
        ours.end_batch()
        monkeypatch.setattr(tree, "_is_compiled", lambda _: False)  # the attention step of every other device
        assert_as_stock(ours, stock)
    assert len(ours.suggest_after(["Hi", "A cup"])) == 2 and listed(family, ours)
    assert ours.can_trace == (family != "mamba")
    if ours.can_trace:
        [trace], ids = ours.trace(PAIRS[:1], "last"), ours.tokenizer(PAIRS[0][0], return_tensors="pt").input_ids
        stock.set_attn_implementation("eager")
        out = stock(ids, output_attentions=True)
        p = out.logits[0, -1].softmax(-1)[ours.tokenizer(" ").input_ids[-1]]
        [gradient] = torch.autograd.grad(p, out.attentions[-1])
        np.testing.assert_allclose(trace.attention[0, :, 0], out.attentions[-1][0, :, -1].detach(), atol=1e-4)
        np.testing.assert_allclose(trace.gradient[0, :, 0], gradient[0, :, -1], atol=2e-3 * gradient.abs().max())


def test_positions_that_depend_on_the_length_are_never_read_in_parts(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0}
    assert not CausalLM(tiny.causal(tmp_path, "llama", rope_parameters=rope))._decoder.budget


def test_a_vision_checkpoint_serves_as_a_language_model(tmp_path):
    folder = tiny.gemma3(tmp_path)
    stock = T.AutoModelForCausalLM.from_pretrained(folder).eval()
    assert_as_stock(CausalLM(folder), stock, T.AutoTokenizer.from_pretrained(folder))


def test_a_recurrent_model_is_attributed_by_deletion_and_stays_float_under_int8(tmp_path):
    vqa = fake_vqa("img2llm", captions=2, pairs=0)
    vqa.models = replace(vqa.models, answerer=CausalLM(tiny.causal(tmp_path, "mamba"), dtype="int8"))
    assert vqa.ask(noise(0), "What?", ["tea", "milk"]).candidates[0].attribution == "deletion"
    assert vqa.models.answerer.identity["dtype"] == "float32"


@pytest.mark.parametrize("family", ["llama", "gptj", "lfm2"])
def test_offloaded_embeddings(family, tmp_path):
    stock = T.AutoModelForCausalLM.from_pretrained(
        folder := tiny.causal(tmp_path / "m", family, tie_word_embeddings=False)
    )
    places = {name: "cpu" for name, m in stock.named_modules() if [*m.parameters(False), *m.buffers(False)]}
    places[next(name for name, m in stock.named_modules() if m is stock.get_input_embeddings())] = "disk"
    ours = CausalLM(folder, device="cpu", device_map=places, offload_folder=str(tmp_path / "offload"))
    assert ours.model.get_input_embeddings().weight.is_meta
    assert_as_stock(ours, stock.eval())
    assert next(ours.trace(PAIRS, "all")).gradient.any()


def test_a_packed_layers_output_may_be_changed_in_place():
    network, x = torch.nn.Sequential(torch.nn.Linear(8, 8)).requires_grad_(False), torch.randn(2, 3, 8).requires_grad_()
    [expected] = torch.autograd.grad(network(x).mul_(2).relu_().sum(), x)
    torch.testing.assert_close(torch.autograd.grad(pack_linears(network)(x).mul_(2).relu_().sum(), x)[0], expected)


def test_an_end_token_that_the_tokenizer_appends_is_left_out(tmp_path):
    folder, tokenizer = tiny.causal(tmp_path, "llama"), tiny.byte_tokenizer()
    both = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    tokenizer.backend_tokenizer.post_processor = both
    tokenizer.save_pretrained(folder)
    ours = CausalLM(folder)
    assert ours.tokenizer("Hi").input_ids[-1] == 1 and ours.cache_edition
    assert_as_stock(ours, T.AutoModelForCausalLM.from_pretrained(folder).eval())


@pytest.mark.parametrize(("family", "dtype"), [("llama", "float32"), ("llama", "int8"), ("gpt2", None), ("lfm2", None)])
def test_nan_is_no_answer(family, dtype, tmp_path):
    weights = load_file(file := Path(tiny.causal(tmp_path, family), "model.safetensors"))
    weights[min(name for name in weights if "norm" in name or "ln_" in name)][0] = torch.nan
    save_file(weights, file, {"format": "pt"})
    ours = CausalLM(str(tmp_path), dtype=dtype)
    for use in (
        lambda: ours.generate([Request("Hi", 2)]),
        lambda: ours.score(PAIRS),
        lambda: ours.suggest_after(["a"]),
    ):
        with pytest.raises(dc.ModelError, match="NaN"):
            use()


def test_a_checkpoint_with_missing_weights_is_refused(tmp_path):
    weights = load_file(file := Path(tiny.causal(tmp_path, "llama"), "model.safetensors"))
    save_file({name: value for name, value in weights.items() if "1.mlp" not in name}, file, {"format": "pt"})
    with pytest.raises(dc.ModelError, match=r"lacks 3 of the weights .* model\.layers\.1\.mlp"):
        CausalLM(str(tmp_path)).model


def thinker(tmp_path, monkeypatch, template, writes, **options):
    """A model with this chat template, whose reply is `writes(prompt)`."""
    lm = CausalLM(tiny.causal(tmp_path, "qwen3"), **options)
    lm.tokenizer.chat_template = "{{ messages[-1].content }} A:" + template

    def generate_rows(decoder, rows, requests, tokenizer):
        return [Reply(writes(tokenizer.decode(row.ids)), False) for row in rows]

    monkeypatch.setattr("dietcoke_nb.models.causal.generate_rows", generate_rows)
    return lm


SWITCH = "{% if enable_thinking is false %}<think></think>{% endif %}"


@pytest.mark.parametrize("template", [SWITCH, "<think>\n", ""])
def test_thinking_is_turned_off_or_skipped(tmp_path, monkeypatch, template):
    def writes(prompt):
        return "Tea." if "</think>" in prompt else "Hm, so" if "<think>" in prompt else "<think>Hm, so"

    lm = thinker(tmp_path, monkeypatch, template, writes)
    assert [reply.text for reply in lm.generate([Request(("What?",), 5), Request("What?", 5)])] == ["Tea."] * 2


def test_template_options_pass_and_an_endless_thought_is_reported(tmp_path, monkeypatch):
    lm = thinker(tmp_path, monkeypatch, SWITCH, lambda _: "<think>Hm", template_options={"enable_thinking": True})
    assert lm.tokenizer.decode(lm._row(("Hi",)).ids) == "Hi A:" and "template_options" in lm.identity
    assert lm.tokenizer.decode(tokenise(lm.tokenizer, ("Hi",))).endswith("</think>")
    with pytest.warns(UserWarning, match="whole reply on thinking"):
        assert lm.generate([Request(("What?",), 5)]) == [Reply("")]


def test_one_pipeline_serves_several_threads(tmp_path):
    def pipeline(model, cache):
        vqa = fake_vqa(model=model, cache=cache, captions=2, pairs=0)
        vqa.models = replace(vqa.models, answerer=CausalLM(folder))
        return vqa

    folder, model = tiny.causal(tmp_path / "model", "llama"), Fake()
    alone, shared = pipeline(Fake(), False), pipeline(model, tmp_path / "cache")
    expected = [alone.ask(noise(n), "What?") for n in range(6)]
    with warnings.catch_warnings(action="error", category=UserWarning), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: shared.ask(noise(n), "What?"), range(6))) == expected
        model.calls.clear()
        assert list(pool.map(lambda n: shared.ask(noise(n), "What?"), range(6))) == expected
    assert shared.cache.folder and not model.calls
