"""How the guides read and tabulate the files in `results`. A test holds each stored table to its file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from IPython.display import Markdown


def published(name: str) -> Any:
    "The contents of `results/NAME`, from anywhere in a checkout. A file of JSON Lines gives a list."
    path = next(p for folder in [Path.cwd(), *Path.cwd().parents] if (p := folder / "results" / name).exists())
    text = path.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def span(estimate: Mapping[str, float], sign: str = "") -> str:
    "A score with its interval."
    return "{:{s}.1f} ({:{s}.1f} to {:{s}.1f})".format(*(estimate[k] for k in ("score", "low", "high")), s=sign)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], note: str = "") -> Any:
    "A Markdown table, with a `note` under it."
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]]
    return Markdown("\n".join([*lines, "", note]).strip())
