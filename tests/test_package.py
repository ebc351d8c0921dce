"""The command line's contract, the package's imports, and the notebooks' hygiene."""

import ast
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from fakes import write_quiz

import dietcoke_nb as dc
from dietcoke_nb.app.presets import PRESETS
from dietcoke_nb.support.settings import METHODS
from dietcoke_nb.views._course import source

ROOT = Path(__file__).parents[1]
CHAPTERS = ["captions", "knowledge", "candidates", "attribution", "objects", "ensemble", "memory", "evaluation"]
CHAPTERS += [
    "choosing",
    "reading",
    "doubt",
    "messages",
    "reasons",
    "documents",
    "evidence",
]  # the last puts the default together


def python_without(modules, code, *args, **options):
    block = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    return subprocess.run([sys.executable, "-c", block + code, *args], capture_output=True, text=True, **options)


def test_help_score_dry_run_and_bad_input_import_neither_torch_nor_seaborn(tmp_path):
    quiz, code = write_quiz(tmp_path, 2), "from dietcoke_nb.app.cli import main; sys.exit(main())"
    (mine := tmp_path / "mine.csv").write_text("id,answer\nq0,cups\n")
    for args, status in [
        (["score", mine, "--gold", quiz, "--metric", "okvqa"], 0),
        (["run", quiz, "--dry-run"], 0),
        (["run", tmp_path / "lost.csv", "--out", tmp_path / "run"], 2),
        (["ask", "lost.jpg", "Why?"], 2),
        (["ask", "--help"], 0),
    ]:
        done = python_without(["torch", "transformers", "seaborn"], code, *args)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert all(name in done.stdout for name in [*METHODS, *PRESETS])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([" "], "the question is empty"),
        (["why " * 5000], "the limit is 1,000"),
        (["Why?", "--choices", "one"], "at least two choices"),
        (["Why?", "--method", "magic"], "no method 'magic'"),
        (["Why?", "--set", "captions=many"], "should be a valid integer"),
        (["Why?", "--set", "strategies=captions,magic"], "no strategy 'magic'"),
        (["Why?", "--model", "judge=x"], "no role 'judge'"),
        (["Why?", "--device", "abacus"], "the device 'abacus'"),
        (["Why?", "--config", "lost.toml"], "lost.toml"),
        (["Why?", "--nonsense"], "unrecognized"),
    ],
)
def test_bad_arguments_give_one_line(cli, args, cause):
    status, out, err = cli("ask", "sample:coffee", *args)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_the_benchmark_imports_with_the_bare_minimum():
    others = "nbdev fastcore timm torchvision accelerate matplotlib skimage textblob lemminflect openpyxl"
    plumbing = ["pydantic", "greenlet", "platformdirs", "cachetools", "excelize", "pyarrow"]
    code = "import dietcoke_nb.app.cli, dietcoke_nb.bench.benchmark"
    done = python_without([*others.split(), "pi_heif", "numba", "psutil", "openai", "ray", "pandas", *plumbing], code)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_wheel_holds_the_library_and_works_outside_the_checkout(tmp_path):
    copied = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "results")
    )
    build = [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, copied]  # by way of the sdist
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {p.relative_to(ROOT).as_posix() for p in ROOT.glob("dietcoke_nb/**/*.py")} <= set(wheel.namelist())
        assert {"dietcoke_nb/samples/LICENSES.txt", "dietcoke_nb/fitted/authors.csv"} <= set(wheel.namelist())
    code = "import dietcoke_nb as dc; from dietcoke_nb.app.cli import main; print(dc.__file__); main()"
    args = ["ask", "sample:chelsea", "What animal is this?", "--preset", "small", "--method", "direct"]
    out = python_without(["nbdev", "fastcore", "skimage"], code, *args, cwd=tmp_path / "site").stdout
    assert out.startswith(str(tmp_path / "site")) and "\nAnswer: cat\n" in out


