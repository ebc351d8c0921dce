"""Eight-bit models: close to float32, the same in any batch, and chosen only where they help."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
import transformers as T
from fakes import noise, write_quiz
from torch import nn

import dietcoke_nb as dc
from dietcoke_nb.models import _hub
from dietcoke_nb.models._engine import int8, tree
from dietcoke_nb.models._engine.int8 import int8_is_quick, int8_kernel, quantise
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.seq2seq import Seq2SeqLM
from dietcoke_nb.models.vlm import VLM
from dietcoke_nb.support.protocols import Request, View

pytestmark = pytest.mark.skipif(not int8_is_quick(), reason="this processor has no quick 8-bit kernel")
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = "Context: A red cup stands on a saucer. The sky is grey. Two dogs run on a beach.\nQuestion: "
PAIRS = [
    (OPENING + "What colour is the cup?\nAnswer:", " red"),
    (OPENING + "What colour is the cup?\nAnswer:", " red and white"),
    (OPENING + "Where do the dogs run?\nAnswer:", " on a beach"),
    ("The capital of Italy is", " Rome"),
]


@pytest.fixture(scope="module")
def real():
    return CausalLM(NAME, device="cpu", dtype="int8")


def is_quantised(model):
    return any(isinstance(module, int8.Int8Linear) for module in model.modules())


def outputs(lm, pairs):
    """All that a model gives for each pair, read afresh."""
    lm.end_batch()
    replies = lm.generate([Request(prompt, 8, seed=len(answer)) for prompt, answer in pairs])
    traces = [(t.attention.tobytes(), t.gradient.tobytes()) for t in lm.trace(pairs, "upper")]
    return list(zip(replies, lm.score(pairs), traces, strict=True))


@pytest.mark.slow
def test_on_real_weights_a_result_is_the_same_to_the_last_bit_in_any_batch(real):
    assert outputs(real, PAIRS) == [outputs(real, [pair])[0] for pair in PAIRS] == outputs(real, PAIRS[::-1])[::-1]


@pytest.mark.slow
def test_an_odd_number_of_threads_changes_no_score(real):
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            real.end_batch()
            found.append(real.score(PAIRS))
    finally:
        torch.set_num_threads(before)
    assert found[0] == found[1]


@pytest.mark.slow
def test_on_real_weights_scores_and_gradients_are_close_to_float32(real):
    exact = CausalLM(NAME, device="cpu", dtype="float32")
    assert real.score(PAIRS) == pytest.approx(exact.score(PAIRS), abs=0.4, rel=0.15)
    for ours, theirs in zip(real.trace(PAIRS, "upper"), exact.trace(PAIRS, "upper"), strict=True):
        assert (
            np.corrcoef((ours.attention * ours.gradient).ravel(), (theirs.attention * theirs.gradient).ravel())[0, 1]
            > 0.8
        )


@pytest.mark.parametrize("family", tiny.CAUSAL)
def test_every_family_runs_and_does_not_depend_on_its_batch(tmp_path, family):
    lm = CausalLM(folder := tiny.causal(tmp_path, family), device="cpu", dtype="int8")
    assert is_quantised(lm.model) and lm.identity["dtype"] == "int8"
    assert outputs(lm, PAIRS) == [outputs(lm, [pair])[0] for pair in PAIRS]
    assert lm.score(PAIRS) == pytest.approx(CausalLM(folder, device="cpu").score(PAIRS), rel=0.03)


@pytest.mark.parametrize(
    ("family", "changes", "fused"),
    [
        ("llama", {"intermediate_size": 72, "hidden_act": "gelu", "sliding_window": 4}, True),  # Llama has no window
        ("mistral", {"head_dim": 12}, True),
        ("llama", {"attention_bias": True}, False),
        ("llama", {"mlp_bias": True}, False),
    ],
)
def test_the_fused_layer_gives_the_stock_layers_bits(tmp_path, monkeypatch, family, changes, fused):
    lm, stock_calls = CausalLM(tiny.causal(tmp_path, family, **changes), device="cpu", dtype="int8"), []
    lm.model.model.layers[0].mlp.register_forward_hook(lambda *_: stock_calls.append(1))
    lm.model.model.layers[0].input_layernorm.weight.uniform_(0.5, 2)
    lm.score(PAIRS)
    assert bool(stock_calls) != fused
    ours = outputs(lm, PAIRS)
    monkeypatch.setattr(tree, "can_fuse", lambda _: False)
    assert outputs(lm, PAIRS) == ours


@pytest.mark.slow
def test_on_real_weights_the_fused_layer_gives_the_stock_layers_bits(real, monkeypatch):
    ours = outputs(real, PAIRS)
    monkeypatch.setattr(tree, "can_fuse", lambda _: False)
    assert outputs(real, PAIRS) == ours


@pytest.mark.parametrize("make", [tiny.smolvlm, tiny.llava])
def test_a_vision_model_does_not_depend_on_its_batch(tmp_path, make):
    vlm = VLM(make(tmp_path), device="cpu", dtype="int8")
    questions = [dc.Question(dc.load_photo(noise(n // 2, 40)), "What is it? " * (n + 1)) for n in range(3)]

    def seen(asked):
        vlm.end_batch()
        gradients = [trace.gradient.tobytes() for trace in vlm.trace_patches(asked)]
        captions = vlm.caption([View(q.photo, (1, 5, len(q.text)), 3) for q in asked])
        return list(zip(gradients, captions, vlm.suggest(asked), map(bytes, vlm.embed(asked)), strict=True))

    assert seen(questions) == [seen([question])[0] for question in questions]


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl", "gemma3", "llava_next", "internvl"])
def test_a_vision_model_with_a_layout_of_its_own_is_close_to_float32_in_any_batch(tmp_path, family):
    folder = tiny.VISION[family](tmp_path)
    T.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    vlm = VLM(folder, device="cpu", dtype="int8")
    pairs = [(dc.Question(dc.load_photo(noise(n // 2, 60)), "What is it? " * (n + 1)), "green tea") for n in range(3)]
    together = vlm.score_answers(pairs)
    assert is_quantised(vlm.model) and together == pytest.approx(
        VLM(folder, device="cpu").score_answers(pairs), rel=0.03
    )
    assert together == [vlm.end_batch() or vlm.score_answers([pair])[0] for pair in pairs]


def test_t5_does_not_depend_on_its_batch():
    lm, logits = Seq2SeqLM("google/flan-t5-small", device="cpu", dtype="int8"), []
    lm.model.lm_head.register_forward_hook(lambda _, __, out: logits.extend(row.numpy().tobytes() for row in out))
    requests = [Request("The cup is red. " * n + "Describe the cup.", 6) for n in (1, 2, 3, 20)]
    together, among = lm.generate(requests), set(logits)
    logits.clear()
    assert [lm.generate([request])[0] for request in requests] == together and set(logits) <= among
    assert "red" in lm.generate([Request("The cup is red. What colour is the cup?", 6)])[0].text


@pytest.mark.parametrize("channels", [7, 24, 960])
def test_a_layer_is_close_to_float32_even_where_sums_would_overflow(channels):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(channels, 40)).requires_grad_(False)
    x = torch.cat([torch.randn(4, channels), torch.eye(channels)[:1], torch.zeros(1, channels)]).requires_grad_()
    network[0].weight[0] = x[4].detach()  # turned, both are at their largest in every channel of a block
    before = network(x)
    expected = torch.autograd.grad(before.sum(), x)
    after = quantise(network)(x)
    torch.testing.assert_close(after, before, atol=0.04, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(after.sum(), x), expected, atol=0.06, rtol=0)


@pytest.mark.slow
def test_the_same_holds_on_a_processor_with_avx2_alone():
    if int8_kernel()[1]:
        pytest.skip("this is such a processor")
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "a_layer or last_bit or close_to or t5"]
    done = subprocess.run(command, env=os.environ | limits, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


@pytest.mark.parametrize("largest", [0, 63], ids=["after zeros", "after noise"])
@pytest.mark.parametrize("shape", [(64, 64), (192, 320), (1024, 128), (72, 128), (128, 96)])
def test_matrices_of_one_shape_are_each_packed_as_themselves(shape, largest):
    rng = torch.Generator().manual_seed(0)
    matrices = [torch.randint(-n, n + 1, shape, generator=rng, dtype=torch.int8) for n in (largest, 63, 63)]
    kernels = [int8._OneDNN(matrix, torch.ones(shape[0])) for matrix in matrices]
    unsigned = torch.randint(256, (5, shape[1]), generator=rng, dtype=torch.uint8)
    for matrix, kernel in zip(matrices, kernels, strict=True):
        assert kernel.integers().equal(matrix)
        assert kernel(unsigned).equal((unsigned.float() - 128) @ matrix.float().T)


def test_weights_are_never_loaded_wider_than_they_are_stored(monkeypatch):
    loaded = []

    def note_types(model, folder):
        loaded.extend(p.dtype for p in model.parameters())
        return model

    monkeypatch.setattr(_hub, "quantise", note_types)
    CausalLM(NAME, device="cpu", dtype="int8").model
    assert set(loaded) == {torch.bfloat16}


def test_auto_is_int8_only_where_that_is_quicker(tmp_path, monkeypatch):
    def dtype(role="answerer", **options):
        return getattr(dc.load("small", device="cpu", **options).models, role).identity["dtype"]

    assert dtype() == dtype("writer") == dtype("vlm", dtype="auto") == "int8"
    assert dtype("detector") == dtype("detector", dtype="int8") == dtype(dtype="float32") == "float32"
    assert dtype(answerer=tiny.causal(tmp_path, "bloom")) == dtype(answerer={"device_map": "cpu"}) == "float32"
    assert CausalLM(NAME, device="cpu").identity["dtype"] == "float32"
    monkeypatch.setattr(_hub, "int8_is_quick", lambda: False)
    assert dtype() == "float32"


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    with pytest.raises(dc.InputError, match="int8 is for a CPU"):
        dc.load(device="meta", dtype="int8")
    with pytest.raises(dc.InputError, match="does not go with device_map"):
        CausalLM(NAME, device="cpu", dtype="int8", device_map="cpu").model
    monkeypatch.setattr(_hub, "int8_kernel", lambda: None)
    with pytest.raises(dc.InputError, match="no 8-bit kernel"):
        dc.load(device="cpu", dtype="int8")


def test_a_checkpoint_is_loaded_before_rounding(tmp_path):
    folder, file = tiny.t5(tmp_path / "t5"), tmp_path / "weights.pth"
    state = T.AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()
    torch.save(state | {"lm_head.weight": torch.zeros_like(state["shared.weight"])}, file)
    model = Seq2SeqLM(folder, checkpoint=file, device="cpu", dtype="int8").model
    assert is_quantised(model) and not model.lm_head(torch.ones(1, 16)).any()


def test_a_run_keeps_its_dtype_unless_another_is_named(cli, tmp_path):
    command = ["run", write_quiz(tmp_path, 2), "--out", tmp_path / "run", "--method", "direct", "--device", "cpu"]
    command += ["--model", f"vlm={tiny.smolvlm(tmp_path / 'vlm')}", "--no-cache"]
    assert cli(*command, "--dtype", "float32")[0] == 0
    whole = (results := tmp_path / "run/results.jsonl").read_text()
    results.write_text(whole.splitlines(keepends=True)[0])
    status, _, err = cli(*command, "--dtype", "int8")
    assert status == 2 and 'dtype was "float32"' in err
    assert cli(*command)[0] == 0 and results.read_text() == whole
    assert json.loads(Path(tmp_path, "run/run.json").read_text())["plan"]["models"]["vlm"]["dtype"] == "float32"


def test_kept_integers_give_the_same_bits_and_a_torn_file_is_made_again(tmp_path, monkeypatch):
    def outputs():
        torch.manual_seed(0)
        return quantise(nn.Sequential(nn.Linear(64, 9), nn.Linear(9, 4)).requires_grad_(False), tmp_path)(
            torch.ones(2, 64)
        )

    monkeypatch.setattr(int8.shutil, "disk_usage", lambda _: SimpleNamespace(free=1e12))
    first, rounded, rounding = outputs(), [], int8._rounded_weights
    monkeypatch.setattr(int8, "_rounded_weights", lambda *args: rounded.append(1) or rounding(*args))
    assert outputs().equal(first) and not rounded
    next(tmp_path.iterdir()).write_bytes(b"torn")
    assert outputs().equal(first) and len(rounded) == 1


def test_a_product_gives_the_same_bits_before_and_after_it_is_packed():
    layer, x = int8.Int8Linear(nn.Linear(256, 96).requires_grad_(False)), torch.randn(400, 256)
    assert layer(x[:3]).equal(layer(x)[:3]) and getattr(layer.kernel, "plain", None) is None
