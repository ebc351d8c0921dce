"""Score the kept runs, each against the row that its table compares it with. No model runs.

Usage: python experiments/tables.py DATA > results/tables.json
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from common import RESULTS, print_figures

from dietcoke_nb._answers import in_words
from dietcoke_nb.evaluation import difference, estimate, mark
from dietcoke_nb.running.datasets import read_gold

REFERENCES = {  # by the start of a run's name
    "table5-zero-shot": "table5-zero-shot-oeg-false-mka-false",
    "table5-few-shot": "table5-few-shot-oeg-false-mka-false",
    "table6": "table5-zero-shot-oeg-false-mka-true",
    "table7": "table5-zero-shot-oeg-true-mka-true",
    "reversed": "table5-zero-shot-oeg-true-mka-true",
    "": "dietcoke",
}

golds = read_gold(Path(sys.argv[1], "okvqa/dev_annotations.json")).golds
marks = {}
for path in sorted((RESULTS / "runs").glob("*.json")):
    answers = json.loads(path.read_text(encoding="utf-8"))["answers"]
    marks[path.stem] = mark({key: in_words(answer) for key, answer in answers.items()}, golds, "okvqa")
figures = {}
for name, found in marks.items():
    reference = next(run for start, run in REFERENCES.items() if name.startswith(start))
    gain = asdict(difference(found, marks[reference]))
    figures[name] = asdict(estimate(list(found.values()))) | {"against": reference, "gain": gain}
print_figures(figures)
