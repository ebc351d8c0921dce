import os
from pathlib import Path

import pytest
from hypothesis import settings

from dietcoke_nb.bench.command import main

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# The call cache moves to a scratch folder in every test; downloads and LAVIS stay where they are.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(CACHE / "huggingface"))
os.environ.setdefault("DIETCOKE_LAVIS", str(CACHE / "dietcoke-nb" / "lavis"))


@pytest.fixture(autouse=True)
def scratch_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("DIETCOKE_DATA"):
        pytest.skip("DIETCOKE_DATA does not name the folder of benchmark samples")
    return Path(os.environ["DIETCOKE_DATA"])


@pytest.fixture
def cli(capsys):
    def call(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return call
