"""Remembering a build's stages, by the content of what each depends on.

An entry is a pickle behind its own SHA-256, in a folder that only the user can open. It is put in
place by a rename, so builds can share the folder. Any entry may vanish or be damaged at any time.
"""

import dataclasses
import hashlib
import io
import os
import pickle
import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from neutronkit.version import __version__

T = TypeVar("T")

_MOST_BYTES = 2 << 30
_DIGEST_BYTES = 32
_PRIVATE = frozenset(["Dataset", "Sample", "Photo", "Example"])


@dataclasses.dataclass(frozen=True)
class _Scope:
    folder: Path
    key: str
    shared: Sequence[object]


_scope: ContextVar[_Scope | None] = ContextVar("cache", default=None)


@contextmanager
def _within(scope: _Scope | None) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def caching(is_on: bool) -> AbstractContextManager[None]:
    """A context in which `remembered` uses the cache, or does not."""
    return _within(_Scope(cache_folder(), _installation(), ()) if is_on else None)


def cache_folder() -> Path:
    import platformdirs

    return Path(
        os.environ.get("NEUTRONKIT_CACHE") or platformdirs.user_cache_dir("neutronkit", False)
    )


def depending_on(
    parts: Callable[[], object], shared: Sequence[object] = ()
) -> AbstractContextManager[None]:
    """A context in which every entry depends on these parts too.

    An entry may refer to the `shared` objects, such as a metric. It gets today's in their place.
    """
    scope = _scope.get()
    return _within(scope and _Scope(scope.folder, fingerprint(scope.key, parts()), shared))


def remembered(
    stage: str,
    parts: object,
    compute: Callable[[], T],
    is_current: Callable[[T], bool] = lambda _: True,
) -> T:
    """What `compute` gives. It must depend on nothing but `parts` and those of the context."""
    if (scope := _scope.get()) is None:
        return compute()
    path = scope.folder / f"{fingerprint(scope.key, stage, parts)}.entry"
    for value in _read(path, scope.shared):
        if is_current(value):
            return value  # type: ignore[no-any-return]
    value = compute()
    with suppress(OSError, RecursionError):  # a build goes on without its cache
        _write(path, value, scope.shared)
    return value


def fingerprint(*parts: object) -> str:
    """Of numbers, text, arrays, and any containers, iterators and dataclasses of those."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if hasattr(part, "__array_interface__"):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(part.tobytes())
        elif isinstance(part, bytes):
            digest.update(b"%d:" % len(part))
            digest.update(part)
        elif part is None or isinstance(part, str | int | float | os.PathLike):
            digest.update(ascii(part).encode() + b",")
        elif dataclasses.is_dataclass(part):
            add([type(part).__name__, *(getattr(part, x.name) for x in dataclasses.fields(part))])
        elif isinstance(part, Mapping):
            add(part.items())
        else:
            digest.update(b"(")
            for item in sorted(part) if isinstance(part, set | frozenset) else part:
                add(item)
            digest.update(b")")

    add(parts)
    return digest.hexdigest()


@cache
def _installation() -> str:
    """Results depend on our code, on the libraries' versions, and on the processor's rounding."""
    ours = sorted(x for x in Path(__file__).parent.rglob("*.*") if x.suffix in (".py", ".toml"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, ours)]
    libraries = sorted(x.name for entry in sys.path for x in Path(entry).glob("*.dist-info"))
    return fingerprint(__version__, stamps, libraries, sys.version, platform.node())


def _read(path: Path, shared: Sequence[object]) -> list[Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    try:
        data = memoryview(path.read_bytes())
        os.utime(path)
    except OSError:
        return []
    digest, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    is_whole = hashlib.sha256(payload).digest() == digest
    return [Unpickler(io.BytesIO(payload)).load()] if is_whole else []


def _write(path: Path, value: object, shared: Sequence[object]) -> None:
    import cloudpickle

    indices = {id(item): index for index, item in enumerate(shared) if item is not None}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            assert type(item).__name__ not in _PRIVATE, "the user's samples must not be cached"
            return indices.get(id(item))

    Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    if buffer.tell() > _MOST_BYTES // 4:
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f"{os.urandom(8).hex()}.entry")  # if it is left, it ages out
    with partial.open("wb") as file:
        file.write(hashlib.sha256(buffer.getbuffer()).digest())
        file.write(buffer.getbuffer())
    partial.replace(path)
    _evict(path.parent)


def _evict(folder: Path) -> None:
    """Those that were used longest ago go first."""
    entries = []
    for path in folder.glob("*.entry"):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > _MOST_BYTES:
            path.unlink(missing_ok=True)
