"""Presets end to end on small random models, overrides, and failures to load."""

import json
import pickle
import warnings
from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers as T
from fakes import fake_vqa, noise
from huggingface_hub import errors

import dietcoke_nb as dc
from dietcoke_nb.models import _hub, seq2seq
from dietcoke_nb.models.blip import Blip
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.seq2seq import Seq2SeqLM
from dietcoke_nb.runs._pipeline import announce_downloads
from dietcoke_nb.support.protocols import Request, View

pytestmark = pytest.mark.filterwarnings("ignore:the model wrote no usable", "ignore:a prompt was too long")
BRIEF = {"short_tokens": 4, "long_tokens": 6, "rationale_tokens": 4}  # random models never finish a sentence


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    new = tmp_path_factory.mktemp
    found = {family: tiny.causal(new(family), family) for family in ("mistral", "gemma", "opt")}
    found |= {"t5": tiny.t5(new("t5")), "blip2": tiny.blip2(new("blip2")), "vlm": tiny.smolvlm(new("vlm"))}
    found["vqa"] = tiny.blip(new("vqa"), T.BlipForQuestionAnswering)
    found |= {"blip": tiny.blip(new("blip"), T.BlipForConditionalGeneration), "yolos": tiny.yolos(new("yolos"))}
    found |= {"itm": tiny.blip(new("itm"), T.BlipForImageTextRetrieval), "weights": str(new("qg") / "T5_QG.pth")}
    state = T.T5ForConditionalGeneration(
        T.AutoConfig.from_pretrained(found["t5"], tie_word_embeddings=False)
    ).state_dict()
    state |= {f"{part}.embed_tokens.weight": state["shared.weight"] for part in ("encoder", "decoder")}
    torch.save({"model": state | {"lm_head.weight": torch.randn_like(state["shared.weight"])}}, found["weights"])
    return SimpleNamespace(**found)


@pytest.mark.parametrize(("preset", "family"), [("paper", "mistral"), ("paper-gemma", "gemma")])
@pytest.mark.slow
def test_the_dietcoke_presets_run_end_to_end(zoo, preset, family):
    lm, writer = getattr(zoo, family), {"name": zoo.t5, "checkpoint": zoo.weights, "beams": 3}
    roles = {"captioner": {"name": zoo.blip, "matcher": zoo.itm}, "writer": writer, "answerer": lm, "explainer": lm}
    published = dc.load(preset).settings
    assert (published.captions, published.pairs, published.layers, published.normalise) == (30, 30, "last", "softmax")
    assert (published.temperature, published.judge, published.skip_agreed) == (1, "writing", False)
    vqa = dc.load(preset, **roles, **BRIEF, caption_samples=6, captions=4, pairs=3, match_threshold=0.01)
    result = vqa.ask(noise(0, 64), "What is this?")
    assert [c.strategy for c in result.candidates] == ["captions", "short", "long"]
    assert (len(result.captions), len(result.pairs), len(result.patch_relevance)) == (4, 3, 24)
    assert result.exchanges[0].stage == "Choosing" and "only one word" not in result.exchanges[0].prompt
    assert dc.Result.from_json(result.to_json()) == result


def test_the_oad_preset_runs_end_to_end_from_the_command_line(zoo, cli, tmp_path):
    roles = {"captioner": zoo.blip2, "writer": zoo.t5, "answerer": zoo.opt, "probe": zoo.vqa, "detector": zoo.yolos}
    options = [word for role, name in roles.items() for word in ("--model", f"{role}={name}")]
    options += ["--model", "detector.threshold=0", "--set", "regions=2", "--preset", "oad-paper", "--json"]
    examples = []
    for n, memory in enumerate([["--memory", tmp_path / "memory.npz"]] * 2 + [[]]):
        noise(n, 64).save(photo := tmp_path / f"{n}.png")
        status, out, err = cli("ask", photo, "What is this?", *options, *memory)
        assert status == 0, err
        examples.append(json.loads(out)["memory"]["examples"])
    assert not examples[0] and examples[1] and not examples[2]  # memory lasts only in a file


