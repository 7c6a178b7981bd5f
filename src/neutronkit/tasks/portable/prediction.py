"""The files that `predict` and the app read, and what they report of each sample."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from neutronkit.frontends.image import ImageFormat

from .pipeline import Pipeline, Sample


def is_photo(path: str | Path) -> bool:
    return Path(path).suffix.lower() in ImageFormat.suffixes and os.path.exists(path)


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Also those in subfolders, but no hidden ones. 2.jpg comes before 10.jpg."""

    def is_wanted(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return path.suffix.lower() in suffixes and not (is_hidden or path.is_dir())

    found = filter(is_wanted, folder.rglob("*"))
    return sorted(found, key=lambda p: (re.sub("[0-9]+", lambda n: n[0].zfill(20), str(p)), p))


def json_entry(sample: Sample, pipeline: Pipeline, with_result: bool = True) -> dict[str, Any]:
    entry = {"file": sample.file, **sample.position}
    if pipeline.takes_pictures and sample.content is not None:
        entry["width"], entry["height"] = sample.content.shape[1::-1]
    return entry | sample.result.to_json(pipeline.task.names) if with_result else entry


def heading(entry: dict[str, Any]) -> str:
    """Names a sample by its file and its position, for the line that describes its result."""
    forms = {"frame": " frame {}", "seconds": " at {:g} s", "row": " row {}", "sentence": ' "{}"'}
    forms["index"] = " sample {}"
    places = (form.format(entry[key]) for key, form in forms.items() if key in entry)
    return f"{entry['file']}{next(places, '')}"


def output_names(files: Sequence[Path], suffixes: Sequence[str]) -> list[str]:
    """Each file's own name, with a number if another has taken it. A JPEG stays one."""
    names: dict[str, str] = {}
    for file, suffix in zip(files, suffixes, strict=True):
        suffix = file.suffix if file.suffix.lower() in (".jpg", ".jpeg", suffix) else suffix
        name, number = file.stem + suffix, 1
        while name.lower() in names:
            number += 1
            name = f"{file.stem}_{number}{suffix}"
        names[name.lower()] = name
    return list(names.values())
