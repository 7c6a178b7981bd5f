"""Reading part of a .npy, .npz or raw array, without loading the rest and without unpickling."""

import math
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of, note_input
from neutronkit.graph import Array, Shape

_READ_ERRORS = (
    *(OSError, EOFError, ValueError, TypeError, SyntaxError, TokenError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


class NamedArray:
    """An array whose shape and type are known before it is read."""

    is_sequential = False
    """Whether reaching an item means reading all before it, as in a ZIP member."""
    positions: Sequence[int] = ()
    """If it holds only some of a file's samples, where in the file each one is."""

    def __init__(
        self, name: str, shape: Shape, dtype: np.dtype[Any], read: Callable[[], Array]
    ) -> None:
        self.name, self.shape, self.dtype, self.read = name, shape, dtype, read

    def item(self, index: int, depth: int) -> Array:
        """One item of the first `depth` axes, counted as if they were a single axis."""
        return np.asarray(
            self.read()[np.unravel_index(index, self.shape[:depth]) if depth else ...]
        )


class _StoredArray(NamedArray):
    def __init__(self, name: str, open_file: Callable[[], IO[bytes]], file_bytes: int) -> None:
        self._open = open_file
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        with _reading(name), open_file() as file:
            major, _ = npy.read_magic(file)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            shape, self._column_major, dtype = read_header(file)
            self._start = file.tell()
            self.is_sequential = isinstance(file, zipfile.ZipExtFile)
        super().__init__(name, shape, dtype, self._whole)
        needed = math.prod(shape) * dtype.itemsize
        if not dtype.hasobject and not 0 <= needed <= file_bytes - self._start:
            raise NeutronKitError(f"{name}: the file is truncated. Copy or save it again.")

    def _whole(self) -> Array:
        with _reading(self.name), self._open() as file:
            return self._read(file, 0, self.shape)

    def item(self, index: int, depth: int) -> Array:
        if not depth or self._column_major:
            return super().item(index, depth)
        # The file stays open from item to item: seeking in a fresh ZIP member starts at its top.
        with _reading(self.name), self._lock:
            self._file = self._file or self._open()
            item = self._read(self._file, index, self.shape[depth:])
            if index == math.prod(self.shape[:depth]) - 1:
                self._close()
            return item

    def _read(self, file: IO[bytes], index: int, shape: Shape) -> Array:
        if self.dtype.hasobject:
            raise NeutronKitError(
                f"{self.name}: it holds pickled objects, which are never loaded. Save an array "
                "of numbers, or of names with .astype(str)."
            )
        size = math.prod(shape) * self.dtype.itemsize
        file.seek(self._start + index * size)
        values = np.frombuffer(file.read(size), self.dtype)
        return values.reshape(shape, order="F" if self._column_major else "C")

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    __del__ = _close


def in_memory(name: str, values: Any) -> NamedArray:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise NeutronKitError(f"{name}: it is not an array of numbers: {error}") from error
    return NamedArray(name, array.shape, array.dtype, lambda: array)


def open_raw(path: Path, shape: Shape, dtype: np.dtype[Any]) -> NamedArray:
    def read() -> Array:
        try:
            return np.frombuffer(path.read_bytes(), dtype).reshape(shape)
        except (OSError, ValueError) as error:
            raise NeutronKitError(f"{path}: cannot read it: {cause_of(error)}.") from error

    note_input(path)
    return NamedArray(str(path), shape, dtype, read)


def open_npy(path: Path) -> NamedArray:
    note_input(path)
    with _reading(str(path)):
        return _StoredArray(str(path), lambda: path.open("rb"), path.stat().st_size)


def open_npz(path: Path) -> dict[str, NamedArray]:
    def open_member(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # the file stays open for as long as the member
            return archive.open(name)

    note_input(path)
    with _reading(str(path)), zipfile.ZipFile(path) as archive:
        members = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
    return {
        entry.filename[:-4]: _StoredArray(
            f"{path}[{entry.filename[:-4]}]", partial(open_member, entry.filename), entry.file_size
        )
        for entry in members
    }


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise NeutronKitError(
            f"{name}: not a readable NumPy file ({cause_of(error)}). Save it again."
        ) from error
