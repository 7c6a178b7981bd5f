"""Replacing an earlier build's files without losing any of the user's."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from neutronkit.files import output_folder, sha256, write_files
from neutronkit.wording import some


@dataclass
class Rebuild:
    folder: Path
    written: dict[str, bytes] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    """The user's files that are in the way or out of date, each with its new name."""

    @property
    def warnings(self) -> list[str]:
        names = some(list(self.set_aside.values()))
        text = "files of yours belonged to an earlier build, so they were renamed, and are not used"
        return [f"{text}: {names}."] if names else []

    def leave(self, name: str) -> None:
        self.written.pop(name, None)
        self.set_aside.pop(name, None)

    def carry_out(self, further: Mapping[str, str]) -> None:
        copies = {new: (self.folder / old).read_bytes() for old, new in self.set_aside.items()}
        files: dict[str, bytes | str] = {**copies, **self.written, **further}
        with ExitStack() as folders:
            for parent in sorted({(self.folder / name).parent for name in files}):
                folders.enter_context(output_folder(parent))
            write_files({self.folder / name: data for name, data in files.items()})
        for name in self.removed:
            (self.folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (self.folder / parent).rmdir()


def recorded_hashes(record: Path) -> dict[str, str]:
    """What an earlier build wrote. Without its record, every file counts as the user's."""
    try:
        return {str(name): x for name, x in json.loads(record.read_bytes())["sha256"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def plan_rebuild(
    folder: Path,
    files: Mapping[str, bytes],
    earlier: Mapping[str, str],
    outdated: Collection[str],
    outdated_if_present: Collection[str],
) -> Rebuild:
    """What to do so that `files` are in the folder, and nothing stale is beside them.

    Args:
        earlier: The hashes of what the last build wrote.
        outdated: Files and folders, in which what the last build wrote goes.
        outdated_if_present: Files that must not stay, whoever wrote them.
    """
    paths = (PurePosixPath(name) for name in earlier if "\\" not in name)
    ours = [str(p) for p in paths if p.parts and p.parts[0] in outdated and ".." not in p.parts]
    plan = Rebuild(folder)
    for name in dict.fromkeys([*files, *ours, *outdated_if_present]):
        found = sha256((folder / name).read_bytes()) if (folder / name).is_file() else None
        new = sha256(files[name]) if name in files else None
        if found == new:
            continue
        if found and found not in earlier.values():
            is_source = "/" in name and not name.endswith(".tflite")
            if is_source and new == earlier.get(name):  # we have no news for what they edited
                continue
            plan.set_aside[name] = _free_name(folder, name)
        if name in files:
            plan.written[name] = files[name]
        else:
            plan.removed.append(name)
    return plan


def _free_name(folder: Path, name: str) -> str:
    names = (f"{name}.old{number if number > 1 else ''}" for number in count(1))
    return next(free for free in names if not os.path.lexists(folder / free))
