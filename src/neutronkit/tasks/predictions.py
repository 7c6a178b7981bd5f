"""What `predict` gives back. The field names are the keys of its JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neutronkit.tasks.portable.results import Result


@dataclass(frozen=True)
class PredictResult:
    task: str
    images: tuple[dict[str, Any], ...]
    """For each photo or frame: `file`, `width`, `height`, and its task's own keys."""
    samples: tuple[dict[str, Any], ...]
    """For each sample of another kind: `file`, its position there, and its task's own keys."""
    results: tuple[Result, ...] = field(repr=False)
    """The same as arrays: the images', and then the samples'."""
    descriptions: tuple[str, ...] = field(repr=False)
    """The same in one line each."""
    names: tuple[str, ...] = field(repr=False)
    drawings: tuple[Path, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
