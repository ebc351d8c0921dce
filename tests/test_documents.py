"""Citing the user's documents, with a stand-in that really reads."""

import json
import re
from dataclasses import replace

import pytest
from fakes import Fake, fake_default, noise, write_quiz
from PIL import Image
from skimage import data

import dietcoke_nb as dc
from dietcoke_nb.data._index import Documents
from dietcoke_nb.documents import with_documents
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

    def score_replies(self, asked):
        return [-9.0 * (reply == " No") for *_, reply in asked]

    def score(self, pairs):
        return [-0.1 if re.search(r"\d", text) else -6.0 for _, text in pairs]


def reading(*paths, method="standard", model=None, **changes):
    vqa = fake_default(model or Reader(), method, **changes)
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


class Spotter(Reader):
    """Agrees with a description as far as it is told of its colour."""

    def __init__(self, **fits):
        super().__init__()
        self.by_colour = fits

    def score_replies(self, asked):
        def logp(prompt, reply):
            fit = (
                sum(value for colour, value in self.by_colour.items() if colour in prompt)
                if "describe" in prompt
                else 9
            )
            return {" Yes": min(0.0, fit), " No": min(0.0, -fit)}.get(reply, 0.0)

        return [logp(prompt, reply) for _, prompt, reply in asked]


FLEET = """# Fleet

## Coach
A blue bus with a chrome grille.

### History
It joined in 1967.

## Shuttle
A green bus with a low floor.
It joined in 1999.
"""


@pytest.mark.parametrize(
    ("blue", "green", "answer", "places", "doubt"),
    [
        (8, -3, "1967", ["line 7"], ""),
        (-3, 8, "1999", ["line 11"], ""),
        (7, 7.5, "1999", ["line 11", "line 7"], "the photo does not tell these entries apart"),
        (-3, 2, "1999", ["line 11"], "the passage may be about something else"),
        (-3, -2, "", [], ""),
    ],
)
def test_the_entry_is_checked_against_the_photo(blue, green, answer, places, doubt, tmp_path):
    (tmp_path / "fleet.md").write_text(FLEET)
    vqa, guess = reading(tmp_path, model=Spotter(blue=blue, green=green)), dc.Result(answer="")
    result = with_documents(dc.Question(dc.load_photo(noise(0)), YEAR), guess, vqa.models, vqa.settings)
    assert (result.answer, [source.place for source in result.sources], result.doubt) == (answer, places, doubt)
    assert (result.confidence or 0) > 0.8 if answer and not doubt else (result.confidence or 0) < 0.6


def test_entries_that_say_nothing_of_their_looks_cannot_be_told_apart(tmp_path):
    (tmp_path / "a.csv").write_text("kind,joined\nbus,1967\nbus,1999\n")
    result = reading(tmp_path).ask(noise(0), YEAR)
    assert result.unsure and len(result.sources) == 2 and result.confidence <= 0.5


@pytest.mark.parametrize(("fit", "sure", "cited"), [(-7, False, False), (0, True, False), (0, False, True)])
def test_a_handbook_does_not_overrule_what_the_photo_shows(fit, sure, cited, tmp_path):
    (tmp_path / "a.txt").write_text("The bus is purple and stops outside the gate.")
    model, guess = Spotter(purple=fit), dc.Result(answer="blue", confidence=0.7 if sure else 0.1, unsure=not sure)
    model.score = lambda pairs: [-9.0 if "unknown" in text else -0.1 for _, text in pairs]
    vqa = reading(tmp_path, model=model)
    result = with_documents(
        dc.Question(dc.load_photo(noise(0)), "What colour is the bus?"), guess, vqa.models, vqa.settings
    )
    assert (result.unsure and result.answer == "purple") if cited else result == guess


def test_an_entrys_picture_finds_it_from_another_photograph(tmp_path, monkeypatch):
    left, right, _ = data.stereo_motorcycle()
    for name, pixels in [("a.png", data.rocket()), ("b.png", left)]:
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "c.png").write_text("no image")
    (tmp_path / "a.csv").write_text("photo,joined\na.png,1950\nb.png,1967\nc.png,1999\n")
    with pytest.warns(UserWarning, match="skipped the picture"):
        result = reading(tmp_path / "a.csv").ask(right[40:, 80:], YEAR)
    assert (result.answer, result.unsure) == ("1967", False)

    monkeypatch.setattr("dietcoke_nb.data._index._matcher", None)
    (tmp_path / "b.txt").write_text(BUS)
    assert reading(tmp_path / "b.txt").ask(noise(0), YEAR).answer == "1969"


def test_unknown_is_never_sure(tmp_path):
    (tmp_path / "a.txt").write_text("When the bus joined is unknown.")
    model = Reader()
    model.generate = lambda asked: [Reply(" unknown\n")] * len(asked)
    model.score_answers = lambda pairs: [0.0 if answer in ("Bus", "unknown") else -50.0 for _, answer in pairs]
    model.suggest = lambda questions: [["Bus."] * ("is this" in q.text) for q in questions]
    result = reading(tmp_path, model=model).ask(noise(0), YEAR)
    assert (result.answer, result.unsure, result.sources) == ("unknown", True, ())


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