def imports_of(path):
    """(module, name) for each import from the library."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = [
                *(package[: len(package) - node.level + 1] if node.level else ()),
                *(node.module or "").split("."),
            ]
            yield from ((".".join(module[1:]), alias.name) for alias in node.names if module[0] == "dietcoke_nb")


def test_imports_run_one_way_and_take_no_private_name():
    layers, upwards = ["support", *CHAPTERS, "data", "runs", "views", "app", "bench"], set()
    for path in (ROOT / "dietcoke_nb").rglob("*.py"):
        here = path.relative_to(ROOT / "dietcoke_nb").with_suffix("").parts
        for module, name in imports_of(path) if path.name != "__init__.py" else ():
            assert not name.startswith("_"), (path, name)
            there = module.split(".")[0]
            if here[0] == "models":
                assert there in ("models", "support"), (path, module)
            elif there == "models":
                assert here[0] in ("app", "bench") or (
                    here[0] == "data" and module in ("models.ocr", "models.matcher")
                ), (path, module)
            elif layers.index(there) > layers.index(here[0]):
                upwards.add((here[-1], there))
    assert not upwards


def test_the_papers_chapters_import_no_later_one_even_in_their_examples():
    later = "|".join(CHAPTERS[CHAPTERS.index("choosing") :])
    importing = set()
    for path in ROOT.glob("nbs/0*.ipynb"):
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        if re.search(rf"\b(dietcoke_nb\.|dc\.|dietcoke_nb import .*)({later})\b", code):
            importing.add(path.name)
    assert min(importing).startswith("08")


def test_every_example_on_the_slides_is_a_chapters_own_cell():
    slides = (ROOT / "nbs/lecture.qmd").read_text(encoding="utf-8")
    embedded = re.findall(r"\{\{< embed (\S+)#(\S+)", slides)
    assert embedded and "```" not in slides
    for name, label in embedded:
        assert name[0].isdigit() and f"#| label: {label}\\n" in (ROOT / "nbs" / name).read_text(encoding="utf-8")


def test_a_chapter_hides_no_code_and_shows_todays_types():
    for path in ROOT.glob("nbs/0*.ipynb"):
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            text = "".join(cell["source"])
            assert not (re.match(r"#\| exporti?\n", text) and re.search(r"^(def|class) ", text, re.M)), path
            if shown := re.fullmatch(r"#\| echo: false\nsource\((.*)\)", text):
                kinds = [
                    getattr(dc.support.protocols, name, None) or getattr(dc.support.values, name)
                    for name in shown[1].split(", ")
                ]
                assert "".join(cell["outputs"][0]["data"]["text/markdown"]) == source(*kinds).data, "run make outputs"


@pytest.mark.parametrize(
    "name", ["index", *(f"guides/{g}" for g in ("results", "ablations", "performance", "models", "extending"))]
)
def test_every_stored_table_matches_the_committed_results(name, monkeypatch):
    path, names, compared = ROOT / "nbs" / f"{name}.ipynb", {}, 0
    monkeypatch.chdir(path.parent)
    monkeypatch.syspath_prepend(path.parent)
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if (source := "".join(cell["source"])).startswith(("#| hide", "#| echo: false")):
            *body, last = ast.parse(source).body
            if stored := "".join(line for o in cell["outputs"] for line in o["data"].get("text/markdown", "")):
                exec("\n".join(map(ast.unparse, body)), names)
                assert eval(ast.unparse(last), names).data == stored, "run make outputs"
                compared += 1
            else:
                exec(source, names)
    assert compared


def test_stored_notebooks_are_small_clean_and_run():
    for path in ROOT.glob("nbs/**/*.ipynb"):
        text = path.read_text(encoding="utf-8")
        outputs = [output for cell in json.loads(text)["cells"] for output in cell.get("outputs", [])]
        assert not any(o["output_type"] == "error" or o.get("name") == "stderr" for o in outputs), path
        assert len(text) < 500_000 and not re.search(r"/(home|root|tmp|Users)/\w", text), path
        assert outputs or not path.name[0].isdigit(), path


def test_the_commit_hook_cleans_a_notebook_and_loses_nothing(tmp_path):
    notebook = json.loads((ROOT / "nbs/index.ipynb").read_text(encoding="utf-8"))
    next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")["execution_count"] = 77
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    (tmp_path / ".venv").symlink_to(sys.prefix)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for command in (["git", "init", "-q"], ["git", "add", "a.ipynb"], [ROOT / ".githooks/pre-commit"]):
        subprocess.run(command, cwd=tmp_path, check=True)
    staged = subprocess.check_output(["git", "show", ":a.ipynb"], cwd=tmp_path)
    assert staged == (tmp_path / "a.ipynb").read_bytes() and b'"execution_count": 77' not in staged
    assert [cell["source"] for cell in json.loads(staged)["cells"]] == [cell["source"] for cell in notebook["cells"]]
