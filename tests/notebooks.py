"""Run notebooks in one process, so that PyTorch is imported once.

Usage:  python tests/notebooks.py [--save] [--share] NOTEBOOK_OR_FOLDER...

With --share they also load each model once, and make each model call once: most chapters begin by repeating the last.
"""

import argparse
import gc
import sys
from contextlib import nullcontext
from pathlib import Path

import nbdev.test

from dietcoke_nb.app import assistant
from dietcoke_nb.runs import _pipeline
from dietcoke_nb.support._calls import CallCache

parser = argparse.ArgumentParser()
parser.add_argument("paths", nargs="+", type=Path)
parser.add_argument("--save", action="store_true")
parser.add_argument("--share", action="store_true")
args, made, make = parser.parse_args(), {}, assistant._make


def make_once(role, spec):
    key = repr(sorted(spec.items()))
    if key not in made:
        made[key] = make(role, spec)
    return made[key]


class Shell(nbdev.test.CaptureShell):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        shells.append(self)


shells, nbdev.test.CaptureShell = [], Shell
shared = CallCache(None, lasting=True)
_pipeline.folder_for = lambda cache: None  # no call is served from an earlier test
if args.share:
    assistant._make, _pipeline.CallCache = make_once, lambda folder: shared
for path in args.paths:
    for notebook in sorted(path.glob("**/*.ipynb")) if path.is_dir() else [path]:
        if ".ipynb_checkpoints" in notebook.parts:
            continue
        with shared.batch() if args.share else nullcontext():
            passed, seconds = nbdev.test.test_nb(
                notebook.absolute(), basepath=notebook.absolute().parent, save=args.save
            )
        print(f"{notebook}: {seconds:.0f} s", flush=True)
        if not passed:
            sys.exit(f"{notebook} failed")
        for model in made.values():
            if hasattr(model, "end_batch"):
                model.end_batch()
        shells.pop().reset()  # or its variables would keep their models in memory
        gc.collect()
