"""Parity with real LAVIS, and its worker process."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as T
from fakes import fake_vqa, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.models.blip import GuidedBlip
from dietcoke_nb.models.lavis import Lavis, default_environment
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.protocols import View

PYTHON, SIDE = default_environment() / "bin" / "python", Path(__file__).with_name("lavis_side") / "tiny_lavis.py"
needs_lavis = pytest.mark.skipif(not PYTHON.exists(), reason="LAVIS is not installed; run `dietcoke setup-lavis`")
RENAMED = {
    "visual_encoder.": "vision_model.",
    "cls_token": "embeddings.class_embedding",
    "pos_embed": "embeddings.position_embedding",
    "patch_embed.proj": "embeddings.patch_embedding",
    "blocks": "encoder.layers",
    ".attn.qkv": ".self_attn.qkv",
    ".attn.proj": ".self_attn.projection",
    ".norm1": ".layer_norm1",
    ".norm2": ".layer_norm2",
    "vision_model.norm": "vision_model.post_layernorm",
}


def transplant(folder, kind, saved, side):
    model, state = kind.from_pretrained(tiny.blip(folder, kind)), {}
    for name in (name for name in saved if name.startswith(side) and "position_ids" not in name):
        ours = name.split("/")[1]
        for old, new in RENAMED.items():
            ours = ours.replace(old, new)
        state[ours] = torch.tensor(saved[name])
    model.load_state_dict(state)
    model.save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
@needs_lavis
def test_blip_matches_lavis(tmp_path):
    question = dc.Question(dc.sample_photo("coffee"), "What is in the cup?")
    question.photo.image.save(tmp_path / "photo.png")
    subprocess.run([PYTHON, "-I", SIDE, tmp_path / "photo.png", question.text, tmp_path / "lavis.npz"], check=True)
    saved = np.load(tmp_path / "lavis.npz")
    captioner = transplant(tmp_path / "captioner", T.BlipForConditionalGeneration, saved, "captioner")
    matcher = transplant(tmp_path / "matcher", T.BlipForImageTextRetrieval, saved, "matcher")
    blip, view = GuidedBlip(captioner, matcher=matcher, device="cpu"), View(question.photo, tuple(range(0, 576, 29)))

    [trace] = blip.trace_patches([question])
    theirs = saved["relevance"].reshape(24, 24) / saved["relevance"].sum()
    np.testing.assert_allclose(dc.captions.patch_relevance(trace), theirs, atol=1e-4 * theirs.max())
    ids = torch.tensor([blip._opening("red cup")])
    logits = blip.model.text_decoder(ids, encoder_hidden_states=blip._look(view)[None]).logits[0]
    np.testing.assert_allclose(logits, saved["logits"], atol=1e-4)
    np.testing.assert_allclose(blip.match([(view, "a red cup")]), saved["match"], atol=1e-4)
    assert theirs.std() > 0.1 * theirs.mean() and saved["logits"].std() > 0.1  # there is something to agree on


@pytest.mark.slow
@needs_lavis
def test_the_worker_runs_real_lavis():
    vqa, lavis = (
        fake_vqa("img2llm"),
        dc.load(captioner={"name": "lavis", "loader": SIDE, "samples": 3}).models.captioner,
    )
    vqa.models = dc.Models(**vars(vqa.models) | {"captioner": lavis})
    result = vqa.ask(noise(0, 64), "What is it?")
    assert 1 <= len(result.captions) <= 3 and len(result.pairs) == 6 and result.pairs[0].answer == "yes"
    assert vqa.ask(noise(0, 64), "What is it?") == result


@pytest.mark.slow
@needs_lavis
def test_spacy_is_used_where_it_is_installed():
    code = (
        "from dietcoke_nb.support._words import *;"
        "print(pick_tagger('auto'), find_phrases('Two brown dogs run in New York.'))"
    )
    out = subprocess.run([PYTHON, "-c", code], cwd=Path(dc.__file__).parents[1], capture_output=True, text=True).stdout
    assert out.startswith("spacy") and "'brown dogs': 'noun phrase'" in out and "'new york'" in out


@pytest.mark.parametrize(
    ("fate", "message"),
    [("sys.exit('CUDA fell over')", "crashed: CUDA fell over"), ("time.sleep(60)", "no answer in 3 s")],
)
def test_a_worker_that_crashes_or_hangs_loses_no_finished_work(tmp_path, fate, message):
    (python := tmp_path / "python").write_text(
        f"#!{sys.executable}\nimport json, sys, time\nfor n, line in enumerate(sys.stdin):\n"
        f"    if n == 3: {fate}\n"
        "    print(json.dumps({'captions': ['a cup'], 'questions': ['What?'], 'answers': ['cup.']}), flush=True)\n"
    )
    python.chmod(0o755)
    vqa, quiz = fake_vqa("img2llm"), write_quiz(tmp_path, 4)
    vqa.models = dc.Models(**vars(vqa.models) | {"captioner": Lavis(python=str(python), timeout=3)})
    with pytest.raises(dc.ModelError, match=message):
        run(vqa, quiz, out=tmp_path / "run", batch_size=2, progress=False)
    assert (tmp_path / "run/results.jsonl").read_text().count("\n") == 2
    assert len(run(vqa, quiz, out=tmp_path / "run", batch_size=2, progress=False).answers) == 4
