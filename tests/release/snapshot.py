"""Store one of each thing that a release stores, for later releases to open.

Usage, with that release importable:  PYTHONPATH=RELEASE:tests python tests/release/snapshot.py tests/release/COMMIT
"""

import os
import sys
from pathlib import Path

from fakes import Fake, noise, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app.cli import main
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.values import Candidate

QUESTION = "What is near it?"
ROLES = ["captioner", "writer", "answerer", "explainer", "vlm", "detector", "probe"]


class Mine:
    name, roles, needs_captions = "mine", ("vlm",), False

    def answer(self, scene, models, settings):
        return Candidate(self.name, dc.call(models.vlm, "answer", scene.question))


RUNS = {
    "standard": {},
    "documents": {"documents": "notes.md"},
    "dietcoke": {"method": "dietcoke"},
    "oad": {"method": "oad"},
    "combined": {"preset": "small"},
    "own": {"strategies": [Mine(), "glance"]},
}


def loaded(model=None, cache=False, **options):
    return dc.load(**dict.fromkeys(ROLES, model or Fake()), check_pairs=False, cache=cache, **options)


def interrupt(folder, lines):
    """Leave a run as a crash would, and keep its finished results beside it."""
    whole = Path(folder, "results.jsonl").read_text()
    Path(f"{folder}.jsonl").write_text(whole)
    Path(folder, "results.jsonl").write_text("".join(whole.splitlines(keepends=True)[:lines]))


def store():
    """Fill the working folder."""
    write_quiz(".", 40, photos=4, name="labelled.csv")
    write_quiz(".", 4)
    Path("notes.md").write_text("# Boat\nIt joined the fleet in 1969.\n")
    for name, options in RUNS.items():
        run(loaded(**options), "quiz.csv", out=f"{name}-run", batch_size=2, progress=False)
        interrupt(f"{name}-run", 2)
    loaded(method="oad", memory="memory.npz").ask(noise(0), QUESTION)
    Path("result.json").write_text(loaded(cache="cache", documents="notes.md").ask(noise(0), QUESTION).to_json())
    run(loaded(explain=False), "labelled.csv", out="labelled-run", progress=False)
    assert main(["calibrate", "labelled-run", "--gold", "labelled.csv"]) == 0
    for lock in Path().rglob("*.lock"):
        lock.unlink()
    for manifest in Path().rglob("run.json"):  # the folder of photos may move between resumes
        manifest.write_text(manifest.read_text().replace(os.getcwd(), "."))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    store()
