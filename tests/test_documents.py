"""Citing the user's documents, with a stand-in that really reads."""

import json
import re
from dataclasses import replace

import pytest
from fakes import Fake, fake_default, noise, write_quiz
from PIL import Image
from skimage import data
from test_passages import CASES

import dietcoke_nb as dc
from dietcoke_nb.choosing import shipped
from dietcoke_nb.data._index import Documents
from dietcoke_nb.documents import START, entry_weights, with_documents
from dietcoke_nb.doubt import with_doubt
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


def consulted(vqa, text=YEAR, guess=None, photo=None):
    question = dc.Question(dc.load_photo(photo or noise(0)), text)
    result = with_documents(question, guess or dc.Result(answer=""), vqa.models, vqa.settings)
    return with_doubt(question, result, vqa.models, vqa.settings)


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
        (-3, 2, "", [], "no model gave an answer"),
    ],
)
def test_the_entry_is_checked_against_the_photo(blue, green, answer, places, doubt, tmp_path):
    (tmp_path / "fleet.md").write_text(FLEET)
    result = consulted(reading(tmp_path, model=Spotter(blue=blue, green=green)))
    assert (result.answer, [source.place for source in result.sources], result.doubt) == (answer, places, doubt)
    assert (result.confidence or 0) > 0.8 if answer and not doubt else (result.confidence or 0) < 0.6


def test_entries_that_say_nothing_of_their_looks_cannot_be_told_apart(tmp_path):
    (tmp_path / "a.csv").write_text("kind,joined\nbus,1967\nbus,1999\n")
    result = reading(tmp_path).ask(noise(0), YEAR)
    assert result.unsure and len(result.sources) == 2 and result.confidence <= 0.5


@pytest.mark.parametrize(
    ("fit", "before", "answer"), [(-7, 0.1, "blue"), (0, 0.1, "blue"), (3.5, 0.9, "purple"), (9, 0.99, "purple")]
)
def test_a_handbook_counts_as_far_as_it_is_about_this_bus(fit, before, answer, tmp_path):
    (tmp_path / "a.txt").write_text("The bus is purple and stops outside the gate.")
    model, guess = Spotter(purple=fit), dc.Result(answer="blue", confidence=before)
    model.score = lambda pairs: [-9.0 if "unknown" in text else -0.1 for _, text in pairs]
    result = consulted(reading(tmp_path, model=model), "What colour is the bus?", guess)
    assert (result.answer, bool(result.sources)) == (answer, answer == "purple")
    assert result.confidence > 0.5 if result.sources else 0.8 * before < result.confidence < before


def test_a_remark_does_not_hide_the_description_beside_it(tmp_path):
    (tmp_path / "a.txt").write_text("Staff may take the bus from the station. The bus is purple.")

    def score(prompt, reply):
        is_a_remark = "Staff" in prompt.rpartition("Sentence:")[2]
        return -9.0 if reply in (" unknown", " visual" if is_a_remark else " background") else -0.1

    model, guess = Spotter(purple=-7), dc.Result(answer="blue", confidence=0.9)
    model.score = lambda pairs: [score(*pair) for pair in pairs]
    result = consulted(reading(tmp_path, model=model), "What colour is the bus?", guess)
    assert (result.answer, result.sources) == ("blue", ())


def test_plain_paragraphs_under_one_heading_are_entries():
    result = consulted(reading(CASES / "plain-entries.md"))
    assert (result.answer, result.unsure, len(result.sources)) == ("1969", False, 1)


@pytest.mark.parametrize(
    ("text", "is_sure"),
    [
        ("The train came to us in 1982, from a quarry in Wales.", False),
        ("The train came to us from a quarry in Wales.\n\nIt joined the rest of our fleet in 1982.", False),
        ("It came to us in 1982, from a quarry in Wales.", True),
        ("## History\n\nThe trust bought it in 1982, from a quarry in Wales.", True),
    ],
)
def test_a_paragraph_that_may_be_about_another_thing_is_never_sure(text, is_sure, tmp_path):
    (tmp_path / "a.md").write_text(f"# Vehicles\n\nThe bus came to us from a garage in Hull.\n\n{text}")
    result = consulted(reading(tmp_path))
    assert (result.answer, result.unsure) == ("1982", not is_sure)


