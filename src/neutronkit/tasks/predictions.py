"""What `predict` gives back. The field names are the keys of its JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neutronkit.tasks.portable.results import Result


@dataclass(frozen=True)
class PredictResult:
    task: str
    images: tuple[dict[str, Any], ...]
    """For each photo: `file`, `width`, `height`, and `detections` or its task's own key."""
    results: tuple[Result, ...] = field(repr=False)
    """The same as arrays."""
    names: tuple[str, ...] = field(repr=False)
    drawings: tuple[Path, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
