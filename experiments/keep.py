"""Keep the answers and settings of finished runs, which are small enough to commit.

Usage: python experiments/keep.py RUN...
Each goes to results/runs/NAME.json. Run it on the machine that made the runs.
"""

import sys

from common import RESULTS

from dietcoke_nb._codec import write_json
from dietcoke_nb.running._meter import machine
from dietcoke_nb.running.outputs import open_run

(RESULTS / "runs").mkdir(exist_ok=True)
for run in map(open_run, sys.argv[1:]):
    if missing := run.images.keys() - run.answers.keys():
        print(f"{run.path}: not kept, since {len(missing)} questions have no answer", file=sys.stderr)
    else:
        kept = {**machine(), **run.manifest["plan"], "answers": run.answers}
        write_json(RESULTS / "runs" / f"{run.path.name}.json", kept)
