from dataclasses import replace
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest

from neutronkit.errors import NeutronKitError
from neutronkit.microcode import (
    DMA,
    FORMAT_VERSION,
    OPCODES,
    Copy,
    Element,
    Fill,
    Job,
    Program,
    Space,
    View,
    decode,
    encode,
    identify,
)
from neutronkit.microcode.job import opcode
from neutronkit.microcode.packing import (
    pack_conv,
    pack_depthwise,
)

VIEW = View(Space.STATE, 7, (1, 2, 3, 4), (0, -9, 8, 2), Element.INT16, 5, 4, slot=300)


def with_every_field_set(kind):
    def value(number, field):
        if field.access:
            return VIEW._replace(address=number)
        return -number if field.type is int else max(field.type)

    fields = {field.name: value(number, field) for number, field in enumerate(kind.FIELDS)}
    return kind(engine=DMA, **fields)


PROGRAM = Program(
    target="a chip of my öwn",
    ticks=(tuple(map(with_every_field_set, OPCODES.values())), ()),
    constants=b"odd",
    tcm_bytes=1,
    scratch_bytes=2,
    input_bytes=(3, 4),
    output_bytes=(5,),
    state_bytes=(6,),
    cores=7,
    estimated_cycles=2**40,
)


def test_every_field_of_every_opcode_survives_a_round_trip():
    assert decode(encode(PROGRAM)) == PROGRAM


def test_released_opcodes_and_enums_only_grow_at_their_end():
    current = {f"{n} {job.__name__}": [f.name for f in job.FIELDS] for n, job in OPCODES.items()}
    types = {field.type for job in OPCODES.values() for field in job.FIELDS} | {Space, Element}
    for kind in filter(lambda kind: issubclass(kind, IntEnum), types):
        current[kind.__name__] = [f"{member.name}={member.value}" for member in kind]
    for line in Path(__file__).with_name("released_fields.txt").read_text().splitlines():
        name, words = line.split(": ")
        assert current[name][: len(words.split())] == words.split()


def test_zeros_at_the_end_of_a_job_are_not_stored():
    job = Fill(output=VIEW)
    assert len(job.pack()) < len(replace(job, value=1).pack())
    assert Fill.unpack(job.pack(), engine=0) == job


def test_a_newer_format_can_be_identified_but_not_decoded():
    code = encode(replace(PROGRAM, format=FORMAT_VERSION + 1, compiler_version="9.1"))
    assert identify(code) == (FORMAT_VERSION + 1, "9.1")
    with pytest.raises(NeutronKitError, match=r"Microcode version mismatch!.*9\.1.*Update"):
        decode(code)


@pytest.mark.parametrize("length", [0, 3, 43, 60, 200, -1])
def test_a_truncated_program_is_an_error(length):
    with pytest.raises(NeutronKitError, match="damaged"):
        decode(encode(PROGRAM)[:length])


def test_a_memory_beyond_32_bit_addresses_is_an_error():
    with pytest.raises(NeutronKitError, match="2 GiB"):
        encode(replace(PROGRAM, scratch_bytes=2**31))


def test_an_opcode_number_is_used_once():
    with pytest.raises(ValueError, match="already Copy"):
        opcode(Copy.OPCODE)(type("Again", (Job,), {}))


def test_blocks_are_laid_out_as_documented():
    weights = np.arange(20 * 6, dtype=np.int8).reshape(20, 1, 2, 3)
    blocks = pack_conv(weights, np.arange(20) * 10, (1 << 30, -3)).blocks
    assert blocks.shape == (2, 256 + 2 * 64)
    words = blocks[1].reshape(-1, 16, 4)[:, 1]  # of channel 17
    assert words[:4].ravel().view("<i4").tolist() == [170, weights[17].sum(), 1 << 30, -3]
    assert words[4:].ravel().tolist() == [*weights[17].ravel(), 0, 0]


def test_a_depthwise_step_is_four_rows_of_a_column_and_uint8_becomes_int8():
    weights = np.arange(128, 138, dtype=np.uint8).reshape(1, 5, 2, 1)
    blocks, zero_point = pack_depthwise(weights, None, 0.5, zero_point=100)
    assert (blocks.shape, zero_point) == ((1, 256 + 4 * 64), -28)
    steps = blocks[0].reshape(-1, 16, 4)[4:, 0]
    assert steps.tolist() == [[0, 2, 4, 6], [1, 3, 5, 7], [8, 0, 0, 0], [9, 0, 0, 0]]
