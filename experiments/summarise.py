"""Score every selector on the saved records. No model runs.

Usage: python experiments/summarise.py DATA > results/selectors.json
DATA holds aokvqa/, okvqa/ and the DietCoke authors' outputs in released/.
Weights are searched on aokvqa/dev.json alone.
"""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import RESULTS, print_figures, read_records

import dietcoke_nb as dc
from dietcoke_nb._answers import in_words
from dietcoke_nb._codec import decode
from dietcoke_nb._evidence import pool
from dietcoke_nb.core import _BLANK, Option
from dietcoke_nb.ensemble import vote, weigh
from dietcoke_nb.evaluation import Gold, difference, estimate, mark
from dietcoke_nb.running.datasets import read_gold
from dietcoke_nb.running.outputs import Run, open_run
from dietcoke_nb.settings import METHODS

SETS = {"aokvqa": ("aokvqa/dev.json", "aokvqa-all"), "okvqa": ("okvqa/dev_annotations.json", "okvqa")}
GRID = {"text_weight": (0.25, 0.5, 1.0, 2.0), "vote_weight": (0.0, 0.5, 1.0)}
SHIPPED, FOLDS = dc.Settings(), 10


class Records:
    """One file of records, with the gold answers of its questions."""

    def __init__(self, name: str, method: str) -> None:
        self.lines, self.metric = read_records(RESULTS / "records" / f"{name}-{method}.jsonl"), SETS[name][1]
        self.golds = [gold for gold in read_gold(Path(sys.argv[1], SETS[name][0])).golds if gold.id in self.lines]
        self.options = {key: decode(list[Option], line["options"]) for key, line in self.lines.items()}

    def marks(self, answer: Callable[[str], str]) -> dict[str, float]:
        return mark({key: in_words(answer(key)) for key in self.lines}, self.golds, self.metric)

    def best(self, key: str, strategies: Collection[str], settings: dc.Settings = SHIPPED) -> Option:
        """The winner, had only these strategies run."""
        kept = [replace(o, sources=tuple({"suggested", *strategies} & {*o.sources})) for o in self.options[key]]
        kept = [option for option in kept if option.sources]
        kept = [replace(o, read={name: p for name, p in o.read.items() if name in strategies}) for o in kept]
        return weigh(kept, settings)[0]

    def chosen(self, strategies: Collection[str], settings: dc.Settings = SHIPPED) -> dict[str, float]:
        return self.marks(lambda key: self.best(key, strategies, settings).answer)


