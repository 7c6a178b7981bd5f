"""Reading inputs with clear errors, and writing outputs whole or not at all."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import IO, ParamSpec, TypeVar

from neutronkit.errors import NeutronKitError
from neutronkit.limits import MAX_FILE_BYTES

PathLike = str | os.PathLike[str]

_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Loaded:
    """An input's bytes, and the name by which messages call it."""

    name: str
    data: bytes
    path: Path | None = None


Source = PathLike | bytes | Loaded
"""A file's path, or its contents."""


def name_of(source: Source, what: str = "model") -> str:
    """What messages call an input."""
    if isinstance(source, Loaded):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{what} bytes>"


def read_source(source: Source, what: str = "model") -> Loaded:
    """Read a file, or accept its bytes. `what` is the word for it in messages."""
    if isinstance(source, Loaded):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        loaded = Loaded(name_of(source, what), bytes(source))
    elif isinstance(source, str | os.PathLike):
        loaded = Loaded(name_of(source), _read(Path(source), what), Path(source))
    else:
        raise NeutronKitError(f"the {what} must be a path or bytes, not {type(source).__name__}.")
    if not loaded.data:
        raise NeutronKitError(f"{loaded.name}: the {what} is empty. Copy or export it again.")
    if loaded.data.startswith(_LFS_POINTER):
        raise NeutronKitError(
            f"{loaded.name}: this is a Git LFS pointer, not the {what}. "
            "Run `git lfs pull` in its repository."
        )
    return loaded


