"""What the field publishes: Parquet, base64, letters, frames and code pages. And gold that must not mislead."""

import base64
import io
import json
import tracemalloc
from pathlib import Path

import datasets
import pandas as pd
import pytest
from fakes import fake_vqa, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.data.datasets import read_questions
from dietcoke_nb.data.gold import read_gold
from dietcoke_nb.runs.runs import run
from dietcoke_nb.runs.scoring import score
from dietcoke_nb.views.report import report

FILES = Path(__file__).with_name("cases") / "files"


def png(n, size=16):
    noise(n, size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def written(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize(
    ("gold", "predictions", "metric", "expected"),
    [
        ("array-cells.csv", "array-cells", None, (100, 1)),
        ("array-cells.csv", "array-cells", "aokvqa-all", (50, 2)),
        ("letter-columns.tsv", "baseball", None, (100, 1)),
        ("formatted-cells.xlsx", "formatted-cells", None, (100, 6)),
    ],
)
def test_the_cases_score_right(gold, predictions, metric, expected):
    found = score(FILES / f"{predictions}.predictions.csv", FILES / gold, metric)
    assert (found.overall.score, found.overall.n) == expected
    assert any("no gold answer" in note for note in found.notes) == gold.endswith("xlsx")


def test_letter_columns_and_the_text_key(tmp_path):
    [item] = read_questions(FILES / "letter-columns.tsv", multiple_choice=True).items
    assert (item.id, item.choices) == ("7", ("golf", "baseball", "rugby", "polo"))
    lines = (FILES / "text-key.jsonl").read_text().splitlines()
    assert [len(read_questions(written(tmp_path, "q.jsonl", "\n".join(lines[:n]))).items) for n in (1, 2)] == [1, 2]
    assert read_gold(written(tmp_path, "g.csv", "id,answer,answer2\n1,cab,taxi\n")).golds[0].answers == ("cab", "taxi")
    assert score(written(tmp_path, "p.csv", "id,prediction\n7,B\n"), FILES / "letter-columns.tsv").overall.score == 100


def test_a_position_is_ambiguous_unless_the_file_or_a_flag_settles_it(cli, tmp_path):
    command = ["score", FILES / "baseball.predictions.csv", "--json", "--gold"]
    status, _, err = cli(*command, FILES / "index-gold.jsonl")
    assert status == 2 and "from 0 or from 1" in err
    scores = [
        json.loads(cli(*command, FILES / "index-gold.jsonl", "--index-base", base)[1])["score"] for base in (0, 1)
    ]
    assert scores == [100, 0]
    for other, right in [(0, "b"), (3, "a")]:
        gold = written(tmp_path, "g.csv", f"id,choices,answer\n1,a|b|c,1\n2,a|b|c,{other}\n")
        assert read_gold(gold).golds[0].answers == (right,)
    assert read_gold(written(tmp_path, "g.csv", "id,choices,answer\n1,3|1|2,1\n")).golds[0].choice == "1"


def test_letters_in_the_gold_file_take_their_choices_from_the_run(tmp_path):
    noise(0).save(tmp_path / "a.png")
    quiz = written(tmp_path, "q.csv", "id,image,question,A,B\n1,a.png,What?,tea,milk\n")
    done = run(fake_vqa("direct"), quiz, out=tmp_path / "run", multiple_choice=True, progress=False)
    letter = "A" if done.answers["1"] == "tea" else "B"
    assert score(done, written(tmp_path, "g.csv", f"id,answer\n1,{letter}\n")).overall.score == 100


@pytest.mark.parametrize("form", ["parquet", "Dataset", "DataFrame", "tsv"])
def test_embedded_photos_give_what_files_give(tmp_path, form):
    quiz = write_quiz(tmp_path, 3)
    frame = pd.read_csv(quiz).assign(image=[{"bytes": png(n), "path": None} for n in range(3)])
    table = datasets.Dataset.from_pandas(frame).cast_column("image", datasets.Image())
    if form == "parquet":
        table.to_parquet(table := tmp_path / "q.parquet")
    elif form == "DataFrame":
        table = frame.assign(image=[noise(n) for n in range(3)])
    elif form == "tsv":
        frame["image"] = [base64.b64encode(png(n)).decode() for n in range(3)]
        frame.rename(columns={"id": "index"}).to_csv(table := tmp_path / "q.tsv", sep="\t", index=False)
    ours, plain = (run(fake_vqa(), t, out=tmp_path / name, progress=False) for name, t in [("a", table), ("b", quiz)])
    assert [r.captions for r in ours.results()] == [r.captions for r in plain.results()]
    assert score(ours, table).marks == score(plain, quiz).marks
    report([ours], table, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("data:image/jpeg") == 3


def peak_of(read):
    tracemalloc.start()
    found, peak = read(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found, peak


def test_files_are_streamed_and_reserve_nothing(tmp_path):
    cell = base64.b64encode(png(0, 256)).decode()  # longer than the csv module's own limit
    big = written(tmp_path, "q.tsv", "index\timage\tquestion\n" + "".join(f"{n}\t{cell}\tWhy?\n" for n in range(150)))
    small = written(tmp_path, "g.csv", "id,answer\n1,cat\n")
    read_gold(small)  # imports
    found, peak = peak_of(lambda: read_questions(big))
    assert len(found.items) == 150 and peak < big.stat().st_size / 4
    assert peak_of(lambda: read_gold(small))[1] < 2e6


def test_a_code_page_is_named_and_never_garbled_in_silence(cli, tmp_path):
    noise(0).save(tmp_path / "1.png")
    command = ["run", FILES / "cyrillic-1251.csv", "--images", tmp_path, "--dry-run"]
    _, out, err = cli(*command, "--encoding", "cp1251")
    assert json.loads(out)["question"] == "Что это?" and "read as cp1251" in err
    assert "--encoding" in cli(*command)[2] and "no encoding 'nonsense'" in cli(*command, "--encoding", "nonsense")[2]


@pytest.mark.parametrize(
    ("text", "saved", "named"),
    [
        ("これは何ですか？", "cp932", None),
        ("à la café", "cp1252", None),
        ("crêpe", "mac-roman", "mac-roman"),
        ("猫", "utf-8", "cp1251"),
    ],
)
def test_encodings_of_tables_and_config_files(tmp_path, recwarn, text, saved, named):
    filler = "".join(f"{n},cat\n" for n in range(20_000))  # the first letter beyond ASCII comes late
    (tmp_path / "g.csv").write_bytes(f"id,answer\n{filler}last,{text}\n".encode(saved))
    assert read_gold(tmp_path / "g.csv", encoding=named).golds[-1].answers == (text,)
    assert any("not Unicode" in str(warning.message) for warning in recwarn) == (saved != "utf-8")
    (tmp_path / "c.toml").write_bytes(f'[prompts]\ndetails = "{text}"\n'.encode(saved))
    assert dc.load(config=tmp_path / "c.toml", encoding=named).settings.prompts == {"details": text}


def test_gold_is_not_scored_against_itself(tmp_path):
    done = run(fake_vqa("direct"), quiz := write_quiz(tmp_path, 2), out=tmp_path / "run", progress=False)
    for one, other in [(quiz, quiz), (frame := pd.read_csv(quiz), frame), (done, done.path / "results.jsonl")]:
        with pytest.raises(dc.InputError, match="the gold answers themselves"):
            score(one, other)
    both = written(tmp_path, "both.csv", "id,answer,prediction\n1,cat,cat\n2,dog,cat\n")
    assert score(both, both).overall.score == 50


@pytest.mark.parametrize("same_question", [False, True])
def test_a_file_without_ids_may_be_sorted_after_the_run(tmp_path, same_question):
    frame = pd.read_csv(write_quiz(tmp_path, 9)).drop(columns="id")
    frame = frame.assign(question="What?") if same_question else frame
    done = run(fake_vqa("img2llm"), frame, images=tmp_path, out=tmp_path / "run", progress=False)
    frame["answer"] = list(done.answers.values())
    found = score(done, frame.sort_values("answer"))
    assert (found.overall.score, found.overall.n) == (100, 9) and "have moved" in found.notes[0]
    assert "by their order" in score(done, frame[["answer"]]).notes[0]
