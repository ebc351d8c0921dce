"""What does int8 cost? Record its answers, and compare them with the float32 ones in results/records.

Usage: python experiments/int8.py DATA METHOD...     record; METHOD is glance, dietcoke or combined. Repeat to go on.
       python experiments/int8.py DATA > results/int8.json
A record of dietcoke also holds the sentence that each precision attributes the same answer to, in the same prompt.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from common import RESULTS, add_records, batches, print_figures, read_records

import dietcoke_nb as dc
from dietcoke_nb._answers import in_words
from dietcoke_nb._codec import decode, write_json
from dietcoke_nb.attribution import attribute
from dietcoke_nb.core import Option
from dietcoke_nb.ensemble import weigh
from dietcoke_nb.evaluation import difference, estimate, mark
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.datasets import read_gold
from dietcoke_nb.running.runs import _identities

DATA, ATTRIBUTED = Path(sys.argv[1]), 96  # how many questions are attributed in both precisions
BATCH, PART = 12, 120  # OAD's memory starts empty in each part, as it did for the float32 records


def path_of(method: str) -> Path:
    return RESULTS / "records" / f"int8-{method}.jsonl"


def same_sentences(results: list[dc.Result], exact: dc.VQA) -> list[dict[str, bool]]:
    """For each result's strategies that had sentences to choose from: whether float32 chooses the same one."""
    found = [(i, c) for i, result in enumerate(results) for c in result.candidates if c.attribution == "gradcam"]
    same: list[dict[str, bool]] = [{} for _ in results]
    for (i, ours), theirs in zip(found, attribute([c for _, c in found], exact.models, exact.settings), strict=True):
        same[i][ours.strategy] = ours.mechanistic_rationale == theirs.mechanistic_rationale
    exact.models.answerer.end_batch()
    return same


def record(method: str) -> None:
    vqa = dc.load(method=method, dtype="int8", explain=method == "dietcoke")  # only fusion reads rationales
    exact, done = dc.load(method=method, dtype="float32"), read_records(path_of(method))
    write_json(path_of(method).with_suffix(".json"), {**machine(), "models": _identities(vqa)})
    for number, batch in enumerate(batches(str(DATA / "aokvqa/dev.json"), str(DATA / "coco"), size=BATCH)):
        if BATCH * number % PART == 0:
            vqa.memory = None
        results = vqa.ask_many(batch)  # finished batches come from the cache, and fill the memory again
        if batch[0].id not in done:
            lines = [
                {
                    "question_id": r.question_id,
                    "answers": {c.strategy: c.answer for c in r.candidates} | {method: r.answer},
                }
                for r in results
            ]
            if method == "dietcoke" and BATCH * number < ATTRIBUTED:
                lines = [
                    line | {"same": same} for line, same in zip(lines, same_sentences(results, exact), strict=True)
                ]
            add_records(path_of(method), lines)


def in_float32(method: str) -> dict[str, str]:
    lines = read_records(RESULTS / "records" / f"aokvqa-{'glance' if method == 'glance' else 'combined'}.jsonl")
    if method in ("glance", "combined"):
        return {
            key: weigh(decode(list[Option], line["options"]), dc.Settings())[0].answer for key, line in lines.items()
        }
    return {key: in_words(line["answers"][method]) for key, line in lines.items()}


def compare(method: str, source: str) -> dict[str, Any]:
    answers = {key: in_words(line["answers"][method]) for key, line in read_records(path_of(source)).items()}
    golds, exact = (
        [gold for gold in read_gold(DATA / "aokvqa/dev.json").golds if gold.id in answers],
        in_float32(method),
    )
    ours, theirs = mark(answers, golds, "aokvqa-all"), mark(exact, golds, "aokvqa-all")
    return {
        "float32": asdict(estimate(list(theirs.values()))),
        "int8": asdict(estimate(list(ours.values()))),
        "change": asdict(difference(ours, theirs)),
        "same answer": 100 * sum(answers[key] == exact[key] for key in answers) / len(answers),
    }


def summary() -> dict[str, Any]:
    sources = {"direct": "glance", "glance": "glance", "dietcoke": "dietcoke", "combined": "combined"}
    same = [pair for line in read_records(path_of("dietcoke")).values() for pair in line.get("same", {}).items()]
    groups = {name: [s for kind, s in same if name in (kind, "all")] for name in ("captions", "long", "all")}
    return {
        "hardware": json.loads(path_of("dietcoke").with_suffix(".json").read_text())["hardware"],
        "scores": {method: compare(method, source) for method, source in sources.items() if path_of(source).exists()},
        "same sentence": {name: asdict(estimate(list(map(float, group)))) for name, group in groups.items()},
    }


for name in sys.argv[2:]:
    record(name)
if not sys.argv[2:]:
    print_figures(summary())
