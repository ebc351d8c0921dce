"""A headless Chromium that can reach loopback and nothing else."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
SHOTS = ROOT / "_screenshots"


@contextmanager
def browser_page(width=1280, height=900):
    path = os.environ.get("DIETCOKE_CHROMIUM") or shutil.which("chromium")
    assert path, "install Chromium, or name a browser in DIETCOKE_CHROMIUM"
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser.new_page(viewport={"width": width, "height": height})
