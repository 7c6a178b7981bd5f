"""Each instruction set gives the bytes that the portable kernels give, and writes nothing else."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from neutronkit.microcode import Copy, Program, Space, View
from support.machines import VECTOR_KERNELS, run_program
from support.random_jobs import RandomJobs

COUNTS = {
    "copy": 150,
    "conv": 400,
    "depthwise": 400,
    "binary": 400,
    "every_sum": 150,
    "lookup": 40,
    "pool": 150,
    "reduce": 200,
    "resize": 80,
    "softmax": 200,
}


@cache
def case(kind):
    program = RandomJobs(seed=1).program(kind, COUNTS[kind])
    return program, run_program(program, "portable")


@pytest.mark.parametrize("kernels", VECTOR_KERNELS)
@pytest.mark.parametrize("kind", COUNTS)
def test_random_jobs(kind, kernels):
    program, expected = case(kind)
    actual = run_program(program, kernels)
    for job, ours, portable in zip(program.jobs(), actual, expected, strict=True):
        same = ours == portable
        assert same, job


@pytest.mark.parametrize("kind", COUNTS)
def test_the_random_jobs_do_not_just_saturate(kind):
    variety = [np.unique(np.frombuffer(output, np.uint8)).size for output in case(kind)[1]]
    assert np.median(variety) > 5


@pytest.mark.parametrize("size", [33, 64, 1001])
@pytest.mark.parametrize("ahead", [0, 1, 16, 31, 32])
def test_a_copy_is_right_at_any_distance_within_a_page(ahead, size):
    data = np.random.default_rng(0).bytes(size)
    places = (Space.INPUT, 0), (Space.TCM, 0), (Space.TCM, 4096 + ahead), (Space.OUTPUT, 0)
    views = [View.dense(*place, (size,)) for place in places]
    ticks = tuple((Copy(input=source, output=target),) for source, target in pairwise(views))
    sizes = {"input_bytes": (size,), "output_bytes": (size,), "tcm_bytes": 8192}
    assert run_program(Program(target="test", ticks=ticks, **sizes), "portable", [data]) == [data]


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_nothing(threads):
    program, expected = case("depthwise")
    assert run_program(program, "portable", threads=threads) == expected
