"""A reader's work follows the size of its input. It is counted, and not timed."""

import json
import sys

import pandas as pd
import pytest

from dietcoke_nb.data._readers import passages_of
from dietcoke_nb.data._tables import by_name
from dietcoke_nb.data.datasets import read_questions
from dietcoke_nb.data.gold import read_gold

COLUMNS = {  # the name and the cell of each further column
    "empty": lambda n: ("", ""),
    "unnamed": lambda n: ("", str(n)),
    "repeated": lambda n: ("note", f"word{n}"),
    "named": lambda n: (f"note{n}", f"word{n}"),
}


def lines_run(function, path):
    count, before = 0, sys.gettrace()

    def trace(frame, event, _):
        nonlocal count
        count += 1
        return trace if "dietcoke_nb" in frame.f_code.co_filename else None

    sys.settrace(trace)
    try:
        function(path)
    finally:
        sys.settrace(before)
    return count


def write(path, column, width, length=3):
    names, cells = zip(*map(column, range(width)), strict=True)
    rows = [["image", "question", "answer", *names], *[["a.png", "Why?", "tea", *cells]] * length]
    texts = {
        ".csv": [",".join(row) for row in rows],
        ".txt": ["\t".join(row) for row in rows],
        ".md": ["|" + "|".join(row) + "|" for row in [rows[0], "-" * len(rows[0]), *rows[1:]]],
        ".html": ["<table>", *("<tr><td>" + "<td>".join(row) for row in rows), "</table>"],
        ".jsonl": [json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]],
    }
    if path.suffix == ".xlsx":
        pd.DataFrame(rows).to_excel(path, header=False, index=False)
    else:
        path.write_text("\n".join(texts[path.suffix]))
    return path


def as_document(path):
    return list(passages_of(path, None, None))


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(
    ("kind", "read"),
    [(kind, read) for kind in ("csv", "xlsx", "jsonl") for read in (read_questions, read_gold)]
    + [(kind, as_document) for kind in ("csv", "xlsx", "jsonl", "txt", "md", "html")],
)
def test_ten_times_the_width_or_the_length_is_ten_times_the_work(kind, read, column, tmp_path):
    path = tmp_path / f"a.{kind}"
    read(write(path, COLUMNS[column], 20))  # imports
    usual, wide, long = (lines_run(read, write(path, COLUMNS[column], *size)) for size in [(20, 3), (200, 3), (20, 30)])
    assert wide < 13 * usual and long < 13 * usual


def test_thousands_of_empty_columns_change_nothing(tmp_path):
    plain, wide = (write(tmp_path / f"{width}.csv", COLUMNS["empty"], width, 11) for width in (1, 8000))
    assert read_questions(wide).items == read_questions(plain).items
    assert [p.sentences for p in as_document(wide)] == [p.sentences for p in as_document(plain)]


def test_the_repeats_of_a_name_stay_short_and_lose_no_cell():
    row = by_name(["a ", *["a"] * 8000], list(map(str, range(8001))))
    assert len(row) == 8001 and {name.strip() for name in row} == {"a"} and max(map(len, row)) < 20
