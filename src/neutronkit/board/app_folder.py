"""What `deploy` takes from a folder: an app, or the model and the app of a build."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, read_source
from neutronkit.tasks.app.inference import MODEL, VENDOR_MODEL

_ESSENTIALS = ("app.py", "task.json", MODEL)
_MOST_FILES = 1000


@dataclass(frozen=True)
class App:
    name: str
    files: Mapping[str, bytes]
    """By their paths within the app."""

    @property
    def model(self) -> Loaded:
        """The one that the app prefers."""
        file = VENDOR_MODEL if VENDOR_MODEL in self.files else MODEL
        return Loaded(f"{self.name}/{file}", self.files[file])


def read_folder(folder: Path, with_our_runtime: bool) -> tuple[Loaded | None, App | None]:
    if (folder / "app.py").exists():
        return None, read_app(folder)
    if not (folder / "build.json").exists():
        raise NeutronKitError(
            f"{folder}: this folder has no app.py and no build.json. Name a .tflite model, an "
            "app, or the folder of a build."
        )
    files = _products(folder / "build.json")
    fallback = "compiled_model" if with_our_runtime else "int8_model"
    if not (model := files.get("vendor_model") or files.get(fallback)):
        raise NeutronKitError(f"{folder / 'build.json'}: it lists no model. Build again.")
    return read_source(folder / model), read_app(folder / files["app"]) if "app" in files else None


def _products(record: Path) -> dict[str, str]:
    """The record decides, as the folder may still hold files of an earlier build."""
    try:
        files = json.loads(read_source(record, "record").data)["files"]
        return {role: Path(name).name for role, name in files.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise NeutronKitError(f"{record}: this is not the record of a build.") from None


def read_app(folder: Path) -> App:
    if missing := [name for name in _ESSENTIALS if not (folder / name).is_file()]:
        raise NeutronKitError(f"{folder}: the app lacks {' and '.join(missing)}. Build it again.")
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    if len(paths) > _MOST_FILES:
        raise NeutronKitError(
            f"{folder}: it has {len(paths):,} files, and an app may have {_MOST_FILES:,}. "
            "Move photos and results out of it."
        )
    files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in sorted(paths) if p.is_file()}
    return App(folder.resolve().name, files)