def test_blip_vqa_answers_and_fuses_as_the_stock_model_does(zoo):
    probe, question = dc.load(probe=zoo.vqa, dtype="float32").models.probe, dc.Question(dc.Photo(noise(0, 384)), "Who?")
    stock, processor = T.BlipForQuestionAnswering.from_pretrained(zoo.vqa), T.BlipProcessor.from_pretrained(zoo.vqa)
    inputs, fused = processor(question.photo.image, question.text, return_tensors="pt"), []
    inputs.input_ids[:, 0] = 30523  # as in BLIP's own code
    stock.text_encoder.register_forward_hook(lambda _, __, out: fused.append(out[0][0, 0]))
    written = stock.eval().generate(**inputs, max_new_tokens=20)[0, 1:]
    assert probe.answer([question]) == [processor.decode(written, skip_special_tokens=True)]
    assert probe.embed([question])[0] == pytest.approx(fused[0].numpy(), abs=1e-3)


@pytest.mark.parametrize("instruct", [False, True])
def test_blip2_captions_do_not_depend_on_the_batch(tmp_path, instruct):
    captioner, photo = dc.load(captioner=tiny.blip2(tmp_path, instruct)).models.captioner, dc.load_photo(noise(0))
    views = [View(photo, seed=1), View(photo, seed=2), View(photo), View(photo, subject="cup")]
    captions = captioner.caption(views)
    assert captions == [captioner.caption([view])[0] for view in views] and len(set(captions)) == 4


def test_a_checkpoint_replaces_the_weights_and_cannot_run_code(zoo, tmp_path):
    lm = Seq2SeqLM(zoo.t5, checkpoint=zoo.weights, packed=False, device="cpu")
    lm.generate([Request("x", 2)])
    saved = torch.load(zoo.weights)["model"]
    assert all(torch.equal(value, saved[name]) for name, value in lm.model.state_dict().items())

    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "code.pth").write_bytes(pickle.dumps(Code(), protocol=2))
    with pytest.raises(dc.ModelError, match=r"code\.pth"):
        Seq2SeqLM(zoo.t5, checkpoint=tmp_path / "code.pth").generate([Request("x", 2)])
    assert not (tmp_path / "ran").exists()


def test_arguments_override_toml_which_overrides_the_preset(zoo, tmp_path):
    (config := tmp_path / "my.toml").write_text(
        f'preset = "paper"\ndtype = "bfloat16"\n[settings]\ncaptions = 9\npairs = 9\n'
        f"[models.answerer]\nname = '{zoo.opt}'\ndevice_map = 'cpu'\n",
        encoding="utf-8-sig",
    )
    vqa = dc.load(config=config, pairs=3)
    assert (vqa.settings.captions, vqa.settings.pairs, vqa.settings.patches) == (9, 3, 20)
    assert vqa.models.answerer.model.dtype == torch.bfloat16
    assert len(vqa.models.answerer.generate([Request("x", 2)])) == 1
    config.write_text("captions = 9")
    with pytest.raises(dc.InputError, match=r"my\.toml: unexpected 'captions'"):
        dc.load(config=config)


def test_quantisation_options_reach_transformers(zoo, monkeypatch):
    seen, model = {}, T.AutoModelForCausalLM.from_pretrained(zoo.opt)

    def loaded(name, **options):
        seen.update(options)
        return model, {"missing_keys": []}

    monkeypatch.setattr(T.AutoModelForCausalLM, "from_pretrained", loaded)
    CausalLM(zoo.opt, quantization_config={"load_in_4bit": True}, device_map="auto").model
    assert seen["quantization_config"].load_in_4bit and seen["device_map"] == "auto"
    assert seen["trust_remote_code"] is False


def test_remote_code_is_refused_unless_asked_for(tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config", "AutoModelForCausalLM": "mine.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(dc.ModelError, match="ships its own code"):
        CausalLM(str(tmp_path)).model
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("operator torchvision::nms does not exist", "nms does not exist. Reinstall torch and torchvision together"),
        ("numpy.dtype size changed", "fails to import .numpy.dtype size changed"),
    ],
)
def test_a_broken_package_is_named(cause, words):
    with pytest.raises(dc.ModelError, match=words), _hub.loading("some/model"):
        raise ModuleNotFoundError("Could not import module 'LlamaConfig'.") from RuntimeError(cause)


