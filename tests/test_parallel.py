import threading

import pytest

from neutronkit.evaluation import workload
from neutronkit.parallel import map_in_order


def test_results_keep_their_order_although_the_first_finishes_last():
    second_is_done = threading.Event()

    def square(number):
        if number == 0:
            assert second_is_done.wait(10)
        if number == 1:
            second_is_done.set()
        return number**2

    assert list(map_in_order([square, square], range(6))) == [0, 1, 4, 9, 16, 25]


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_in_order([lambda number: 1 / number] * 2, [2, 1, 0, 3]))


def test_a_model_too_large_for_two_copies_gets_the_cores_as_threads(monkeypatch):
    monkeypatch.setattr(workload, "core_count", lambda: 8)
    monkeypatch.setattr(workload, "effort", lambda multiplications: multiplications)
    assert workload.threads_each(2e10, sessions=1) == 8
    assert workload.threads_each(2e10, sessions=4) == 2
    assert workload.threads_each(3e8, sessions=1) == 1
