"""The tree decoder's sharing, the encoder-decoder's batches, answers that are cut off, and the benchmark."""

import os
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tiny
import torch
from fakes import noise

import dietcoke_nb as dc
from dietcoke_nb.bench import benchmark
from dietcoke_nb.bench._meter import PlainLM, PlainSeq2Seq
from dietcoke_nb.models._engine import tree
from dietcoke_nb.models._engine.decoder import Decoder
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.seq2seq import Seq2SeqLM
from dietcoke_nb.models.vlm import VLM
from dietcoke_nb.support.protocols import Request, View

REQUESTS = [Request(f"{n} red cups stand on {n} saucers. " * (1 + n % 3), 6, seed=n) for n in range(8)]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny.causal(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each pass through a model."""
    sizes, run = [], tree.Pass.run
    monkeypatch.setattr(tree.Pass, "run", lambda self, model: sizes.append(sum(self.sizes)) or run(self, model))
    return sizes


def test_short_prompts_are_read_in_one_pass(llama, passes):
    CausalLM(llama).generate([Request(f"{n} cups", 1) for n in range(10)])
    assert passes == [1 + 10 * len("0 cups")]


def test_options_of_all_lengths_are_scored_in_one_pass_that_reads_shared_tokens_once(llama, passes):
    CausalLM(llama).score([("Drink:", option) for option in (" ice tea", " ice", " ink", " tea")])
    assert passes == [len("_Drink:"), len(" ice te") + len("n") + len("te")]


def test_a_prompt_longer_than_a_pass_reads_as_a_plain_one(llama):
    requests = [Request("A red cup. " * 90 + ending, 5) for ending in ("Why?", "How?")]
    assert CausalLM(llama).generate(requests) == PlainLM(llama, packed=False).generate(requests)


def test_a_pool_too_small_for_the_prompts_gives_the_same_replies(llama):
    lm = CausalLM(llama)
    expected = lm.generate(REQUESTS)
    for tokens in (1, 150):
        lm._decoder = tree.TreeDecoder(lm.model, tokens * 2 * 2 * 2 * 8 * 4)  # the bytes of one's keys and values
        assert lm.generate(REQUESTS) == expected == lm.generate(REQUESTS)
        assert lm._decoder.room == tokens and lm._decoder.pool.shape[3] <= 150


def test_with_memory_free_no_prompt_of_a_batch_is_read_twice(llama, monkeypatch):
    def read_twice(slots, cores=1):
        memory = SimpleNamespace(total=0, available=3 * slots * 2 * 2 * 2 * 8 * 4)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
        monkeypatch.setattr(psutil, "cpu_count", lambda logical: cores)
        lm = CausalLM(llama)
        lm.generate(REQUESTS)
        before = lm._decoder.tokens["prefilled"]
        lm.score([(request.prompt, " a") for request in REQUESTS[:3]])
        return lm._decoder.tokens["prefilled"] - before

    assert read_twice(1000) == 0 < read_twice(20) == read_twice(1000, cores=50 * torch.get_num_threads())


@pytest.mark.slow
def test_attention_is_the_same_to_the_last_bit_whether_it_was_just_compiled_or_cached(tmp_path):
    code = """
import hashlib
import numpy as np
from dietcoke_nb.models._engine.loops import attention_loop
for group in (3, 1):
    rng, ends = np.random.default_rng(0), np.arange(1, 101)
    queries, pool = (rng.standard_normal(shape, np.float32) for shape in [(100, 2, group, 64), (2, 2, 100, 64)])
    out = np.zeros_like(queries)
    attention_loop(group, 64)(queries / 8, pool, np.arange(100, dtype=np.uint32), 0 * ends, ends, out)
    assert np.allclose(out[0], pool[1, :, :1])  # the first token sees only itself
    print(hashlib.sha256(out).hexdigest())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*attend_3_64*")) and fresh == cached


def test_a_pool_that_grows_keeps_what_it_held(llama, monkeypatch):
    lm, grow, sizes = CausalLM(llama), tree._grow, set()
    expected = lm.generate(REQUESTS)

    def by_doubling(decoder, slots, filled):  # as on a device other than the CPU
        with monkeypatch.context() as patch:
            patch.setattr(decoder, "room", 2 * slots)
            grow(decoder, slots, filled)
        decoder.pool[:, :, :, filled:] = torch.nan
        sizes.add(slots)

    monkeypatch.setattr(tree, "_grow", by_doubling)
    monkeypatch.setattr(tree, "_is_compiled", lambda _: False)
    lm._decoder = tree.TreeDecoder(lm.model, 2**20)
    assert [lm.generate([request])[0] for request in REQUESTS] == expected == lm.generate(REQUESTS)
    assert len(sizes) > 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_keeps_its_pool_in_half_and_is_close_to_float32(llama, dtype):
    half, full = CausalLM(llama, device="cpu", dtype=dtype), CausalLM(llama, device="cpu")
    pairs = [(request.prompt, " a cup") for request in REQUESTS[:3]]
    assert half.score(pairs) == pytest.approx(full.score(pairs), rel=0.01) and half._decoder.pool.itemsize == 2
    for ours, theirs in zip(half.trace(pairs, "all"), full.trace(pairs, "all"), strict=True):
        assert np.corrcoef(ours.gradient.ravel(), theirs.gradient.ravel())[0, 1] > 0.95


def test_the_stock_decoder_keeps_no_more_than_its_budget(llama):
    lm = CausalLM(llama)
    expected, lm._decoder = lm.generate(REQUESTS), Decoder(lm.model, 100 * 2 * 2 * 2 * 8 * 4)
    assert lm.generate(REQUESTS) == expected and 0 < sum(map(len, lm._decoder.kept)) <= 100


def test_an_interrupt_leaves_no_half_read_prompt(llama, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    lm = CausalLM(llama)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tree.Reading, "attend", interrupt)
        lm.generate(REQUESTS)
    assert lm.generate(REQUESTS) == CausalLM(llama).generate(REQUESTS)


def test_a_longer_second_try_reads_the_first_reply_in_one_pass(llama, passes):
    lm, short, long = CausalLM(llama), Request("A cup", 20, seed=3), Request("A cup", 24, seed=3)
    assert not lm.generate([short])[0].complete
    passes.clear()
    assert lm.generate([long]) == PlainLM(llama, packed=False).generate([long])
    assert len(passes) < 10


def test_t5_writes_what_the_stock_generate_writes():
    asked = ["The cup is red. What colour is the cup?", "Write a question about a dog on a beach.", "Say hi."]
    requests = [Request(text, most) for text in [*asked, "A cat sits. " * 20 + "Who sits?"] for most in (2, 12)]
    replies = Seq2SeqLM("google/flan-t5-small").generate(requests)
    assert replies == PlainSeq2Seq("google/flan-t5-small", packed=False).generate(requests)
    assert {reply.complete for reply in replies} == {True, False}


def test_a_photo_is_encoded_once_for_all_roles_and_questions(tmp_path):
    name, encoded = tiny.smolvlm(tmp_path), []
    models = dc.load(captioner=name, probe=name, vlm={"name": name, "instruction": "Be brief."}).models
    for model in {models.captioner, models.probe, models.vlm}:
        model.model.model.vision_model.register_forward_hook(lambda *_: encoded.append(1))
    questions = [dc.Question(dc.load_photo(noise(0)), text) for text in ("What?", "Why?")]
    models.captioner.caption([View(questions[0].photo)])
    models.captioner.end_batch()
    models.vlm.answer(questions), models.probe.embed(questions)
    assert models.vlm is not models.captioner and len(encoded) == 1


@pytest.mark.filterwarnings("error:.*no longer stand")
def test_the_benchmarks_that_need_no_model_give_the_columns_of_the_guide():
    assert benchmark._repeated_run(3)["questions"] == 3
    assert list(benchmark._memory_at(10_000)) == ["select_ms", "product_ms", "add_ms", "slowest_add_ms"]
    assert len(benchmark._indexed_documents(30)) == 5


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["7b", "vision"])
def test_a_benchmark_on_random_weights_gives_its_ratio_and_its_agreement(mode, monkeypatch):
    monkeypatch.setattr(benchmark, "isolated", lambda job: job())
    monkeypatch.setattr(benchmark, "matmul_rate", lambda dtype: 1e9)
    found = benchmark.benchmark(mode, questions=1, shrink=32, side=128)
    stock, ours = found["paths"]["baseline"], found["paths"]["ours"]
    assert found["speedup"] > 0 and found["largest_score_gap"] < 1e-3 and ours["flop"] < stock["flop"]
    if mode == "vision":
        assert (stock["photo_encodings"], ours["photo_encodings"]) == (17, 1)
    assert "speedup" in benchmark.describe_benchmark(found)


