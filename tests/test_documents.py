"""Citing the user's documents, with a stand-in that really reads."""

import json
import re
from dataclasses import replace

import pytest
from fakes import Fake, fake_default, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.data._index import Documents
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.protocols import Reply

YEAR = "In which year did this vehicle join?"
BUS, TRAIN = "The bus joined the fleet in 1969. It came from Varna.", "The train joined the fleet in 1997. It is green."


class Reader(Fake):
    """Sees a bus, and reads a year from a document if it is asked for one."""

    def suggest(self, questions):
        return [["Bus.", "Tram."] for _ in questions]

    def score_answers(self, pairs):
        return [0.0 if answer.lower() == "bus" else -5.0 for _, answer in pairs]

    def generate(self, requests):
        replies = super().generate(requests)
        for i, request in enumerate(requests):
            if "Document:" in request.prompt:
                last = request.prompt.rpartition("Document:")[2]
                year = re.search(r"\b1\d{3}\b", last)
                replies[i] = Reply(f" {year[0]}\n" if year and "which year" in last else " purple\n")
        return replies

    def score(self, pairs):
        return [-0.1 if re.search(r"\d", text) else -6.0 for _, text in pairs]


def reading(*paths, method="standard", **changes):
    vqa = fake_default(Reader(), method, **changes)
    vqa.models = replace(vqa.models, documents=Documents(paths))
    return vqa


@pytest.mark.parametrize("method", ["standard", "dietcoke", "direct"])
def test_a_passage_outweighs_any_method_and_one_that_does_not_answer_changes_nothing(method, tmp_path):
    (tmp_path / "a.txt").write_text(BUS)
    (tmp_path / "b.txt").write_text(TRAIN)
    vqa = reading(tmp_path / "a.txt", method=method)
    assert vqa.ask(noise(0), YEAR).answer == "1969" == vqa.ask(noise(0), YEAR, ["1800", "1969"]).answer
    without = dc.VQA(replace(vqa.models, documents=None), vqa.settings)
    assert vqa.ask(noise(0), "What colour is the bus?") == without.ask(noise(0), "What colour is the bus?")
    other = reading(tmp_path / "b.txt", method=method).ask(noise(0), YEAR)
    assert other == without.ask(noise(0), YEAR) and json.loads(other.to_json())["sources"] == []


@pytest.mark.parametrize(("others", "guess_odds", "cited"), [(3, 9, True), (12, 9, False), (12, -9, True)])
def test_one_passage_in_a_crowd_overrules_only_a_weak_guess(others, guess_odds, cited, tmp_path, monkeypatch):
    monkeypatch.setattr("dietcoke_nb.doubt.calibration_basis", lambda *_: "")
    lines = [f"The vehicle, a bus, has seat {chr(97 + i) * 3} and a long grey rubber floor." for i in range(others)]
    (tmp_path / "a.txt").write_text("\n\n".join([BUS, *lines]))
    vqa = reading(tmp_path, calibration=(guess_odds, 0, 0), calibrated_for="")
    result = vqa.ask(noise(0), YEAR)
    assert bool(result.sources) == cited
    assert cited or result == dc.VQA(replace(vqa.models, documents=None), vqa.settings).ask(noise(0), YEAR)


def test_the_documents_are_part_of_a_runs_identity(tmp_path):
    (path := tmp_path / "a.txt").write_text(BUS)
    quiz, vqa, options = write_quiz(tmp_path, 2), reading(path), {"out": tmp_path / "run", "progress": False}
    run(vqa, quiz, limit=1, **options)
    path.write_text(TRAIN)
    for other in (vqa, dc.VQA(replace(vqa.models, documents=None), vqa.settings)):
        with pytest.raises(dc.InputError, match="the documents that it began with changed"):
            run(other, quiz, **options)
    path.write_text(BUS)
    assert len(run(vqa, quiz, **options).answers) == 2
    with pytest.raises(dc.InputError, match="the questions are among the documents"):
        run(reading(path, quiz), quiz, out=tmp_path / "other")


@pytest.mark.parametrize("written", ["TM-1984.12a", "A 113", "> 5 kg", "Varna", "7", "red, white and blue"])
def test_a_quotation_is_given_as_written(written, tmp_path):
    (tmp_path / "a.csv").write_text(f'name,note\nbus,"{written}"\n')
    vqa = reading(tmp_path / "a.csv")
    vqa.models.answerer.generate = lambda asked: [Reply(f" {written.upper()}\n")] * len(asked)
    vqa.models.answerer.score = lambda pairs: [-9.0 if "unknown" in text else -0.1 for _, text in pairs]
    result = vqa.ask(noise(0), "What is noted of the bus?")
    assert result.sources and result.answer == written


def test_a_documents_text_stays_text(tmp_path):
    (tmp_path / "<b>.txt").write_text("The bus <script>$x$</script> {context} joined in 1969.")
    html = reading(tmp_path).ask(noise(0), YEAR)._repr_html_()
    assert "&lt;script&gt;" in html and "&lt;b&gt;.txt" in html and "<script>" not in html and "$x$" not in html
