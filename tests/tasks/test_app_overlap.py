import itertools
import threading
from contextlib import closing

import pytest

from neutronkit.tasks.app.overlap import Stopwatch, overlapped


def test_every_item_passes_every_stage_in_order():
    stages = {"a": lambda item: item.append("a"), "b": lambda item: item.append("b")}
    watch = Stopwatch()
    items = list(overlapped(([n] for n in range(200)), stages, watch))
    assert items == [[n, "a", "b"] for n in range(200)]
    assert all(watch.counts[what] == 200 for what in ("read", "a", "b", "output", "delay"))


def test_the_stages_run_at_the_same_time():
    """Item 0 leaves the last stage only once items 1 and 2 are in the earlier ones."""
    together = threading.Barrier(3, timeout=20)
    stages = {str(n): lambda item, n=n: item == 2 - n and together.wait() for n in range(3)}
    assert list(overlapped(range(5), stages, Stopwatch())) == [0, 1, 2, 3, 4]


def test_a_file_is_read_only_a_few_items_ahead_and_the_threads_end():
    source, before = itertools.count(), threading.active_count()
    with closing(overlapped(source, {"a": id, "b": id}, Stopwatch())) as items:
        assert list(itertools.islice(items, 50)) == list(range(50))
    assert next(source) <= 50 + 6 and threading.active_count() == before


def test_of_a_live_source_a_busy_stage_gets_the_newest():
    is_busy, has_ended = threading.Event(), threading.Event()

    def source():
        yield 0
        is_busy.wait()
        yield from range(1, 100)
        has_ended.set()

    def stage(item):
        seen.append(item)
        is_busy.set()
        has_ended.wait()

    seen = []
    assert list(overlapped(source(), {"a": stage}, Stopwatch(), is_live=True))[-1] == 99
    assert seen == [0, 99]


def test_an_error_comes_after_the_items_before_it():
    seen = []
    with pytest.raises(ZeroDivisionError):
        for item in overlapped(range(99), {"a": lambda n: 1 / (n - 3), "b": id}, Stopwatch()):
            seen.append(item)
    assert seen == [0, 1, 2]