def _read(path: Path, what: str) -> bytes:
    note_input(path)
    try:
        if path.is_dir():
            raise NeutronKitError(f"{path}: this is a folder. Give the {what} file itself.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise NeutronKitError(f"{path}: the {what} is larger than the limit of 2 GiB.")
        return path.read_bytes()
    except FileNotFoundError:
        raise NeutronKitError(f"{path}: no such file. Check the path of the {what}.") from None
    except (OSError, ValueError) as error:
        raise NeutronKitError(f"{path}: cannot read the {what}: {cause_of(error)}.") from error


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def cause_of(error: Exception) -> str:
    """An operating system error in words, without its number or path."""
    return str(getattr(error, "strerror", None) or error)


_Identity = tuple[int, int, int]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass
class _Ledger:
    """The files that one command has read, and the existing ones that it means to replace."""

    inputs: set[_Identity] = field(default_factory=set)
    outputs: dict[_Identity, Path] = field(default_factory=dict)
    paths: list[PathLike] = field(default_factory=list)
    """The inputs again, in the order in which they were read."""
    written: set[_Identity | None] = field(default_factory=set)


_ledger: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


def protects_inputs(command: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """While `command` runs, refuse as an output any file that it reads.

    This covers the inputs that no argument names, such as external weights and a folder's samples.
    """

    @wraps(command)
    def protected(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        token = _ledger.set(_ledger.get() or _Ledger())
        try:
            return command(*args, **kwargs)
        finally:
            _ledger.reset(token)

    return protected


def note_input(path: PathLike) -> None:
    """Record that the running command reads this file, and refuse if it is also an output."""
    ledger = _ledger.get()
    if ledger and (identity := _identity(path)) and identity not in ledger.written:
        if identity in ledger.outputs:
            raise _replaces_input(ledger.outputs[identity])
        ledger.inputs.add(identity)
        ledger.paths.append(path)


def files_read() -> list[PathLike]:
    """By the running command, so far."""
    ledger = _ledger.get()
    return ledger.paths[:] if ledger else []


def _note_output(path: Path) -> None:
    ledger = _ledger.get()
    if ledger and (identity := _identity(path)):
        if identity in ledger.inputs:
            raise _replaces_input(path)
        ledger.outputs[identity] = path


def _identity(path: PathLike) -> _Identity | None:
    """The same for every name of a regular file. The time tells a reused inode apart."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    is_regular = stat.S_ISREG(status.st_mode)
    return (status.st_dev, status.st_ino, status.st_mtime_ns) if is_regular else None


def _replaces_input(path: Path) -> NeutronKitError:
    return NeutronKitError(f"{path}: the output would replace an input. Name another file.")


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy an input.

    Inputs that are not paths, and outputs that are None, are ignored.
    """
    sources = {_place(item) for item in inputs if isinstance(item, str | os.PathLike)}
    earlier, writable = set[object](), set[Path]()
    for path in (Path(output) for output in outputs if output is not None):
        if (place := _place(path)) in sources:
            raise _replaces_input(path)
        _note_output(path)
        if place in earlier:
            raise NeutronKitError(f"{path}: two outputs have this path. Give each its own.")
        if os.path.isdir(path):
            raise NeutronKitError(f"{path}: this is a folder. Give the output a file name.")
        if not os.path.isdir(path.parent):
            raise NeutronKitError(f"{path}: the folder {path.parent} does not exist. Create it.")
        is_staged = os.path.isfile(path) or not os.path.exists(path)  # a device is written in place
        if is_staged and (folder := Path(os.path.realpath(path)).parent) not in writable:
            _check_writable(folder, path)
            writable.add(folder)
        earlier.add(place)


def _check_writable(folder: Path, output: Path) -> None:
    """Try it: permissions do not tell of a full disk, or of what a network share allows."""
    probe = _hidden_name(folder)
    with _writing(output):
        try:
            probe.mkdir()
        finally:
            with suppress(OSError):
                probe.rmdir()


def _hidden_name(folder: Path) -> Path:
    return folder / f".neutronkit-{os.urandom(8).hex()}"


def _place(path: PathLike) -> object:
    """The same for every name of a file, whether it exists yet or not."""
    try:
        status = os.stat(Path(path))
    except OSError:
        return os.path.realpath(path)
    except ValueError:  # a flag's text that cannot be a path
        return path
    return status.st_dev, status.st_ino


def write_file(path: PathLike, data: bytes | str) -> None:
    write_files({Path(path): data})


def write_files(files: Mapping[Path, bytes | str]) -> None:
    """Write all the files or none. Text is written as UTF-8."""
    with Outputs() as outputs:
        for path, data in files.items():
            outputs.write(path, data)


class Outputs:
    """Files that take their places together, when the `with` block ends without an error."""

    def __init__(self) -> None:
        self._staging: dict[Path, Path] = {}  # a destination folder: its hidden subfolder
        self._staged: dict[Path, Path] = {}  # a destination: its finished contents

    def __enter__(self) -> "Outputs":
        return self

    def write(self, path: PathLike, data: bytes | str | IO[bytes]) -> None:
        _note_output(Path(path))
        with _writing(path):
            if os.path.exists(path) and not os.path.isfile(path):
                _fill(Path(path), data)  # a device or a pipe must not be replaced
                return
            destination = Path(os.path.realpath(path))  # write through a symbolic link
            staged = self._staging_for(destination.parent) / destination.name
            _fill(staged, data)
            if destination.exists():
                shutil.copymode(destination, staged)
            self._staged[destination] = staged
            if ledger := _ledger.get():
                ledger.written.add(_identity(staged))

    def _staging_for(self, folder: Path) -> Path:
        # A rename is atomic only within one file system, so stage beside the destination.
        if folder not in self._staging:
            # Recorded before it exists, so that an interrupt at any moment still removes it.
            self._staging[folder] = _hidden_name(folder)
            self._staging[folder].mkdir()
        return self._staging[folder]

    def _put_in_place(self) -> None:
        for destination, staged in self._staged.items():
            with _writing(destination):
                if staged.exists():
                    os.replace(staged, destination)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._put_in_place()
        except KeyboardInterrupt:
            self._put_in_place()  # too late to keep the old set, so complete the new one
            raise
        finally:
            for staging in self._staging.values():
                shutil.rmtree(staging, ignore_errors=True)


def _fill(path: Path, data: bytes | str | IO[bytes]) -> None:
    contents = data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data
    if isinstance(contents, bytes | bytearray | memoryview):
        path.write_bytes(contents)
    else:
        with path.open("wb") as file:
            shutil.copyfileobj(contents, file)


@contextmanager
def output_folder(path: PathLike) -> Iterator[Path]:
    """Create a folder if need be. If the block fails, remove what was created and is empty."""
    folder = Path(path)
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise NeutronKitError(f"{folder}: this is a file. Give the output a folder's name.")
    created = [part for part in (folder, *folder.parents) if not os.path.exists(part)]
    try:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        _check_writable(folder, folder)
        yield folder
    except BaseException:
        for part in created:
            with suppress(OSError):
                part.rmdir()
        raise


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise NeutronKitError(f"{os.fspath(path)}: cannot write: {cause_of(error)}.") from error
