"""The precision and the room that each kind of machine gets, and the options that reach the hub."""

import platform
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers as T

import dietcoke_nb as dc
from dietcoke_nb.models import _hub
from dietcoke_nb.models._engine.decoder import total_memory
from dietcoke_nb.models.causal import CausalLM
from dietcoke_nb.models.vlm import VLM


@pytest.mark.parametrize(
    ("device", "native", "llama", "gemma"),
    [
        ("cuda", ["bf16"], "bfloat16", "bfloat16"),
        ("cuda", [], "float16", "bfloat16"),  # a T4
        ("mps", [], "bfloat16", "bfloat16"),
        ("cpu", ["bf16", "fp16"], "bfloat16", "bfloat16"),
        ("cpu", ["fp16"], "float16", "float32"),
        ("cpu", [], "float32", "float32"),
    ],
)
def test_auto_is_the_half_precision_that_the_device_has(device, native, llama, gemma, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(_hub, "int8_is_quick", lambda: False)
    monkeypatch.setattr(_hub, "_checked_device", torch.device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: "bf16" in native)
    for kind in ("bf16", "fp16"):
        monkeypatch.setattr(torch.ops.mkldnn, f"_is_mkldnn_{kind}_supported", lambda kind=kind: kind in native)
    for family, dtype in [("llama", llama), ("gemma3", gemma)]:
        T.AutoConfig.for_model(family).save_pretrained(tmp_path)
        assert CausalLM(tmp_path, device=device, dtype="auto").identity["dtype"] == dtype


def test_apples_gpu_has_a_limit_of_its_own(monkeypatch):
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 5 * 10**9)
    assert total_memory(torch.device("mps")) == 5 * 10**9


@pytest.mark.slow
def test_a_model_is_found_in_its_own_cache_dir_and_its_token_goes_with_each_request(tmp_path, monkeypatch):
    repository, commit, tokens = tmp_path / "models--private--model", "a" * 40, []
    tiny.llava(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)

    def noting(load):
        return lambda *args, **options: tokens.append(options.get("token")) or load(*args, **options)

    monkeypatch.setattr(_hub, "hf_hub_download", noting(_hub.hf_hub_download))
    for kind in (T.AutoConfig, T.AutoProcessor):
        monkeypatch.setattr(kind, "from_pretrained", noting(kind.from_pretrained))
    spec = {"name": "private/model", "cache_dir": str(tmp_path), "token": "made-up", "local_files_only": True}
    vlm = dc.load(vlm=spec).models.vlm
    assert vlm.answer([dc.Question(dc.sample_photo(), "What?")]) and vlm.to_load()[0] > 0
    assert set(tokens) == {"made-up"} and "made-up" not in str(vlm.identity) and vlm.revision == commit


def test_smolvlm2s_processor_loads(tmp_path):
    first, folder = Path(tiny.smolvlm(tmp_path / "first")), tmp_path / "second"
    shutil.copytree(first, folder)
    for file in folder.glob("*config.json"):
        file.write_text(file.read_text().replace("Idefics3", "SmolVLM").replace("idefics3", "smolvlm"))
    T.SmolVLMVideoProcessor().save_pretrained(folder)
    second, asked = VLM(folder, device="cpu"), [dc.Question(dc.sample_photo(), "What?")]
    assert second.embed(asked)[0] == pytest.approx(VLM(first, device="cpu").embed(asked)[0], abs=1e-2)
    assert type(second._prompter.processor).__name__ == "SmolVLMProcessor" and second.can_trace
