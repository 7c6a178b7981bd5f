"""Finding the photos of a file of labels, which does not say where they are."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from neutronkit.datasets.file_types import subfolders
from neutronkit.datasets.selection import spread
from neutronkit.datasets.text_files import written_path
from neutronkit.errors import NeutronKitError


def find_photo(name: str, folder: Path) -> Path | None:
    """By its path or its name. Label Studio puts a random prefix before an upload's name."""
    bare = PureWindowsPath(name).name
    spellings = dict.fromkeys([name, bare, re.sub("^[0-9a-f]{8}-", "", bare)])
    return next(filter(None, (written_path(spelling, folder) for spelling in spellings)), None)


def photo_folder(file: Path, names: Sequence[str]) -> Path:
    """The folder near a file of labels that has the most of its photos."""
    home, part = file.parent, file.stem.rpartition("_")[2]
    above = Path(os.path.normpath(home / ".."))
    places = [root / below for root in (home, above) for below in (part, f"images/{part}")]
    places += [home, home / "images", *subfolders(home), above / "images", above]
    places += subfolders(home / "images") if (home / "images").is_dir() else []
    if home.absolute().name.lower() == "annotations":
        places += subfolders(above)
    probes = [names[index] for index in spread(len(names), 200)]
    best, most = home, 0
    for place in filter(os.path.isdir, places):
        if (found := sum(find_photo(name, place) is not None for name in probes)) > most:
            best, most = place, found
        if most == len(probes):
            break
    if names and not most:
        raise NeutronKitError(
            f"{file}: cannot find its photos, such as {names[0]}. Put them beside it, or in a "
            f"folder `images` or `{part}` beside it or beside its folder."
        )
    return best
