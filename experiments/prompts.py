"""Which instruction suits `direct` best? Usage: python experiments/prompts.py QUESTIONS IMAGES > prompts.json"""

import json
import sys
from copy import copy
from dataclasses import asdict

from common import batches

import dietcoke_nb as dc
from dietcoke_nb.evaluation import evaluate
from dietcoke_nb.running.datasets import read_gold

INSTRUCTIONS = [
    "Give a very brief answer.",
    "Answer the question using a single word or phrase.",
    "Answer in one word.",
    "Short answer required.",
]

first = dc.load(method="direct").models.vlm
first._prompter, first._decoder  # load now, so that the copies share the weights and the encoded photos
askers = {}
for instruction in INSTRUCTIONS:
    vlm = copy(first)
    vlm._instruction = instruction
    askers[instruction] = dc.load(method="direct", vlm=vlm)

answers: dict[str, dict[str, str]] = {instruction: {} for instruction in INSTRUCTIONS}
for questions in batches(sys.argv[1], sys.argv[2]):
    for instruction, vqa in askers.items():
        answers[instruction] |= {result.question_id: result.answer for result in vqa.ask_many(questions)}
golds = read_gold(sys.argv[1]).golds
scores = {text: asdict(evaluate(said, golds, "aokvqa-all").overall) for text, said in answers.items()}
print(json.dumps({"model": first.name, "metric": "aokvqa-all", "instructions": scores}, indent=1))
