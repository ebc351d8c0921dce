"""Record each question's candidates and likelihoods, so that selectors can be compared without a model.

Usage: python experiments/record.py METHOD QUESTIONS IMAGES NAME [LIMIT]
METHOD is combined or glance. The records go to results/records/NAME-METHOD.jsonl; repeat the command to go on.
A record of combined also holds the answer of dietcoke, whose candidates it shares. A record of glance also holds
the answers of direct under other instructions.
"""

import sys
from copy import copy
from typing import Any

from common import RESULTS, add_records, batches, brief, read_records

import dietcoke_nb as dc
from dietcoke_nb._codec import write_json
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.assistant import _recall
from dietcoke_nb.running.datasets import read_questions
from dietcoke_nb.running.runs import _identities

BATCH, PART = 12, 120  # memory starts empty in each part, so that resuming observes only that part's photos again
INSTRUCTIONS = ["Answer the question using a single word or phrase.", "Answer in one word.", "Short answer required."]


def instructed(vlm: Any, instruction: str) -> dc.VQA:
    """Direct with another instruction, on the same weights and the same encoded photos."""
    vlm._prompter, vlm._decoder
    other = copy(vlm)
    other._instruction, other.identity = instruction, vlm.identity | {"instruction": instruction}
    return dc.load(method="direct", vlm=other)


method, questions, images, name = sys.argv[1:5]
limit = int(sys.argv[5]) if sys.argv[5:] else sys.maxsize
vqa = dc.load(method=method, explain=False, dtype="float32")  # the selector reads no rationale
done = read_records(path := RESULTS / "records" / f"{name}-{method}.jsonl")
path.parent.mkdir(exist_ok=True)
write_json(path.with_suffix(".json"), {**machine(), "models": _identities(vqa), "settings": vqa.settings.to_dict()})

if method == "combined":
    rivals = {"dietcoke": vqa.change("dietcoke", explain=True)}
else:
    rivals = {f"direct: {text}": instructed(vqa.models.vlm, text) for text in INSTRUCTIONS}

ids = [item.id for item in read_questions(questions).items]
for number, batch in enumerate(batches(questions, images, size=BATCH)):
    if (first := BATCH * number) >= limit:
        break
    if first % PART == 0:
        vqa.memory, unfinished = None, any(key not in done for key in ids[first : first + PART])
    if batch[0].id not in done:
        results, others = vqa.ask_many(batch), {key: rival.ask_many(batch) for key, rival in rivals.items()}
        records = [
            {
                "question_id": result.question_id,
                "answers": {c.strategy: c.answer for c in result.candidates} | {k: others[k][i].answer for k in others},
                "options": [brief(option) for option in result.options],
            }
            for i, result in enumerate(results)
        ]
        add_records(path, records)
    elif method == "combined" and unfinished:
        _recall(vqa, batch)  # memory must hold what an unbroken run's would