def test_the_peer_benchmark_says_what_it_lacks(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("DIETCOKE_LLAMA_CPP", raising=False)
    for options, cause in [([], "needs --peer DIR"), (["--peer", tmp_path], "no build/bin/llama-server")]:
        status, out, err = cli("bench", "--mode", "peer", *options)
        assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def recite(backend, text):
    """Make a model write `text` and end. Each token decides the next, so none may repeat."""
    tokenizer = getattr(backend, "tokenizer", None) or backend._prompter.tokenizer
    ids = [*tokenizer(text, add_special_tokens=False).input_ids, 1]
    following, model = dict(pairwise(ids)), backend.model
    assert len(following) == len(ids) - 1
    embeddings = model.get_input_embeddings().weight
    for layer in model.get_decoder().layers:  # then a token's final state is its own embedding
        layer.register_forward_hook(lambda _, inputs, __: inputs[0])

    def next_token(_, inputs, logits):
        tokens = torch.cosine_similarity(inputs[0][:, None], embeddings, dim=-1).argmax(-1).tolist()
        return torch.eye(logits.shape[-1])[[following.get(token, ids[0]) for token in tokens]]

    model.get_output_embeddings().register_forward_hook(next_token)
    return backend


def test_an_answer_that_is_cut_off_is_continued(tmp_path):
    folder, photo = tiny.llava(tmp_path, tiny.byte_tokenizer), dc.load_photo(noise(0))
    questions = [dc.Question(photo, "What?"), dc.Question(photo, "What?", ("red", "blue"))]
    assert recite(VLM(folder), "12/03-456789").answer(questions) == ["12/03-456789"] * 2
    assert recite(VLM(folder), "Red; thickly").answer(questions) == ["Red; thick", "Red; thickly"]


@pytest.mark.parametrize(
    ("written", "suggested"),
    [("3.5 m", "3.5 m"), ("$4.9876", "$4.9876"), ("3. Its", "3."), ("3.", "3."), ("No.5", "No.")],
)
def test_a_suggestion_does_not_stop_at_a_decimal_point(llama, written, suggested):
    assert recite(CausalLM(llama), written).suggest_after(["?"])[0][0] == suggested


def test_a_suggestion_may_begin_with_half_a_character(llama):
    assert recite(CausalLM(llama), "éa").suggest_after(["?"])[0][0] == "éa"


def test_blooms_positions_survive_half_precision(tmp_path):
    folder, pairs = tiny.causal(tmp_path, "bloom"), [("A cup of coffee. " * 60, " a cup")]
    half, full = CausalLM(folder, device="cpu", dtype="bfloat16"), CausalLM(folder, device="cpu")
    ours, theirs = (next(lm.trace(pairs, "all")).attention for lm in (half, full))
    np.testing.assert_allclose(ours, theirs, atol=0.03)


def test_a_sentencepiece_model_keeps_the_spaces_between_its_pieces(tmp_path):
    lm = CausalLM(tiny.causal(tmp_path / "lm", "llama", tiny.sentencepiece))
    assert recite(lm, "teddy bear").suggest_after(["?"])[0][0] == "teddy bear" and lm.cache_edition
    assert lm.generate([Request("A", 5)])[0].text == " teddy bear"
    folder, photo = tiny.llava(tmp_path / "vlm"), dc.load_photo(noise(0))
    assert recite(VLM(folder), "teddy bear").suggest([dc.Question(photo, "What?")])[0][0] == "teddy bear"
    assert recite(VLM(folder), "red.").caption([View(photo, subject="cup")]) == ["The cup is red."]


def test_loading_a_compiled_loop_leaves_the_number_of_threads_alone():
    code = "import torch; from dietcoke_nb.models._engine import loops; torch.get_num_threads()"
    code += "; loops.attention_loop(2, 8); print(torch.get_num_threads())"
    limits = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | limits).strip() == b"1"
