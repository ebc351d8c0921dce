"""What the measuring scripts share: questions in batches, and records that a later run can add to."""

import json
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

import dietcoke_nb as dc
from dietcoke_nb.core import Option
from dietcoke_nb.running._finder import Finder
from dietcoke_nb.running.datasets import read_questions

RESULTS = Path(__file__).parents[1] / "results"


def batches(path: str, images: str, done: Container[str] = (), size: int = 16) -> Iterator[list[dc.Question]]:
    """The questions of a file that are not yet `done`, in its order."""
    items, finder = [item for item in read_questions(path).items if item.id not in done], Finder(images)
    for start in tqdm(range(0, len(items), size), unit="batch"):
        yield [
            dc.Question(dc.load_photo(finder.find(i.image)), i.question, id=i.id) for i in items[start : start + size]
        ]


def brief(option: Option, *omitted: str) -> dict[str, Any]:
    """An option as it is recorded: rounded, and without the probability, which depends on the weights."""
    values = {key: round(value, 3) if isinstance(value, float) else value for key, value in asdict(option).items()}
    values["read"] = {strategy: round(logp, 3) for strategy, logp in option.read.items()}
    return {key: value for key, value in values.items() if key not in ("probability", *omitted)}


def read_records(path: Path) -> dict[str, Any]:
    """The lines of a file of records, by question id."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {record["question_id"]: record for record in map(json.loads, lines)}


def add_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """Append one batch's records in a single write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


def print_figures(figures: dict[str, Any]) -> None:
    """As JSON, to three decimals."""
    print(json.dumps(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3)), indent=1))
