"""Which small model writes better questions? Usage: python experiments/writers.py QUESTIONS IMAGES > writers.json"""

import json
import sys
import time
from dataclasses import asdict

import dietcoke_nb as dc
from dietcoke_nb.captions import check_pairs, extract_answers, write_questions
from dietcoke_nb.evaluation import estimate
from dietcoke_nb.running._finder import Finder
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.datasets import read_questions

items, finder = read_questions(sys.argv[1]).items[:16], Finder(sys.argv[2])
vqa = dc.load(method="img2llm", explain=False, dtype="float32")
results = vqa.ask_many([dc.Question(dc.load_photo(finder.find(item.image)), item.question) for item in items])
answers = [example for result in results for example in extract_answers(result.captions)[:6]]

figures = {}
for writer, prompt in [(vqa.models.writer, "instruction"), (vqa.models.explainer, "examples")]:
    settings = vqa.settings.change(writer_prompt=prompt)
    write_questions(answers[:1], writer, settings)  # load the weights
    start = time.perf_counter()
    written = write_questions(answers, writer, settings)
    seconds = (time.perf_counter() - start) / len(answers)
    figures[writer.name] = asdict(estimate(check_pairs(written, vqa.models.writer))) | {"seconds": round(seconds, 3)}
print(json.dumps({**machine(), "writers": figures}, indent=1))
