"""Write down what a release promises: its public names and flags, and one of each thing that it stores.

Usage, with that release importable:  PYTHONPATH=RELEASE:tests python tests/release/snapshot.py tests/release/COMMIT
"""

import argparse
import inspect
import json
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from fakes import fake_vqa, noise, write_quiz

import dietcoke_nb
from dietcoke_nb.app.cli import main, make_parser
from dietcoke_nb.runs.runs import run

QUESTION = "What is near it?"
REAL_RUN = ["run", "quiz.csv", "--out", "real-run", "--method", "direct", "--limit", "2", "--no-cache"]


def parameters(function):
    """[name, kind, whether it is required] for each argument."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, p.default is p.empty and not p.kind.name.startswith("VAR")] for p in found]


def members(kind):
    """The constructor, methods and attributes that our own code gives a class."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("dietcoke_nb"):
            for name in [*vars(base), *getattr(base, "__annotations__", ())]:
                value = getattr(kind, name, None)
                if not name.startswith("_") or (name == "__init__" and not getattr(kind, "_is_protocol", False)):
                    found[name] = parameters(value) if inspect.isroutine(value) and callable(value) else None
    return found


def public_names(old_modules=()):
    """Each public name, with its arguments if it takes any."""
    modules = [
        "dietcoke_nb",
        *old_modules,
        *(m.name for m in pkgutil.walk_packages(dietcoke_nb.__path__, "dietcoke_nb.")),
    ]
    found = {}
    for path, module in ((name, import_module(name)) for name in modules if "._" not in name):
        for name in getattr(module, "__all__", ()):
            value, place = getattr(module, name), f"{path}:{name}"
            found[place] = parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                found |= {f"{place}.{member}": taken for member, taken in members(value).items()}
            elif isinstance(value, dict):
                found |= {f"{place}[{key}]": None for key in value}
    return found


def flags():
    """Each command's arguments: how many values they take, whether they are required, and their choices."""
    [commands] = [a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    found = {}
    for command, parser in commands.choices.items():
        positions = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for name in action.option_strings or [f"#{positions.index(action)}"]:
                found[f"{command} {name}"] = [action.nargs, action.required, action.choices and list(action.choices)]
    return found


def interrupt(folder, lines):
    """Leave a run as a crash would, and keep its finished results beside it."""
    whole = Path(folder, "results.jsonl").read_text()
    Path(f"{folder}.jsonl").write_text(whole)
    Path(folder, "results.jsonl").write_text("".join(whole.splitlines(keepends=True)[:lines]))


def store():
    """Fill the working folder."""
    write_quiz(".", 4)
    for method in ("dietcoke", "oad"):
        run(fake_vqa(method), "quiz.csv", out=f"{method}-run", batch_size=2, progress=False)
        interrupt(f"{method}-run", 2)
    assert main(REAL_RUN) == 0
    interrupt("real-run", 1)
    fake_vqa("oad", memory="memory.npz").ask(noise(0), QUESTION)
    Path("result.json").write_text(fake_vqa("dietcoke", cache="cache").ask(noise(0), QUESTION).to_json())
    for lock in Path().rglob("*.lock"):
        lock.unlink()
    for manifest in Path().rglob("run.json"):  # the folder of photos may move between resumes
        manifest.write_text(manifest.read_text().replace(os.getcwd(), "."))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    for file, promised in {"names.json": public_names(), "flags.json": flags()}.items():
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in promised.items()]
        Path(file).write_text("{\n" + ",\n".join(lines) + "\n}\n")
    store()
