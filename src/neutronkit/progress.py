"""How long work tells whoever is listening how far it has come. Stages never print."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]
"""Given a task's label and total, shows the task for as long as its context lasts."""

_listener: ContextVar[Listener | None] = ContextVar("progress listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def task(label: str, total: float | None = None) -> Iterator[Advance]:
    """A piece of work. Call the context's value with each amount that is done.

    It also decorates each public function, since nothing is shown while no task runs.
    """
    listener = _listener.get()
    with listener(label, total) if listener else nullcontext(lambda _amount: None) as advance:
        yield advance


def stages(*names: str) -> Callable[[], AbstractContextManager[Advance]]:
    """A function that gives the task of the next stage."""
    labels = (f"Stage {at} of {len(names)}, {name}" for at, name in enumerate(names, 1))
    return lambda: task(next(labels))


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate over `items` as a task."""
    # One item has no share that is done, and would hide the shares of the tasks within it.
    if total is None and isinstance(items, Sized) and len(items) > 1:
        total = len(items)
    with task(label, total) as advance:
        for item in items:
            yield item
            advance(1)
