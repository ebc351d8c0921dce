"""Run a command, and stop it if its processes hold more memory than a cap.

Usage:  python tests/capped.py GB COMMAND...
"""

import sys
import time
from contextlib import suppress

import psutil

cap, start, peak = float(sys.argv[1]), time.monotonic(), 0.0
with psutil.Popen(sys.argv[2:]) as command:
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family) / 1e9)
            if peak > cap:
                for process in family:
                    process.kill()
                sys.exit(f"stopped at {peak:.1f} GB, above the cap of {cap:g} GB")
        time.sleep(0.1)
print(f"{time.monotonic() - start:.0f} s, {peak:.1f} GB")
sys.exit(command.returncode)
