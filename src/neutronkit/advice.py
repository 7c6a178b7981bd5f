"""Advice that names a flag is given only by a command that has that flag."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_flags: ContextVar[Collection[str] | None] = ContextVar("the command's flags", default=None)


@contextmanager
def command_flags(flags: Collection[str]) -> Iterator[None]:
    """A command that runs inside another one leaves the outer command's flags in force."""
    token = _flags.set(_flags.get() or flags)
    try:
        yield
    finally:
        _flags.reset(token)


def has_flag(flag: str) -> bool:
    """Outside of a command every flag is taken to exist."""
    flags = _flags.get()
    return flags is None or flag in flags


def if_flag(flag: str, advice: str, otherwise: str = "") -> str:
    return advice if has_flag(flag) else otherwise
