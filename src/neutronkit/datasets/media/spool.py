"""Arrays that wait in a temporary file, so that they take no memory."""

import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import numpy as np

from neutronkit.graph import Array

_MOST_CACHED_BYTES = 1 << 30
_LEAST_BYTES = 1 << 14


class Spool:
    """The file has no name, and goes when the last of its readers does."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0
        self._lock = threading.Lock()

    def keep(self, array: Array) -> Callable[[], Array]:
        """Store an array, and return the function that reads it back."""
        shape, dtype, length = array.shape, array.dtype, array.nbytes
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="neutronkit-")  # noqa: SIM115
                weakref.finalize(self, _close, self._file)
            start = self._file.seek(self._size)
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._file.flush()
            self._size += length

        def read() -> Array:
            assert self._file is not None
            with self._lock:
                self._file.seek(start)
                return np.frombuffer(self._file.read(length), dtype).reshape(shape)

        return read

    def keep_if_room(self, array: Array) -> Callable[[], Array] | None:
        if self._size + array.nbytes <= _MOST_CACHED_BYTES:
            with suppress(OSError):
                return self.keep(array)
        return None

    def put_away(self, array: Array) -> Callable[[], Array]:
        """A small array stays in memory, as does any once the file or the disk is full."""
        return (array.nbytes >= _LEAST_BYTES and self.keep_if_room(array)) or array.view

    def cached(self, compute: Callable[[], Array]) -> Callable[[], Array]:
        """Compute an array once, or every time if the cache or the disk is full."""
        stored: Callable[[], Array] | None = None

        def read() -> Array:
            nonlocal stored
            if stored:
                return stored()
            array = compute()
            stored = self.keep_if_room(array)
            return array

        return read


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):
        file.close()
