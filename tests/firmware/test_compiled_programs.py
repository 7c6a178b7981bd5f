"""What the compiler makes of real operators, on each set of kernels."""

import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from neutronkit.runtime.libraries import library_path
from support.delegate import programs_of
from support.exactness import assert_bit_exact, compile_whole
from support.machines import VECTOR_KERNELS, run_program, run_replay
from support.operator_cases import CASES

SOME_CASES = CASES[::7]


@cache
def compiled(case):
    model, samples = case.make(ties=True)
    (program,) = programs_of(compile_whole(model).model)
    inputs = [array.tobytes() for array in samples[0]]
    # The program may take the model's inputs in another order.
    inputs.sort(key=lambda data: program.input_bytes.index(len(data)))
    return program, inputs, run_program(program, "portable", inputs)


@pytest.mark.parametrize("case", SOME_CASES, ids=str)
def test_the_portable_kernels_equal_litert(case, monkeypatch):
    monkeypatch.setenv("NEUTRONKIT_KERNELS", "portable")
    model, samples = case.make(ties=True)
    assert_bit_exact(model, samples=samples)


@pytest.mark.parametrize("kernels", VECTOR_KERNELS)
@pytest.mark.parametrize("case", SOME_CASES, ids=str)
def test_the_vector_kernels_equal_the_portable_ones(case, kernels):
    program, inputs, expected = compiled(case)
    assert run_program(program, kernels, inputs, threads=2) == expected


def test_a_run_allocates_nothing(tmp_path):
    driver, replay = library_path("neutronkit_driver"), tmp_path / "replay"
    sanitized = b"__asan_" in driver.read_bytes()
    if platform.libc_ver()[0] != "glibc" or not shutil.which("cc") or sanitized:
        pytest.skip("needs a C compiler and glibc's own allocator")
    source = Path(__file__).with_name("replay.c")
    flags = [f"-I{driver.parent}", f"-Wl,-rpath,{driver.parent}", "-o", replay]
    subprocess.run(["cc", source, driver, *flags], check=True)
    for case in SOME_CASES:
        program, inputs, expected = compiled(case)
        assert run_replay([replay], program, inputs, threads=2)[1] == expected
