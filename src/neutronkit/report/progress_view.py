"""Showing long work: a line that updates on a terminal, and plain lines in a log."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from neutronkit.progress import Advance, listening
from neutronkit.report.console import printable

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_UPDATES = 4.0, 0.25


@dataclass(frozen=True)
class Progress:
    steps: tuple[str, ...]
    """What is running, from the stage of a build down to its smallest part."""
    seconds: float
    """Since the work began."""
    fraction: float | None
    """How much is done of the last step, if its size is known."""
    seconds_left: float | None
    """Of that step. It is an estimate, from the rate so far."""

    def __str__(self) -> str:
        text = ": ".join(self.steps)
        if self.fraction is None or self.seconds_left is None:
            return f"{text} ({self.seconds:.0f} s so far)"
        return f"{text}, {self.fraction:.0%} (about {self.seconds_left:.0f} s left)"


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    done: float = 0.0
    began: float = field(default_factory=time.monotonic)

    def advance(self, amount: float) -> None:
        self.done += amount


@contextmanager
def show_progress(callback: Callable[[Progress], object] | None = None) -> Iterator[None]:
    """Report on any long work in this block: to `callback`, from a thread, or else on stderr."""
    tasks, began, ended = list[_Task](), time.monotonic(), threading.Event()
    is_log = callback is None and not sys.stderr.isatty()
    show = callback or (_print_line if is_log else _update_line)
    lock, is_shown = threading.Lock(), False

    @contextmanager
    def listener(label: str, total: float | None) -> Iterator[Advance]:
        nonlocal is_shown
        tasks.append(task := _Task(label, total))
        try:
            yield task.advance
        finally:
            with lock:
                tasks.remove(task)
                if is_shown and not tasks and show is _update_line:  # results may follow
                    _update_line(None)
                    is_shown = False

    # A clock drives it, as native code can run for minutes without a word.
    def report() -> None:
        nonlocal is_shown
        while not ended.wait(_SECONDS_BETWEEN_LINES if is_log else _SECONDS_BETWEEN_UPDATES):
            with lock:
                if tasks:
                    show(_progress(tasks[:], began))
                    is_shown = True

    threading.Thread(target=report, daemon=True).start()
    try:
        with listening(listener):
            yield
    finally:
        ended.set()


def _progress(tasks: list[_Task], began: float) -> Progress:
    """The outermost task that has a size covers those within it."""
    now, labels = time.monotonic(), dict[str, None]()  # a function and its loop may share a label
    for task in tasks:
        labels[task.label] = None
        if task.total:
            share = min(task.done / task.total, 1)
            left = (now - task.began) * (1 - share) / share if share else None
            return Progress(tuple(labels), now - began, share, left)
    return Progress(tuple(labels), now - began, None, None)


def _print_line(progress: Progress) -> None:
    print(progress, file=sys.stderr, flush=True)


def _update_line(progress: Progress | None) -> None:
    width = shutil.get_terminal_size().columns - 1
    text = "" if progress is None else printable(str(progress))[:width]
    print(f"\r{text:<{width}}\r", end="", file=sys.stderr, flush=True)
