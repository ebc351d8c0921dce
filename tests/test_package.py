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

from dietcoke_nb.running.presets import PRESETS
from dietcoke_nb.settings import METHODS

ROOT = Path(__file__).parents[1]
CHAPTERS = ["captions", "knowledge", "candidates", "attribution", "objects", "memory", "ensemble", "evaluation"]


def python_without(modules, code, *args, **options):
    block = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    return subprocess.run([sys.executable, "-c", block + code, *args], capture_output=True, text=True, **options)


def test_help_score_dry_run_and_bad_input_do_not_import_torch(tmp_path):
    quiz, code = write_quiz(tmp_path, 2), "from dietcoke_nb.running.cli import main; sys.exit(main())"
    for args, status in [
        (["score", quiz, "--gold", quiz, "--metric", "okvqa"], 0),
        (["run", quiz, "--dry-run"], 0),
        (["run", tmp_path / "lost.csv", "--out", tmp_path / "run"], 2),
        (["ask", "lost.jpg", "Why?"], 2),
        (["ask", "--help"], 0),
    ]:
        done = python_without(["torch", "transformers"], code, *args)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert all(name in done.stdout for name in [*METHODS, *PRESETS])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([" "], "the question is empty"),
        (["why " * 5000], "the limit is 1,000"),
        (["Why?", "--choices", "one"], "at least two choices"),
        (["Why?", "--method", "magic"], "no method 'magic'"),
        (["Why?", "--set", "captions=many"], "must be a whole number"),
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
    others = "nbdev fastcore timm torchvision accelerate matplotlib seaborn skimage textblob lemminflect openpyxl"
    code = "import dietcoke_nb.running.cli, dietcoke_nb.running.bench"
    done = python_without([*others.split(), "pillow_heif", "numba", "psutil", "openai", "ray", "pandas"], code)
    assert done.returncode == 0, done.stderr


def test_the_wheel_holds_the_library_and_works_outside_the_checkout(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "runs"))
    build = [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, source]  # by way of the sdist
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {p.relative_to(ROOT).as_posix() for p in ROOT.glob("dietcoke_nb/**/*.py")} <= set(wheel.namelist())
    code = "import dietcoke_nb as dc; from dietcoke_nb.running.cli import main; print(dc.__file__); main()"
    args = ["ask", "sample:chelsea", "What animal is this?", "--method", "direct"]
    out = python_without(["nbdev", "fastcore"], code, *args, cwd=tmp_path / "site").stdout
    assert out.startswith(str(tmp_path / "site")) and out.endswith("Answer: cat\n")


def test_imports_run_one_way():
    def imported(path):
        nodes = [n for n in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(n, ast.ImportFrom)]
        names = [n.module for n in nodes if n.level == len(path.relative_to(ROOT).parts) - 1]
        names += [n.module.partition(".")[2] for n in nodes if n.module.startswith("dietcoke_nb.")]
        return {name.split(".")[0] for name in names}

    library, above = ROOT / "dietcoke_nb", {"running", "views"}
    assert not imported(library / "core.py") and "core" in imported(library / "captions.py")
    for i, name in enumerate(CHAPTERS):
        assert not imported(library / f"{name}.py") & {*CHAPTERS[i:], "models", *above}, name
    for path in library.glob("models/**/*.py"):
        assert not imported(path) & {*CHAPTERS, *above}, path


@pytest.mark.parametrize("name", ["index", *(f"guides/{g}" for g in ("results", "ablations", "performance", "models"))])
def test_every_stored_table_matches_the_committed_results(name, monkeypatch):
    path, names, compared = ROOT / "nbs" / f"{name}.ipynb", {}, 0
    monkeypatch.chdir(path.parent)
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
        assert outputs or not path.name[0].isdigit() or "settings" in path.name, path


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
