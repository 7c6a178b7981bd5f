"""The loader refuses each job that could leave its memory, and says which one it is."""

from dataclasses import replace

import numpy as np
import pytest

from neutronkit.errors import NeutronKitError
from neutronkit.microcode import (
    ABSENT,
    Binary,
    BinaryFunction,
    Conv,
    Copy,
    Element,
    Fill,
    Lookup,
    Program,
    Space,
    View,
    encode,
)
from neutronkit.runtime.driver import validate
from support.machines import run_program

TCM_BYTES = 1024


def tcm(shape=(1, 4, 4, 4), address=0, **fields):
    return View.dense(Space.TCM, address, shape)._replace(**fields)


LIMITS = {"output_min": -128, "output_max": 127}
COPY = Copy(input=tcm(), output=tcm(address=64))
CONV = Conv(input=tcm(), weights=tcm([256 + 64], 128), output=tcm(address=64), **LIMITS)
ADD = Binary(a=tcm(), b=tcm([4]), output=tcm(), function=BinaryFunction.ADD, **LIMITS)
LOOKUP = Lookup(input=tcm(), table=tcm([256], 64), output=tcm())


def load(*jobs):
    sizes = {"tcm_bytes": TCM_BYTES, "input_bytes": (64,), "constants": bytes(64)}
    return validate(encode(Program(target="test", ticks=(jobs,), **sizes)))


def test_operands_may_touch_both_ends_of_their_memory():
    backwards = tcm(address=3, strides=(64, 16, 4, -1))
    last = tcm(address=TCM_BYTES - 64)
    assert load(CONV, ADD, LOOKUP, Copy(input=backwards, output=last)).target == "test"


@pytest.mark.parametrize(
    ("job", "fields", "message"),
    [
        (COPY, {"output": tcm(address=TCM_BYTES - 63)}, "'output' reaches outside"),
        (COPY, {"input": tcm(address=-1)}, "'input' reaches outside"),
        (COPY, {"input": tcm(address=2, strides=(64, 16, 4, -1))}, "reaches outside"),
        (COPY, {"input": tcm(strides=(0, 2**31 - 1, 2**31 - 1, 2))}, "reaches outside"),
        (COPY, {"input": tcm(space=Space.INPUT, slot=1)}, "reaches outside"),
        (COPY, {"input": tcm(space=Space.SCRATCH)}, "reaches outside"),
        (COPY, {"input": tcm(ring_rows=65, ring_start=64)}, "reaches outside"),
        (COPY, {"input": tcm(ring_rows=3)}, "rolling buffer"),
        (COPY, {"input": tcm(ring_rows=4, ring_start=4)}, "rolling buffer"),
        (COPY, {"input": tcm((1, 0, 4, 4))}, "impossible shape"),
        (COPY, {"input": tcm((2**16,) * 4, strides=(0,) * 4)}, "impossible shape"),
        (COPY, {"input": tcm(space=9)}, "unknown kind"),
        (COPY, {"input": tcm(space=Space.NONE)}, "in no memory"),
        (COPY, {"output": tcm(space=Space.CONSTANT)}, "read-only"),
        (COPY, {"output": tcm(space=Space.INPUT)}, "read-only"),
        (COPY, {"input": ABSENT}, "differ in shape"),
        (COPY, {"input": tcm(element=Element.INT16)}, "element size"),
        (CONV, {"kernel_width": 3}, "weights do not match"),
        (CONV, {"output": tcm((1, 1, 1, 17))}, "weights do not match"),
        (CONV, {"stride_x": 0}, "window"),
        (CONV, {"dilation_y": 2**30}, "window"),
        (CONV, {"groups": 3}, "groups"),
        (CONV, {"partial": tcm()}, "partial sums"),
        (CONV, {"rounding": 99}, "'rounding' has an unknown value"),
        (CONV, {"output_max": 128}, "limits"),
        (ADD, {"b": tcm([3])}, "broadcast"),
        (ADD, {"left_shift": 32}, "shift"),
        (LOOKUP, {"table": tcm([255])}, "256"),
    ],
)
def test_a_bad_job_is_refused(job, fields, message):
    where = rf"job 1 \({type(job).__name__}\): .*"
    with pytest.raises(NeutronKitError, match=where + message):
        load(job, replace(job, **fields))


def test_every_flipped_bit_is_noticed_or_harmless():
    code = encode(Program(target="test", ticks=((COPY,),), tcm_bytes=TCM_BYTES, constants=b"12"))
    compiler_version = range(8, 40)  # only ever shown
    for position in set(range(len(code))) - set(compiler_version):
        damaged = bytearray(code)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(NeutronKitError, match=r"damaged|version mismatch"):
            validate(bytes(damaged))


def test_unknown_kernels_are_named(monkeypatch):
    monkeypatch.setenv("NEUTRONKIT_KERNELS", "sse9")
    with pytest.raises(NeutronKitError, match=r"no kernels called 'sse9'.*portable"):
        load(COPY)


def test_a_rolling_buffer_wraps_and_strides_may_be_zero_or_negative():
    rows = View.dense(Space.CONSTANT, 0, (1, 3, 1, 2))._replace(ring_rows=4, ring_start=2)
    mirrored_twice = rows._replace(address=1, shape=(1, 3, 2, 2), strides=(0, 2, 0, -1))
    jobs = (
        Copy(input=mirrored_twice, output=View.dense(Space.OUTPUT, 0, (3, 2, 2))),
        Fill(output=View.dense(Space.OUTPUT, 2, [2], Element.INT16, slot=1), value=-2),
    )
    program = Program(target="test", ticks=(jobs,), constants=b"abcdefgh", output_bytes=(12, 8))
    copied, filled = run_program(program, "portable")
    assert copied == b"fefehghgbaba"
    assert np.frombuffer(filled, np.int16).tolist() == [0, -2, -2, 0]
