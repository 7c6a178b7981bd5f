"""Where each model and data set comes from, and whether the copy at hand is that one."""

import hashlib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
RECIPES = {path.stem: path for path in sorted(HERE.glob("recipes/*.toml"))}


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str
    licence: str
    member: str = ""
    """What to take, if the address is of a wheel or a repository."""
    new: bool = False
    """Whether neutronkit had never been run on it before it joined the zoo."""


SOURCES = {
    name: Source(**fields)
    for name, fields in tomllib.loads((HERE / "sources.toml").read_text("utf-8")).items()
}


@cache
def checksum(path: Path) -> str:
    """A file's SHA-256. A folder's is that of its files' checksums, in the order of their paths."""
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    files = sorted((file for file in path.rglob("*") if file.is_file()), key=Path.as_posix)
    return hashlib.sha256("".join(map(checksum, files)).encode()).hexdigest()


def problem_with(path: Path) -> str | None:
    source = SOURCES[path.name]
    if path.exists() and checksum(path) == source.sha256:
        return None
    state = "has another checksum" if path.exists() else "is missing"
    return f"{path} {state}. It is {source.member or 'the file'} at {source.url}"
