import csv
import json

import pytest

from dietcoke_nb.evaluation import Gold, soft_accuracy, vqa_accuracy

TABLE = {  # captions, short, long, final, best of three, vote
    "aokvqa-all": [44.34, 45.94, 46.06, 47.45, 57.09, 47.31],
    "aokvqa": [46.57, 48.22, 48.34, 49.83, 59.72, 49.61],
    "vqa": [43.14, 44.63, 44.74, 46.03, 55.65, 45.95],
}


def test_the_official_evaluators_vectors(data):
    cases = [json.loads(line) for line in (data / "scoring/vectors.jsonl").read_bytes().splitlines()]
    assert len(cases) == 137
    for case in cases:
        gold = Gold("", tuple(case["answers"]))
        ours = vqa_accuracy(case["prediction"], gold), soft_accuracy(case["prediction"], gold)
        assert ours == pytest.approx((case["vqa"], case["aokvqa"])), case


@pytest.mark.parametrize("metric", TABLE)
def test_the_authors_released_outputs(data, cli, tmp_path, metric):
    names = ["candidate_cap", "candidate_short", "candidate_long", "final_ans"]
    gold = ["--gold", data / "aokvqa/aokvqa_v1p0_val.json", "--metric", metric]
    _, out, _ = cli("score", *(data / f"released/{name}.json" for name in names), *gold, "--json")
    lines = [json.loads(line) for line in out.splitlines()]
    assert [round(line["score"], 2) for line in lines] == TABLE[metric][:4]
    assert lines[3]["versus_first"]["score"] == pytest.approx(lines[3]["score"] - lines[0]["score"])
    assert cli("report", data / "released", *gold, "--out", tmp_path / "r.html")[0] == 0
    with open(tmp_path / "r-scores.csv", encoding="utf-8-sig") as file:
        rows = {row["part"]: float(row["score"]) for row in csv.DictReader(file)}
    assert [rows["best of three"], rows["majority vote"]] == TABLE[metric][4:]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert metric != "aokvqa-all" or all(figure in page for figure in ("14.6–19.1%", ">21.5<", ">22.5<"))
    assert 'src="http' not in page and page.count('src="data:image/png') == 2


def test_gqa_head_tail_and_delta(data, cli, tmp_path):
    files = [data / f"formats/gqa_ood_{part}_first40.json" for part in ("head", "tail")]
    head, tail = (list(json.loads(file.read_text()).items()) for file in files)
    (tmp_path / "p.json").write_text(
        json.dumps([{"questionId": k, "prediction": v["answer"]} for k, v in head + tail[:20]])
    )
    found = json.loads(cli("score", tmp_path / "p.json", "--gold", files[0], "--gold", files[1], "--json")[1])
    assert [found[key] for key in ("metric", "score", "n", "head", "tail", "delta")] == ["gqa", 75, 80, 100, 50, 100]
    assert "20 of the questions have no prediction" in found["notes"][0]


def test_scores_by_type_and_the_stemming_note(data, cli, tmp_path):
    gold = data / "formats/vqav2_annotations_first100.json"
    rows = json.loads(gold.read_text())["annotations"]
    (path := tmp_path / "p.json").write_text(
        json.dumps([{"question_id": r["question_id"], "answer": "yes"} for r in rows])
    )
    by_type = json.loads(cli("score", path, "--gold", gold, "--json")[1])["groups"]["answer type"]
    assert by_type["yes/no"]["score"] > 30 > by_type["number"]["score"]
    path.write_text(json.dumps([{"question_id": 2971475, "answer": "racing"}]))
    assert "were stemmed" in cli("score", path, "--gold", data / "okvqa/dev_annotations.json")[1]
    status, _, err = cli("score", path, "--gold", gold)
    assert status == 2 and "none of its answers" in err
