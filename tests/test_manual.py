"""What a reader can see of a page runs as copied, and the reference says what the code does."""

import ast
import json
import multiprocessing
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from fakes import Fake, fake_default, noise, number, write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app import assistant
from dietcoke_nb.app.presets import PRESETS
from dietcoke_nb.runs.runs import run
from dietcoke_nb.support.protocols import Trace

NBS = Path(__file__).parents[1] / "nbs"
PAGES = sorted(p.relative_to(NBS).as_posix()[:-6] for p in NBS.rglob("*.ipynb") if "checkpoint" not in p.name)


def cells_of(page, kind):
    cells = json.loads((NBS / f"{page}.ipynb").read_text(encoding="utf-8"))["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells if cell["cell_type"] == kind]


def is_hidden(cell):
    return re.search(r"^#\| (hide|echo: false|include: false)$", cell["source"], re.M)


def fenced(page, language):
    return [
        code
        for cell in cells_of(page, "markdown")
        for code in re.findall(rf"(?s)```{language}\n(.*?)```", cell["source"])
    ]


def examples_of(page):
    """The visible cells follow on from each other. A block in the prose must stand alone."""
    shown = "\n".join(cell["source"] for cell in cells_of(page, "code") if not is_hidden(cell))
    return [code for code in [shown, *fenced(page, "python")] if code]


def test_no_example_uses_a_name_that_its_page_hides(tmp_path):
    for page in PAGES:
        for n, code in enumerate(examples_of(page)):
            (tmp_path / f"{page.replace('/', '.')}-{n}.py").write_text(code, encoding="utf-8")
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "--output-format", "json"]
    hidden = defaultdict(set)
    for fault in json.loads(subprocess.run(ruff, cwd=tmp_path, capture_output=True).stdout):
        hidden[Path(fault["filename"]).stem].add(fault["message"].removeprefix("Undefined name "))
    assert not hidden, "".join(f"\n{example}: {', '.join(sorted(names))}" for example, names in hidden.items())


class StandIn(Fake):
    def trace_patches(self, questions):
        return [Trace(*np.random.default_rng(number(q.text)).random((2, 1, 1, 1, 64)), grid=(8, 8)) for q in questions]

    def attend_patches(self, questions):
        return [np.random.default_rng(number(q.text)).random((32, 15, 8, 8)) for q in questions]


class Unasserted(ast.NodeTransformer):
    """An assertion is still evaluated, but only the real models need bear it out."""

    def visit_Assert(self, node):
        return ast.copy_location(ast.Expr(node.test), node)


def make_files():
    """Those that the examples name."""
    for folder in ("photos", "notes"):
        Path(folder).mkdir()
    noise(0).save("photo.jpg")
    Path("notes/menu.md").write_text("We have served this cup of coffee since 1903.\n")
    write_quiz("photos", 2).rename("questions.csv")
    asked = {"question": "What?", "choices": ["cup", "dog"], "correct_choice_idx": 0, "direct_answers": ["cup"] * 10}
    rows = [asked | {"question_id": f"q{n}", "image_id": n, "difficult_direct_answer": False} for n in range(2)]
    Path("aokvqa_v1p0_val.json").write_text(json.dumps(rows))
    for name in ("other", "val"):
        run(fake_default(), "questions.csv", images="photos", out=f"runs/{name}", progress=False)


def run_page(page, folder):
    os.chdir(folder)
    os.environ |= {"XDG_CACHE_HOME": str(folder), "HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg"}
    models = {}
    if page == "04_attribution":  # it looks inside its model
        answerer = import_module("tiny").causal(folder / "tiny", "llama")
        models["answerer"] = import_module("dietcoke_nb.models.causal").CausalLM(answerer, dtype="float32")
    if page == "08b_reading":
        models["reader"] = import_module("dietcoke_nb.models.ocr").TextReader()
    if page == "09_documents":  # it goes on with the passages that it finds
        models["vlm"] = StandIn()
        models["vlm"].suggest = lambda questions: [["Coffee."]] * len(questions)
        models["vlm"].score_answers = lambda pairs: [0.0] * len(pairs)
        models["captioner"] = models["vlm"]  # the two roles have one spec, and so share a model
    assistant._infer, assistant._make = (
        lambda role, spec: spec | {"backend": "causal"},
        lambda role, _: models.get(role, StandIn()),
    )
    make_files()
    for n, code in enumerate(examples_of(page)):
        (script := folder / f"example{n}.py").write_text(code, encoding="utf-8")  # so that a traceback shows its lines
        exec(compile(Unasserted().visit(ast.parse(code)), script, "exec"), {"__name__": "__main__"})


