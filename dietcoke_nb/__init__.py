"""Answers questions about photographs with frozen models, and shows why."""

from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

from .app.assistant import explore, load
from .data.photos import load_photo, sample_photo
from .memory import Memory
from .runs._pipeline import VQA
from .support._calls import call
from .support._each import each
from .support.protocols import Models
from .support.result import Result
from .support.settings import Settings
from .support.values import DietCokeError, InputError, ModelError, Photo, Question

if TYPE_CHECKING:
    from .views.browser import browse


def __getattr__(name: str) -> Any:
    if name == "browse":  # it imports Jupyter, which the command line should not wait for
        return import_module(".views.browser", __name__).browse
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
    "call",
    "each",
    "explore",
    "load",
    "load_photo",
    "sample_photo",
]
