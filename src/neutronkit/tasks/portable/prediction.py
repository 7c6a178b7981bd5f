"""What `predict` and the app report for one picture."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neutronkit.frontends.image import ImageFormat

from .results import Result, Size


def is_photo(path: str | Path) -> bool:
    return Path(path).suffix.lower() in ImageFormat.suffixes


def photos_in(folder: Path) -> list[Path]:
    """Also those in subfolders, but no hidden ones. 2.jpg comes before 10.jpg."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith(".") for part in path.relative_to(folder).parts)

    found = [p for p in folder.rglob("*") if is_photo(p) and not (is_hidden(p) or p.is_dir())]
    return sorted(found, key=lambda p: (re.sub("[0-9]+", lambda n: n[0].zfill(20), str(p)), p))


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
