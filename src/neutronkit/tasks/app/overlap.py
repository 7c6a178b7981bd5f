"""Running stages side by side, so that the frame rate is that of the slowest.

Each stage has a thread, and one sample may wait between two. OpenCV, Pillow, NumPy and TFLite
release Python's lock while they work.
"""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")
_PATIENCE = 2.0  # seconds for a thread to end. One that waits for a dead camera never does.


class Stopwatch:
    """Adds up each stage's time, and the delay from reading an item to the end of its output."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()

    def add(self, what: str, start: float) -> None:
        self.seconds[what] += time.perf_counter() - start
        self.counts[what] += 1

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(what, start)

    def milliseconds(self, what: str) -> float:
        return 1000 * self.seconds[what] / max(1, self.counts[what])

    def summary(self, stages: Iterable[str]) -> str:
        means = (f"{name} {self.milliseconds(name):.1f} ms" for name in ("read", *stages, "output"))
        rate = self.counts["output"] / self.seconds["all"]
        return (
            f"Mean times: {', '.join(means)}; {rate:.1f} frames a second, "
            f"each out {self.milliseconds('delay'):.0f} ms after it was read."
        )


class _Handover(Generic[Item]):
    """Room for one item. If it is leaky, a new item replaces one that still waits."""

    def __init__(self, is_leaky: bool) -> None:
        self._is_leaky = is_leaky
        self._waiting: list[Item] = []
        self._is_closed = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def put(self, item: Item) -> bool:
        """False once nobody takes items any more."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_leaky or self._is_closed or not self._waiting)
            if not self._is_closed:
                self._waiting = [item]
                self._changed.notify_all()
            return not self._is_closed

    def close(self, error: BaseException | None = None) -> None:
        with self._changed:
            self._is_closed, self._error = True, error
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                if not self._waiting:
                    break
                item = self._waiting.pop()
                self._changed.notify_all()
            yield item
        if self._error:
            raise self._error


def overlapped(
    source: Iterable[Item],
    stages: Mapping[str, Callable[[Item], None]],
    watch: Stopwatch,
    is_live: bool = False,
) -> Generator[Item, None, None]:
    """The items in their order, each after every stage. A stage's error is raised here.

    A file loses no item. Of a live source, each stage takes the newest and the others are dropped.
    """

    def read() -> Iterator[tuple[float, Item]]:
        start = time.perf_counter()
        for item in source:
            watch.add("read", start)
            yield time.perf_counter(), item
            start = time.perf_counter()

    def apply(name: str, items: Iterable[tuple[float, Item]]) -> Iterator[tuple[float, Item]]:
        for read_at, item in items:
            with watch.timing(name):
                stages[name](item)
            yield read_at, item

    handovers = [_Handover[tuple[float, Item]](is_live) for _ in range(len(stages) + 1)]
    makers = [read(), *map(apply, stages, handovers)]
    threads = [
        threading.Thread(target=_pump, args=pair, daemon=True)
        for pair in zip(makers, handovers, strict=True)
    ]
    try:
        with watch.timing("all"):
            for thread in threads:
                thread.start()
            for read_at, item in handovers[-1]:
                start = time.perf_counter()
                try:
                    yield item
                finally:
                    watch.add("output", start)
                    watch.add("delay", read_at)
    finally:
        for handover in handovers:
            handover.close()
        for thread in threads:
            if thread.is_alive():
                thread.join(_PATIENCE)


def _pump(items: Iterable[Item], handover: _Handover[Item]) -> None:
    try:
        for item in items:
            if not handover.put(item):
                return
    except BaseException as error:
        handover.close(error)
    else:
        handover.close()