def is_the_manual(page):
    """The internal pages need no such run: they hide nothing that they use, and `make test` runs them whole."""
    return examples_of(page) and ("/" not in page or page.startswith("guides/") or fenced(page, "python"))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(is_the_manual, PAGES)))
def test_a_pages_visible_code_runs_in_a_fresh_interpreter(page, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "pydantic", "pandas", "matplotlib.figure", "ipywidgets", "textblob.en.taggers"]
    )
    with ProcessPoolExecutor(1, context) as fresh:
        fresh.submit(run_page, page, tmp_path).result()


def test_the_version_is_the_same_in_every_file_that_states_it():
    settings, citation, changes = (
        (NBS.parent / name).read_text(encoding="utf-8") for name in ("settings.ini", "CITATION.cff", "CHANGELOG.md")
    )
    [version] = re.findall(r"^version = (.+)", settings, re.M)
    assert re.findall(r"^version: (.+)", citation, re.M) == [version]
    assert re.search(r"^(?:## |This will be version )(\d+\.\d+\.\d+)", changes, re.M)[1] == version


def test_every_guide_is_in_the_sidebar_and_on_the_front_page():
    sidebar = (NBS.parent / "_quarto.yml").read_text(encoding="utf-8")
    front = "".join(cell["source"] for cell in cells_of("index", "markdown"))
    guides = [page for page in PAGES if page.startswith("guides/")]
    assert [page for page in guides if f"- {page}.ipynb" not in sidebar or f"]({page}.ipynb) |" not in front] == []


def test_a_folded_solution_shows_no_output():
    for page in PAGES:
        assert not any(c["outputs"] for c in cells_of(page, "code") if "#| code-fold: true" in c["source"]), page


@pytest.fixture
def described(monkeypatch):
    monkeypatch.syspath_prepend(NBS / "guides")
    return import_module("described")


def test_every_setting_is_described_with_the_values_that_load_gives(described, monkeypatch):
    monkeypatch.setattr(assistant, "_make", lambda role, spec: Fake())
    rows = [line.strip("| ").split(" | ") for line in described.settings_table().data.splitlines()[2:]]
    rows = {re.search(r'id="(\w+)"', name)[1]: cells for name, *cells in rows}
    assert rows.keys() == {field.name for field in fields(dc.Settings)}
    assert rows["min_confidence"][1] == "a number from 0 to 1" and rows["normalise"][1] == "`softmax`, `sum`"
    for preset in PRESETS:
        for name, value in vars(dc.load(preset).settings).items():
            if isinstance(value, int | float):
                assert re.search(rf"^`{value}` in all$|(^|>|, ){preset}(, [\w-]+)*: `{value}`", rows[name][2]), name
    assert described.methods_table()


def undescribed(
    first: int,  # described
    # described above
    second: int,
    third: int,
) -> None: ...


def test_what_has_no_description_is_refused(described):
    with pytest.raises(ValueError, match="third' has no description"):
        described.entry("f", undescribed)
    with pytest.raises(ValueError, match="has no fourth"):
        described.entry("f", undescribed, third="Given", fourth="Gone")
    assert "| `second` | `int` | Described above |" in described.entry("f", undescribed, third="Given").data


def test_the_reference_covers_every_public_name_and_argument(described):
    exec("\n".join(cell["source"] for cell in cells_of("guides/reference", "code")), {})
    prose = "\n".join(cell["source"] for cell in cells_of("guides/reference", "markdown"))
    assert [name for name in dc.__all__ if not re.search(rf"## dc\.{name}$|`dc\.{name}`", prose, re.M)] == []
