"""A real local Ray with two workers, started by the product on loopback."""

import json
import os
import subprocess
import sys

import pytest
from fakes import child_environment, fake_vqa, write_quiz

from dietcoke_nb.runs.runs import run

CHILD = """
import json, os, pathlib, sys, time, psutil
from fakes import Fake, fake_vqa
from dietcoke_nb.runs.runs import run
folder = pathlib.Path(sys.argv[1])
def hook(name, items):
    (folder / f"worker-{os.getpid()}").write_text(os.environ["HOME"])
    time.sleep(0.05)
    if name == "generate" and "thing 9?" in str(items) and not (folder / "killed").exists():
        family = psutil.Process(int(os.environ["DRIVER"])).children(recursive=True)
        listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
        (folder / "killed").write_text(json.dumps(listening))
        os.kill(os.getpid(), 9)
os.environ["DRIVER"] = str(os.getpid())
vqa = fake_vqa(model=Fake(hook=hook), strategies=("captions", "long", "oad"))
run(vqa, folder / "quiz.csv", out=folder / "ray", workers=2, batch_size=3)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="two workers need two cores")
def test_two_workers_equal_a_serial_run_even_if_one_is_killed(tmp_path):
    quiz = write_quiz(tmp_path, 20, photos=15)
    command = [sys.executable, "-c", CHILD, tmp_path]
    if os.environ.get("DIETCOKE_ISOLATE_RAY"):  # a network namespace that has only loopback
        command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]
    child = subprocess.run(command, env=child_environment(), capture_output=True, text=True, timeout=240)
    assert child.returncode == 0, child.stderr[-3000:]
    run(fake_vqa(strategies=("captions", "long", "oad")), quiz, out=tmp_path / "serial", progress=False)
    assert (tmp_path / "ray/results.jsonl").read_bytes() == (tmp_path / "serial/results.jsonl").read_bytes()
    homes = [file.read_text() for file in tmp_path.glob("worker-*")]
    assert len(homes) >= 3 and set(homes) == {os.path.expanduser("~")}
    listening = json.loads((tmp_path / "killed").read_text())
    assert listening and set(listening) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