@pytest.mark.parametrize(
    ("layout", "heading", "is_sure"),
    [
        ("Lot0 0.png Lot1 1.png Lot2 2.png", "## {}\n\n", True),
        ("Lot0 0.png Lot1 1.png Lot2 Lot3 3.png", "## {}\n\n", False),
        ("0.png Lot0 1.png Lot1 2.png Lot2", "## {}\n\n", False),  # or a banner, and no picture of the last
        ("0.png Lot0 1.png Lot1 2.png Lot2", "", False),
    ],
)
def test_a_picture_whose_entry_was_guessed_is_never_sure(layout, is_sure, heading, tmp_path, monkeypatch):
    monkeypatch.setattr(Documents, "likeness", lambda self, photo: {})
    parts = [
        f"![]({part})" if "png" in part else heading.format(part) + f"It joined our fleet in the year 196{part[-1]}."
        for part in layout.split()
    ]
    (tmp_path / "a.md").write_text("\n\n".join(["# Fleet", *parts]))
    noise(1).save(tmp_path / "1.png")
    result = consulted(reading(tmp_path / "a.md"), photo=tmp_path / "1.png")
    assert (result.answer, result.unsure) == ("1961", not is_sure)


def test_an_entry_without_the_answer_does_not_borrow_its_neighbours(tmp_path):
    (tmp_path / "a.md").write_text(FLEET.replace("It joined in 1967.", "It is on loan."))
    assert not consulted(reading(tmp_path, model=Spotter(blue=9, green=5))).sources


def test_a_passage_without_the_answer_takes_nothing_from_one_that_has_it(tmp_path):
    (tmp_path / "a.md").write_text(FLEET)
    (tmp_path / "b.txt").write_text("Staff may take the bus.")
    result = consulted(reading(tmp_path, model=Spotter(blue=6, green=-3)))
    assert (result.answer, result.unsure) == ("1967", False)


def test_a_logo_is_no_entrys_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(Documents, "likeness", lambda self, photo: {str(tmp_path / "logo.png"): 0.1})
    noise(1).save(tmp_path / "logo.png")
    (tmp_path / "a.md").write_text(f"# Fleet\n![](logo.png)\n\nWelcome.\n\n## Bus\n{BUS}\n\n## Train\n{TRAIN}")
    result = consulted(reading(tmp_path / "a.md"))
    assert (result.answer, result.unsure) == ("1969", False)


def test_a_citation_does_not_erase_a_failed_premise(tmp_path):
    (tmp_path / "a.txt").write_text("The train joined the fleet in 1997.")
    model = Reader()
    model.score_replies = lambda asked: [-9.0 * (reply == " Yes") for *_, reply in asked]
    result = reading(tmp_path, model=model).ask(noise(0), "In which year did this train join?")
    assert (result.answer, result.unsure, result.doubt) == ("1997", True, "no train is visible")


def test_fitted_weights_are_only_for_their_own_vision_model():
    standard = fake_default()
    assert entry_weights(standard.models, standard.settings) == START
    standard.models.vlm.identity = json.loads(shipped("entries")["made_for"]["vlm"])
    assert entry_weights(standard.models, standard.settings) == shipped("entries")["weights"] != START
    assert entry_weights(standard.models, standard.settings.change(prompts={"describes": "{context}?"})) == START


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


def test_unknown_is_never_cited(tmp_path):
    (tmp_path / "a.txt").write_text("When the bus joined is unknown.")
    model = Reader()
    model.generate = lambda asked: [Reply(" unknown\n")] * len(asked)
    model.score_answers = lambda pairs: [0.0 if answer in ("Bus", "unknown") else -50.0 for _, answer in pairs]
    model.suggest = lambda questions: [["Bus."] * ("is this" in q.text) for q in questions]
    result = reading(tmp_path, model=model).ask(noise(0), YEAR)
    assert result.unsure and not result.sources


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
