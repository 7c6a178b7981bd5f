"""Replacing a set of files on a board, all together or not at all. See scripts/install.sh."""

import io
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from neutronkit.board.ssh import Board, ConnectionFailed, check_path
from neutronkit.files import sha256

Action = Literal["update", "copy", "recover", "rollback"]

_SLOWEST_BYTES_PER_SECOND = 20_000


@dataclass(frozen=True)
class Upload:
    path: str
    data: bytes
    executable: bool = False


@dataclass(frozen=True)
class Outcome:
    unchanged: bool
    restored: tuple[str, ...]
    recovered: tuple[str, ...]
    """Which interrupted actions were finished first."""


def install(
    board: Board,
    state: str,
    action: Action,
    uploads: Sequence[Upload] = (),
    removals: Sequence[str] = (),
) -> Outcome:
    """`state` is the folder on the board that holds this set's journal and backups."""
    archive = _archive(uploads, removals) if uploads else b""
    seconds = 300 + len(archive) / _SLOWEST_BYTES_PER_SECOND
    try:
        output = board.run("install.sh", state, action, stdin=archive, seconds=seconds)
    except ConnectionFailed as error:
        raise ConnectionFailed(f"{error} The same command will finish what it began.") from error
    lines = [line.partition(" ") for line in output.splitlines()]
    return Outcome(
        unchanged=any(key == "unchanged" for key, _, _ in lines),
        restored=tuple(value for key, _, value in lines if key == "restored"),
        recovered=tuple(value for key, _, value in lines if key == "recovered"),
    )


def _archive(uploads: Sequence[Upload], removals: Sequence[str]) -> bytes:
    """Members are numbered, so no name of the user's reaches tar or sha256sum."""
    members = {}
    for number, upload in enumerate(uploads):
        members[f"{number}.new"] = upload.data, 0o755 if upload.executable else 0o644
    for number, path in enumerate([*(upload.path for upload in uploads), *removals]):
        check_path(path)
        members[f"{number}.path"] = path.encode(errors="surrogateescape"), 0o644
    return checked_archive(members)


def checked_archive(members: Mapping[str, tuple[bytes, int]]) -> bytes:
    """A tar archive of files, each given by its contents and its mode, and of their SHA256SUMS."""
    sums = (f"{sha256(data)}  {name}\n" for name, (data, _) in members.items())
    # The checksums come first: if they are cut short, no file that they name has arrived.
    members = {"SHA256SUMS": ("".join(sums).encode(), 0o644), **members}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, (data, mode) in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), mode
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
