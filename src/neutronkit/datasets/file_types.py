"""Which files hold samples, and finding them in folders."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

IMAGES = (
    *(".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".bmp", ".webp", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pnm", ".tif", ".tiff"),
)
RAW = (".bin", ".raw")
ARRAYS = (".npy", ".npz")
AUDIO = (".wav", ".flac")
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mjpeg")
TABLES = (".csv", ".tsv")
TIMED = (*AUDIO, *VIDEOS, *TABLES)
"""Each is a whole recording."""
SAMPLES = (*IMAGES, *RAW, *ARRAYS, *AUDIO, *VIDEOS)

SUPPORTED = (
    "A data set is made of images (JPEG, PNG, BMP, WebP, GIF, AVIF, PPM, TIFF), videos, WAV or "
    "FLAC audio, .npy, .npz, .bin or .csv files, a text list of files, an Ultralytics YAML, a "
    "COCO JSON, a Pascal VOC folder, or an export of CVAT or Label Studio."
)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")


def suffix(path: Path) -> str:
    return path.suffix.lower()


def files_in(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """A folder's own files of these types, in natural order and without hidden ones."""
    return _listed(
        folder, lambda entry: entry.name.lower().endswith(suffixes) and not entry.is_dir()
    )


def subfolders(folder: Path) -> list[Path]:
    return _listed(folder, os.DirEntry.is_dir)


def _listed(folder: Path, is_wanted: Callable[[os.DirEntry[str]], bool]) -> list[Path]:
    with os.scandir(folder) as scan:
        names = [entry.name for entry in scan if is_wanted(entry)]
    shown = (name for name in names if not name.startswith(".") and name.lower() not in _CLUTTER)
    return [folder / name for name in sorted(shown, key=_natural_key)]


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> list[Path]:
    """Every file in a folder and below it."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in _above):  # a link leads back up
        return []
    below = (file for path in subfolders(folder) for file in walk(path, _above | {real}))
    return [*files_in(folder), *below]


def with_suffix(files: Sequence[Path], suffixes: Collection[str]) -> list[Path]:
    return [file for file in files if suffix(file) in suffixes]


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of the subfolders with these lower-case names that exists, in any letter case."""
    present = {path.name.lower(): path for path in subfolders(folder)}
    return next((present[name] for name in names if name in present), None)


def _natural_key(name: str) -> tuple[list[int | str], str]:
    """Sorts 2.bin before 10.bin."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
