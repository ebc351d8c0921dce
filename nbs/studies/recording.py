"""What the studies share: the question sets, and how records and figures are kept."""

import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dietcoke_nb.app._tables import AS_PUBLISHED as AS_PUBLISHED
from dietcoke_nb.app.presets import PRESETS
from dietcoke_nb.bench._meter import machine
from dietcoke_nb.choosing import shipped
from dietcoke_nb.data.datasets import read_questions
from dietcoke_nb.data.gold import read_gold
from dietcoke_nb.data.photos import Finder, load_photo
from dietcoke_nb.evaluation import METRICS, difference, estimate, mark
from dietcoke_nb.runs._pipeline import VQA, identities
from dietcoke_nb.support._codec import write_json
from dietcoke_nb.support.settings import Settings
from dietcoke_nb.support.values import InputError, Option, Question

SETS = {  # the questions, their gold, and the metric
    "aokvqa": ("aokvqa/dev.json", "aokvqa/dev.json", "aokvqa-all"),
    "aokvqa-val": ("aokvqa/aokvqa_v1p0_val.json", "aokvqa/aokvqa_v1p0_val.json", "aokvqa-all"),
    "aokvqa-mc": ("aokvqa/dev.json", "aokvqa/dev.json", "aokvqa-mc"),
    "everyday": ("everyday/questions.json", "everyday/questions.json", "contains"),
    "presence": ("everyday/presence.jsonl", "everyday/presence.jsonl", "match"),
    "vizwiz": ("vizwiz/questions.json", "vizwiz/questions.json", "vizwiz"),
    "gqa": ("gqa/ood_testdev_all.json", "gqa/ood_testdev_all.json", "gqa"),
    "gqa-rest": ("gqa/ood_testdev_all.json", "gqa/ood_testdev_all.json", "gqa"),
}
SMALL = Settings(**PRESETS["small"].settings)


def data(name: str) -> Path:
    "A file in the folder that `DIETCOKE_DATA` names."
    if "DIETCOKE_DATA" not in os.environ:
        raise InputError("set DIETCOKE_DATA to the folder of benchmark samples")
    return Path(os.environ["DIETCOKE_DATA"], name)


def results(name: str) -> Path:
    "A file in `results`, from anywhere in a checkout."
    return (
        next(folder for folder in [Path.cwd(), *Path.cwd().parents] if (folder / "results").is_dir()) / "results" / name
    )


def finder_of(name: str) -> Finder:
    "Finds the photos of a set."
    folder = SETS[name][0].partition("/")[0]
    return Finder(data("coco" if folder == "aokvqa" else folder))


def batches(name: str, done: Container[str] = (), size: int = 16) -> Iterator[list[Question]]:
    "The questions of a set that are not yet `done`, in its order."
    items, finder = [i for i in read_questions(data(SETS[name][0])).items if i.id not in done], finder_of(name)
    for start in range(0, len(items), size):
        yield [Question(load_photo(finder.find(i.image)), i.question, id=i.id) for i in items[start : start + size]]


def read_kept(name: str) -> dict[str, Any]:
    "The lines of a file of records, by question id."
    lines = results(name).read_text(encoding="utf-8").splitlines() if results(name).exists() else []
    return {record["question_id"]: record for record in map(json.loads, lines)}


def keep(name: str, records: Iterable[dict[str, Any]], vqa: VQA | None = None) -> None:
    "Append one batch's records in a single write, and note beside them what `vqa` is."
    with results(name).open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    if vqa:
        made = {**machine(), "models": identities(vqa), "settings": vqa.settings.to_dict()}
        write_json(results(name).with_suffix(".json"), made)


def publish(name: str, figures: dict[str, Any]) -> None:
    "Write `figures` as JSON, to three decimals."
    write_json(results(name), json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3)))


def ship(name: str, fitted: Any) -> None:
    "Write something that was fitted into the library, where `shipped` finds it."
    write_json(results(f"../dietcoke_nb/fitted/{name}.json"), fitted)
    shipped.cache_clear()


def brief(option: Option, *omitted: str) -> dict[str, Any]:
    "An option as it is recorded: rounded, and without the probability, which depends on the weights."
    values = asdict(option) | {
        "seen": option.seen and round(option.seen, 3),
        "read": {k: round(p, 3) for k, p in option.read.items()},
    }
    values["prior"] = option.prior and round(option.prior, 3)
    return {
        key: value
        for key, value in values.items()
        if key not in ("probability", "heeded", "signals", *omitted) and value is not None
    }


def marks_of(answers: Mapping[str, str], name: str) -> dict[str, float]:
    "The marks of `answers` to a set's questions, in its own spelling."
    golds = [gold for gold in read_gold(data(SETS[name][1])).golds if gold.id in answers]
    metric = METRICS[SETS[name][2]]
    return mark({key: metric.spell(answer) for key, answer in answers.items()}, golds, metric)


def against(rows: Mapping[str, dict[str, float]], baseline: dict[str, float]) -> dict[str, Any]:
    "Each row's score, and its paired gain over `baseline`."
    return {
        name: asdict(estimate(list(marks.values()))) | {"gain": asdict(difference(marks, baseline))}
        for name, marks in rows.items()
    }