def cross_validated(records: Records, strategies: Collection[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Each question's mark under the weights that suit the other folds best, and the weights that suit all best."""
    grid = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    tried = [records.chosen(strategies, SHIPPED.change(**weights)) for weights in grid]
    table = np.array([list(marks.values()) for marks in tried])
    fold = np.arange(table.shape[1]) % FOLDS
    picks = [table[:, fold != k].mean(axis=1).argmax() for k in range(FOLDS)]
    return {key: table[picks[fold[i]], i] for i, key in enumerate(tried[0])}, grid[table.mean(axis=1).argmax()]


def reliability(records: Records, strategies: Collection[str]) -> dict[str, Any]:
    """Confidence against the mark, in five groups of equal size, and the squared error at each temperature."""
    marks = records.chosen(strategies)
    right = np.array(list(marks.values()))

    def confidence(settings: dc.Settings) -> Any:
        return np.array([records.best(key, strategies, settings).probability for key in marks])

    said = confidence(SHIPPED)
    groups = [
        {"confidence": 100 * said[g].mean(), **asdict(estimate(right[g]))} for g in np.array_split(said.argsort(), 5)
    ]
    errors = {T: np.mean((confidence(SHIPPED.change(confidence_temperature=T)) - right) ** 2) for T in range(1, 7)}
    return {"groups": groups, "squared error by temperature": errors}


def against(rows: Mapping[str, dict[str, float]], baseline: dict[str, float]) -> dict[str, Any]:
    return {
        name: asdict(estimate(list(marks.values()))) | {"gain": asdict(difference(marks, baseline))}
        for name, marks in rows.items()
    }


def summary(name: str, method: str) -> dict[str, Any]:
    records, strategies = Records(name, method), METHODS[method]["strategies"]
    if not (answers := {key: line["answers"] for key, line in records.lines.items()}):
        return {}
    own = {s: records.marks(lambda key, s=s: answers[key][s]) for s in next(iter(answers.values()))}
    methods = {m: records.chosen(METHODS[m]["strategies"]) for m in dict.fromkeys(["rerank", "glance", method])}
    found: dict[str, Any] = {"metric": records.metric}
    if method == "combined":
        methods["vote"] = records.marks(lambda key: vote([answers[key][s] for s in strategies]))
        without = {s: records.chosen({*strategies} - {s}) for s in strategies}
        found["without"] = against(without, methods["combined"])
        rivals = {"rerank": methods["rerank"], "glance": methods["glance"], "dietcoke": own["dietcoke"]}
        found["gain over"] = {rival: asdict(difference(methods["combined"], marks)) for rival, marks in rivals.items()}
    if name == "aokvqa":
        methods[f"{method}, cross-validated"], found["best weights"] = cross_validated(records, strategies)
        zeroed = {weight: records.chosen(strategies, SHIPPED.change(**{weight: 0})) for weight in GRID}
        found["zeroed"] = against(zeroed, methods[method])
    methods["best option"] = {
        g.id: max(mark({g.id: o.answer}, [g], records.metric)[g.id] for o in records.options[g.id])
        for g in records.golds
    }
    found |= {"own": against(own, own["direct"]), "methods": against(methods, own["direct"])}
    return found | {"reliability": reliability(records, strategies)}


def text_only(run: Run, golds: Sequence[Gold]) -> dict[str, Any]:
    """Our selector without a vision-language model, on the authors' candidates, against their fusion."""
    lines, question = read_records(RESULTS / "records" / "released.jsonl"), dc.Question(_BLANK, "What?")
    theirs = {result.question_id: result.candidates for result in run.results()}
    options = {key: [option for option, _ in pool(question, candidates, ())] for key, candidates in theirs.items()}
    for key in (key for key in options if len(options[key]) > 1):
        found = {tuple(o["sources"]): o for o in lines[key]["options"]}
        options[key] = [replace(o, read=found[o.sources]["read"]) for o in options[key]]
    selectors = {
        "fusion": run.answers,
        "vote": {key: vote([c.answer for c in candidates]) for key, candidates in theirs.items()},
        "evidence": {key: weigh(pooled, SHIPPED)[0].answer if pooled else "" for key, pooled in options.items()},
    }
    spelled = {name: {key: in_words(a) for key, a in answers.items()} for name, answers in selectors.items()}
    development = {gold.id for gold in read_gold(Path(sys.argv[1], SETS["aokvqa"][0])).golds}
    figures = {}
    for name, inside in [("development", True), ("held out", False)]:
        part = [gold for gold in golds if (gold.id in development) == inside]
        marks = {selector: mark(answers, part, "aokvqa-all") for selector, answers in spelled.items()}
        figures[name] = against(marks, marks["fusion"])
    return figures


def skipping_agreed(run: Run, golds: Sequence[Gold]) -> dict[str, Any]:
    """What the authors would have scored, had they not fused candidates that agree."""
    said = {result.question_id: {c.answer for c in result.candidates} for result in run.results()}
    agreed = {key: min(answers) for key, answers in said.items() if len(answers) == 1}
    gain = difference(mark({**run.answers, **agreed}, golds, "aokvqa-all"), mark(run.answers, golds, "aokvqa-all"))
    return {"agreed": len(agreed), "gain": asdict(gain)}


figures = {f"{name}-{method}": summary(name, method) for name in SETS for method in ("glance", "combined")}
figures = {"weights": {key: getattr(SHIPPED, key) for key in [*GRID, "confidence_temperature"]}} | figures
released = open_run(Path(sys.argv[1], "released")), read_gold(Path(sys.argv[1], "aokvqa/aokvqa_v1p0_val.json")).golds
figures |= {"text only": text_only(*released), "skip_agreed": skipping_agreed(*released)}
print_figures({key: value for key, value in figures.items() if value})