@pytest.mark.parametrize(
    ("kind", "words"), [(errors.GatedRepoError, "hf auth login"), (errors.HfHubHTTPError, "cannot download")]
)
def test_a_model_that_cannot_be_had_gives_one_line(cli, monkeypatch, kind, words):
    def refuse(*args, local_files_only=False, **options):
        raise errors.LocalEntryNotFoundError("no") if local_files_only else kind.__new__(kind, "403\nand more")

    monkeypatch.setattr(_hub, "hf_hub_download", refuse)
    status, out, err = cli("ask", "sample:coffee", "Why?", "--preset", "paper")
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_a_download_is_announced_and_needs_room_on_disk(capsys):
    _hub.announce("big/model", 10**8)
    assert "big/model: 0.1 GB" in capsys.readouterr().err
    with pytest.raises(dc.ModelError, match="of disk"):
        _hub.announce("big/model", 10**16)
    both = {"model-00001-of-00002.safetensors": 3, "model-00002-of-00002.safetensors": 4, "pytorch_model.bin": 7}
    assert (
        _hub._weight_files(both | {"consolidated.safetensors": 7}) == 7 == _hub._weight_files({"pytorch_model.bin": 7})
    )


def test_the_memory_advice_adds_up_the_methods_models_in_their_own_dtype(zoo, monkeypatch):
    size = sum(p.nbytes for p in CausalLM(zoo.opt, packed=False).model.parameters())
    assert CausalLM(zoo.opt).to_load()[0] == pytest.approx(size, rel=0.05)  # stored in float32
    assert CausalLM(zoo.opt, dtype="bfloat16").to_load()[0] == pytest.approx(size / 2, rel=0.05)
    monkeypatch.setattr(_hub, "total_memory", lambda device: int(1.5 * size))
    vqa, lm = fake_vqa(), CausalLM(zoo.opt)
    vqa.models = replace(vqa.models, answerer=lm, explainer=lm)
    with warnings.catch_warnings(action="error"):
        announce_downloads(vqa)
    vqa.models = replace(vqa.models, explainer=CausalLM(zoo.opt))
    with pytest.warns(UserWarning, match="will not fit"):
        announce_downloads(vqa)


def test_bin_weights_are_not_fetched_a_second_time(zoo, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    CausalLM(zoo.opt).model
    assert T.utils.import_utils.is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")


@pytest.mark.parametrize(
    "words",
    [
        "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes",
        "Invalid buffer size: 9.00 GB",
        "MPS backend out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_blip_backs_off_whatever_the_words(zoo, words):
    blip, photo = Blip(zoo.blip), dc.load_photo(noise(0))
    views = [View(photo, (1, 2), seed) for seed in range(3)]
    expected, generate = blip.caption(views), blip.model.text_decoder.generate

    def cramped(input_ids, **options):
        if len(input_ids) > 2:
            raise RuntimeError(words)
        return generate(input_ids=input_ids, **options)

    blip.model.text_decoder.generate = cramped
    assert blip.caption(views) == expected


def test_the_writer_batches_by_tokens(tmp_path, monkeypatch):
    writer, write, sizes = seq2seq.Seq2SeqLM(tiny.t5(tmp_path), beams=3), seq2seq._write, []
    requests = [Request("cup " * n, 3) for n in (100, 100, 100, 2, 2, 2, 2)]
    expected = writer.generate(requests)
    monkeypatch.setattr(seq2seq, "working_memory", lambda device: 2 * 16 * 4 * 650)  # 650 tokens
    monkeypatch.setattr(seq2seq, "_write", lambda m, prompts, *a: sizes.append(len(prompts)) or write(m, prompts, *a))
    assert writer.generate(requests) == expected and sizes == [4, 2, 1]


@pytest.mark.slow
def test_the_7b_benchmark_runs_at_a_small_scale():
    from dietcoke_nb.bench.benchmark import language_stages

    plain, ours = (language_stages(flag, 1, 32) for flag in (True, False))
    assert plain["tokens_prefilled"] == 9420 + 2 * 9 and plain["tokens_decoded"] == 390 - 9
    assert ours["tokens_prefilled"] == 7730 - 2 * 1020 and ours["tokens_decoded"] >= 390 - 9 + 20  # and wrong guesses
