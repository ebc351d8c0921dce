"""Answers questions about photographs with frozen models, and shows why."""

from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

from .core import DietCokeError, InputError, ModelError, Models, Photo, Question
from .memory import Memory
from .result import Result
from .running.assistant import VQA, load
from .running.photos import load_photo, sample_photo
from .settings import Settings

if TYPE_CHECKING:
    from .views.browser import browse
    from .views.explorer import explore


def __getattr__(name: str) -> Any:
    # The widgets import Jupyter and matplotlib, which the command line should not wait for.
    if module := {"browse": "browser", "explore": "explorer"}.get(name):
        return getattr(import_module(f".views.{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


try:
    __version__ = version("dietcoke-nb")
except PackageNotFoundError:  # imported from a checkout that was never installed
    __version__ = "unknown"

__all__ = [
    "VQA",
    "DietCokeError",
    "InputError",
    "Memory",
    "ModelError",
    "Models",
    "Photo",
    "Question",
    "Result",
    "Settings",
    "browse",
    "explore",
    "load",
    "load_photo",
    "sample_photo",
]
