"""Answers questions about photographs with frozen models, and shows why."""

from importlib.metadata import PackageNotFoundError, version

from .core import DietCokeError, InputError, ModelError, Models, Photo, Question
from .memory import Memory
from .result import Result
from .running.assistant import VQA, load
from .running.photos import load_photo, sample_photo
from .settings import Settings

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
    "load",
    "load_photo",
    "sample_photo",
]
