"""Record the language model's evidence for the DietCoke authors' own candidates. Repeat the command to resume.

Usage: python experiments/released.py DATA
DATA holds aokvqa/ and the authors' outputs in released/. Each candidate's two rationales serve as one context.
The records go to results/records/released.jsonl. They name an option by the strategies that proposed it, and
leave out the questions that have only one.
"""

import sys
from dataclasses import replace
from pathlib import Path

from common import RESULTS, add_records, brief, read_records
from tqdm import trange

import dietcoke_nb as dc
from dietcoke_nb._codec import write_json
from dietcoke_nb._evidence import gather, glance_prompt, pool
from dietcoke_nb.core import _BLANK, Models
from dietcoke_nb.ensemble import shown_rationales
from dietcoke_nb.running._casting import identity_of
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.assistant import _batch
from dietcoke_nb.running.datasets import read_questions
from dietcoke_nb.running.outputs import open_run

data, vqa = Path(sys.argv[1]), dc.load(dtype="float32")
theirs = {result.question_id: result.candidates for result in open_run(data / "released").results()}
done = read_records(path := RESULTS / "records" / "released.jsonl")
write_json(path.with_suffix(".json"), {**machine(), "models": {"answerer": identity_of(vqa.models.answerer)}})

cases = []
for item in read_questions(data / "aokvqa/aokvqa_v1p0_val.json").items:
    question = dc.Question(_BLANK, item.question, id=item.id)
    candidates = [
        replace(c, prompt=glance_prompt(shown_rationales(c, question, vqa.settings), question)) for c in theirs[item.id]
    ]
    if item.id not in done and len(pool(question, candidates, ())) > 1:
        cases.append((question, candidates))

for start in trange(0, len(cases), 16, unit="batch"):
    with _batch(vqa):
        pools = gather(batch := cases[start : start + 16], Models(answerer=vqa.models.answerer))
    records = [
        {"question_id": question.id, "options": [brief(option, "answer", "seen") for option in options]}
        for (question, _), options in zip(batch, pools, strict=True)
    ]
    add_records(path, records)
