"""Time today's commands against an earlier commit's, from the shell, on an idle Linux machine.

Usage: python experiments/release.py COMMIT DATA > results/bench-release.json
DATA holds aokvqa/ and coco/. The models must be on disk already.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import RESULTS, print_figures, read_records

from dietcoke_nb._answers import in_words
from dietcoke_nb.running._meter import machine

# Runs the command, and notes when a model is first called, how long loading takes, and the peak of memory.
WATCHED = """
import json, re, sys, time
from dietcoke_nb.running import cli
loads, load = [], cli._load

def watched(args):
    vqa, hub = load(args), sys.modules["dietcoke_nb.models._hub"]
    read, hooks = hub._load_weights, sys.modules["torch"].nn.modules.module

    def first(*_):
        found.update(first_call=time.time(), loading_before=sum(loads))
        hook.remove()

    def timed(source):
        getattr(hub.transformers, source._auto_class)._model_mapping[type(source._config)]  # imports are not loading
        start, model = time.time(), read(source)
        loads.append(time.time() - start)
        return model

    hub._load_weights, hook = timed, hooks.register_module_forward_pre_hook(first)
    return vqa

cli._load, found = watched, {}
assert cli.main() == 0
peak = int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
print(json.dumps(found | {"loading": sum(loads), "peak_gb": peak * 1024 / 1e9}))
"""
ASK = ["ask", "sample:coffee", "Which stimulant does this drink contain?", "--method", "dietcoke"]
commit, data = sys.argv[1], Path(sys.argv[2]).resolve()


def timed(code: Path, command: list[Any], dtype: str) -> dict[str, float]:
    print(f"Timing: {code.name}, {dtype}, {command[0]} {command[-1]}", file=sys.stderr)
    start, words = time.time(), [sys.executable, "-c", WATCHED, *map(str, command), "--dtype", dtype, "--no-cache"]
    found = json.loads(subprocess.check_output(words, cwd=code, text=True).splitlines()[-1])
    return found | {"seconds": time.time() - start, "first_call": found["first_call"] - start}


def run(method: str, count: int, out: Path) -> list[Any]:
    return [
        "run",
        data / "aokvqa/dev.json",
        "--images",
        data / "coco",
        "--out",
        out,
        "--limit",
        count,
        "--method",
        method,
    ]


def answers(out: Path) -> list[list[str]]:
    return [
        [in_words(part["answer"]) for part in (r, *r["candidates"])]
        for r in read_records(out / "results.jsonl").values()
    ]


def median_of_three(*jobs: tuple[Path, str]) -> list[dict[str, float]]:
    rounds = [[timed(code, ASK, dtype) for code, dtype in jobs] for _ in range(3)]
    return [sorted(times, key=lambda found: found["seconds"])[1] for times in zip(*rounds, strict=True)]


def beside_a_busy_program(code: Path) -> dict[str, float]:
    with subprocess.Popen([sys.executable, "-c", "for _ in range(10**11): pass"]) as busy:
        try:
            os.sched_setaffinity(busy.pid, {min(os.sched_getaffinity(0))})
            return timed(code, ASK, "int8")
        finally:
            busy.kill()


with tempfile.TemporaryDirectory() as scratch:
    today, old = RESULTS.parent, Path(scratch, commit)
    old.mkdir()
    subprocess.run(
        ["tar", "-xC", old], input=subprocess.check_output(["git", "archive", commit], cwd=today), check=True
    )
    timed(today, [*ASK[:-1], "direct"], "int8")  # compiles the loops, if that was never done
    work: dict[str, dict[str, Any]] = {}
    work["ask"] = dict(zip(["released", "int8"], median_of_three((old, "float32"), (today, "int8")), strict=True))
    work["ask"]["busy"] = beside_a_busy_program(today)
    for method, count, dtypes in [("dietcoke", 16, ["float32", "int8"]), ("glance", 32, ["int8"])]:
        work[method] = {"released": timed(old, run(method, count, old / method), "float32")}
        for dtype in dtypes:
            work[method][dtype] = timed(today, run(method, count, Path(scratch, method + dtype)), dtype)
    same = answers(old / "dietcoke") == answers(Path(scratch, "dietcokefloat32"))
    print_figures({**machine(), "commit": commit, "same_answers": same, "work": work})
