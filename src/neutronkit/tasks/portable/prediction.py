"""What `predict` and the app report for one picture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .results import Result, Size


def json_entry(file: str, size: Size, result: Result, names: Sequence[str]) -> dict[str, Any]:
    return {"file": file, "width": size[0], "height": size[1], **result.to_json(names)}


def drawing_names(photos: Sequence[Path]) -> list[str]:
    """A JPEG's or a PNG's own name, with a number if another photo has taken it."""
    names: dict[str, str] = {}
    for photo in photos:
        suffix = photo.suffix if photo.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
        name, number = photo.stem + suffix, 1
        while name.lower() in names:
            number += 1
            name = f"{photo.stem}_{number}{suffix}"
        names[name.lower()] = name
    return list(names.values())
