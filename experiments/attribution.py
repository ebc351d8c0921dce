"""How faithful is each way of picking the mechanistic rationale? Repeat the command to resume.

Usage: python experiments/attribution.py SET DATA
SET is development, long, second-model or captions, whose records go to results/attribution/SET.jsonl; or cost,
which prints seconds for each context and wants an idle machine. DATA holds aokvqa/, released/ and coco/.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import RESULTS, add_records, batches, read_records

import dietcoke_nb as dc
from dietcoke_nb._text import split_sentences
from dietcoke_nb.attribution import deletion_relevance, gradcam_relevance, sentence_relevance, token_relevance
from dietcoke_nb.candidates import answer_text, candidate_prompt, complete
from dietcoke_nb.captions import write_captions
from dietcoke_nb.core import Array, Example, Prompt, Trace
from dietcoke_nb.models._engine.calls import trace_rows
from dietcoke_nb.models.causal import _split
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.assistant import _batch
from dietcoke_nb.running.datasets import read_questions

SIZES = {"development": 48, "long": 200, "second-model": 96, "captions": 32, "cost": 16}
# The authors did not release their QA pairs. These two show the form of an answer and say nothing of the photo.
PAIRS = [Example("", "Is this a picture?", "yes"), Example("", "What takes a picture?", "camera")]
Items = list[tuple[Prompt, str]]

name, data = sys.argv[1], Path(sys.argv[2])
vqa = dc.load(
    method="dietcoke",
    dtype="float32",
    **({"answerer": "HuggingFaceTB/SmolLM2-135M-Instruct"} if name == "second-model" else {}),
)
lm: Any = vqa.models.answerer


def contexts() -> Iterator[tuple[dc.Question, list[str]]]:
    if name == "captions":
        for questions in batches(str(data / "aokvqa/dev.json"), str(data / "coco")):
            with _batch(vqa):
                scenes = write_captions(questions, vqa.models.need("captioner"), vqa.settings)
            yield from ((scene.question, list(scene.captions)) for scene in scenes)
        return
    development = {item.id for item in read_questions(data / "aokvqa/dev.json").items}
    knowledge, unused = json.loads((data / "released/long_knowledge.json").read_text()), dc.sample_photo()
    for item in read_questions(data / "aokvqa/aokvqa_v1p0_val.json").items:
        if (item.id in development) == (name == "development"):
            yield dc.Question(unused, item.question, id=item.id), split_sentences(knowledge[item.id])


def answered(cases: list[tuple[dc.Question, list[str]]]) -> Items:
    prompts = [candidate_prompt(sentences, PAIRS, question, vqa.settings) for question, sentences in cases]
    replies = complete([prompt.text for prompt in prompts], [()] * len(prompts), lm, vqa.settings)
    return [(prompt, " " + answer_text(raw)) for prompt, (_, raw) in zip(prompts, replies, strict=True)]


def by_sentence(r: Array, trace: Trace, prompt: Prompt) -> list[float]:
    ends = np.array([end for _, end in trace.offsets])
    return [r[(start < ends) & (ends <= end)].sum() for start, end in prompt.spans]


def authors_variant(items: Items) -> list[list[float]]:
    """The last layer, the logit, no softmax. Summed over keys, the first token's row adds nothing to the context."""
    rows, targets, offsets = zip(*(_split(lm, prompt.text, answer) for prompt, answer in items), strict=True)
    traces = [Trace(*t, o) for t, o in zip(trace_rows(lm._decoder, rows, targets, "last", True), offsets, strict=True)]
    later = [token_relevance(t.attention, t.gradient)[1:].sum(axis=0) for t in traces]
    return [by_sentence(r, trace, prompt) for r, trace, (prompt, _) in zip(later, traces, items, strict=True)]


def readings(trace: Trace, prompt: Prompt) -> dict[str, Any]:
    def part(start: int) -> Trace:
        return Trace(trace.attention[start:], trace.gradient[start:], trace.offsets)

    half = len(trace.attention) // 2
    return {
        "longest": by_sentence(np.ones(len(trace.offsets)), trace, prompt),
        "raw attention": by_sentence(trace.attention[half:].sum(axis=(0, 1, 2)), trace, prompt),
        "as printed": sentence_relevance(part(-1), prompt, "softmax"),
        "sum, last layer": sentence_relevance(part(-1), prompt, "sum"),
        "sum, all layers": sentence_relevance(trace, prompt, "sum"),
        "sum, upper half": sentence_relevance(part(half), prompt, "sum"),
    }


def measure(cases: list[tuple[dc.Question, list[str]]]) -> Iterator[dict[str, Any]]:
    items = answered(cases)
    traces = list(lm.trace([(prompt.text, answer) for prompt, answer in items], "all"))
    found = zip(cases, items, traces, authors_variant(items), deletion_relevance(items, lm), strict=True)
    for (question, _), (prompt, answer), trace, theirs, drops in found:
        picks = {k: int(np.argmax(v)) for k, v in (readings(trace, prompt) | {"authors' variant": theirs}).items()}
        yield {
            "question_id": question.id,
            "answer": answer.strip(),
            "drops": [round(d, 4) for d in drops],
            "picks": picks,
        }
    lm.end_batch()


def cost(cases: list[tuple[dc.Question, list[str]]]) -> dict[str, Any]:
    """Seconds on top of answering, which has already read each prompt."""
    items, change = answered(cases), vqa.settings.change
    work: dict[str, Callable[[], object]] = {
        "as printed": lambda: gradcam_relevance(items, lm, change(layers="last", normalise="softmax")),
        "authors' variant": lambda: authors_variant(items),
        "sum, last layer": lambda: gradcam_relevance(items, lm, change(layers="last", normalise="sum")),
        "sum, upper half": lambda: gradcam_relevance(items, lm, change(layers="upper", normalise="sum")),
        "sum, all layers": lambda: gradcam_relevance(items, lm, change(layers="all", normalise="sum")),
        "deletion": lambda: deletion_relevance(items, lm),
    }
    seconds = {}
    for method, call in work.items():
        start = time.perf_counter()
        call()
        seconds[method] = round((time.perf_counter() - start) / len(items), 3)
    return {**machine(), "model": lm.name, "n": len(items), "seconds": seconds}


chosen = [case for _, case in zip(range(SIZES[name]), (c for c in contexts() if len(c[1]) > 1), strict=False)]
if name == "cost":
    print(json.dumps(cost(chosen), indent=1))
else:
    done = read_records(path := RESULTS / "attribution" / f"{name}.jsonl")
    waiting = [case for case in chosen if case[0].id not in done]
    for first in range(0, len(waiting), 16):
        add_records(path, measure(waiting[first : first + 16]))
