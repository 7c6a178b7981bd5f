import threading

import pytest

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
