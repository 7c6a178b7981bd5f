"""A whole program, and its bytes.

    header    HEADER_FIELDS
    sizes     a uint32 for each input, output and state
    target    its name in UTF-8, padded to 4 bytes
    ticks     for each: a uint32 count, then that many jobs
    constants at a multiple of 64 bytes

A job is its opcode (uint8), its engine (uint8), the length of its body (uint16), and the body.
Everything is little-endian.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from neutronkit.errors import NeutronKitError
from neutronkit.microcode.job import OPCODES, Job
from neutronkit.version import __version__

MAGIC = b"NKMC"
#: Raised by each release that adds an opcode, a field or a value of an enum.
FORMAT_VERSION = 1

#: Names and `struct` codes. The first three keep their place in every format, so that any
#: runtime can say where a program that it cannot read came from.
HEADER_FIELDS = {
    "magic": "4s",
    "format": "I",
    "compiler_version": "32s",
    "checksum": "I",  # the CRC-32 of all later bytes
    "header_bytes": "I",
    "total_bytes": "I",
    "tcm_bytes": "I",
    "scratch_bytes": "I",
    "input_count": "I",
    "output_count": "I",
    "state_count": "I",
    "target_bytes": "I",
    "tick_count": "I",
    "constants_offset": "I",
    "cores": "I",
    "estimated_cycles": "Q",
}
_HEADER = struct.Struct("<" + "".join(HEADER_FIELDS.values()))
_CHECKED_FROM = 44
_COUNT = struct.Struct("<I")
_JOB = struct.Struct("<BBH")
_MAX_BYTES = 2**31 - 1

#: Jobs that may run at the same time. None may write what another reads or writes.
Tick = tuple[Job, ...]


@dataclass(frozen=True, kw_only=True)
class Program:
    """What one NPU graph compiles to."""

    target: str
    ticks: tuple[Tick, ...]
    constants: bytes = field(default=b"", repr=False)
    #: Zero on a chip that has no TCM.
    tcm_bytes: int = 0
    #: DRAM for what does not stay in TCM, or the tensor arena on a chip without one.
    scratch_bytes: int = 0
    input_bytes: tuple[int, ...] = ()
    output_bytes: tuple[int, ...] = ()
    state_bytes: tuple[int, ...] = ()
    cores: int = 1
    estimated_cycles: int = 0
    compiler_version: str = __version__
    format: int = FORMAT_VERSION

    def jobs(self) -> Iterator[Job]:
        for tick in self.ticks:
            yield from tick


def encode(program: Program) -> bytes:
    sizes = (*program.input_bytes, *program.output_bytes, *program.state_bytes)
    if max(*sizes, program.tcm_bytes, program.scratch_bytes, len(program.constants)) > _MAX_BYTES:
        raise NeutronKitError(
            "The program needs a memory of more than 2 GiB, which microcode cannot address. "
            "Use a smaller input or split the model."
        )
    target = program.target.encode()
    data = bytearray(_HEADER.size)
    data += struct.pack(f"<{len(sizes)}I", *sizes) + target + bytes(-len(target) % 4)
    for tick in program.ticks:
        data += _COUNT.pack(len(tick))
        for job in tick:
            body = job.pack()
            data += _JOB.pack(job.OPCODE, job.engine, len(body)) + body
    data += bytes(-len(data) % 64)
    header = vars(program) | {
        "magic": MAGIC,
        "compiler_version": program.compiler_version.encode(),
        "checksum": 0,
        "header_bytes": _HEADER.size,
        "total_bytes": len(data) + len(program.constants),
        "input_count": len(program.input_bytes),
        "output_count": len(program.output_bytes),
        "state_count": len(program.state_bytes),
        "target_bytes": len(target),
        "tick_count": len(program.ticks),
        "constants_offset": len(data),
    }
    _HEADER.pack_into(data, 0, *(header[name] for name in HEADER_FIELDS))
    checksum = zlib.crc32(program.constants, zlib.crc32(data[_CHECKED_FROM:]))
    _COUNT.pack_into(data, _CHECKED_FROM - 4, checksum)
    return b"".join((data, program.constants))


def identify(data: bytes) -> tuple[int, str]:
    """The format and the compiler version of a program, even one too new to decode."""
    if len(data) < _CHECKED_FROM or data[:4] != MAGIC:
        raise _damaged("it does not start as a neutronkit program")
    version, compiler = struct.unpack_from("<I32s", data, 4)
    return version, compiler.rstrip(b"\0").decode(errors="replace")


def decode(data: bytes) -> Program:
    """The inverse of `encode`. It checks the format only: the driver validates the jobs."""
    version, compiler = identify(data)
    if version > FORMAT_VERSION:
        raise NeutronKitError(
            f"Microcode version mismatch! The model has format {version} (compiler {compiler}), "
            f"but this runtime ({__version__}) reads formats up to {FORMAT_VERSION}. "
            f"Update the runtime, or compile the model again with neutronkit {__version__}."
        )
    try:
        return _decode(data, compiler)
    except (struct.error, ValueError) as error:
        raise _damaged(str(error)) from error


def _decode(data: bytes, compiler: str) -> Program:
    header = dict(zip(HEADER_FIELDS, _HEADER.unpack_from(data), strict=True))
    if header["total_bytes"] != len(data):
        raise ValueError(f"it has {len(data)} bytes, but should have {header['total_bytes']}")
    if header["checksum"] != zlib.crc32(memoryview(data)[_CHECKED_FROM:]):
        raise ValueError("its checksum is wrong")
    position = header["header_bytes"]

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        if position > header["constants_offset"]:
            raise ValueError("its jobs run into its constants")
        return data[position - count : position]

    def sizes(count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", take(4 * count))

    def job() -> Job:
        number, engine, length = _JOB.unpack(take(_JOB.size))
        if number not in OPCODES:
            raise ValueError(f"opcode {number} is unknown")
        return OPCODES[number].unpack(take(length), engine)

    inputs, outputs, states = (sizes(header[f"{x}_count"]) for x in ("input", "output", "state"))
    target = take(header["target_bytes"]).decode()
    take(-header["target_bytes"] % 4)
    ticks = tuple(tuple(job() for _ in range(*sizes(1))) for _ in range(header["tick_count"]))
    return Program(
        target=target,
        ticks=ticks,
        constants=bytes(data[header["constants_offset"] :]),
        tcm_bytes=header["tcm_bytes"],
        scratch_bytes=header["scratch_bytes"],
        input_bytes=inputs,
        output_bytes=outputs,
        state_bytes=states,
        cores=header["cores"],
        estimated_cycles=header["estimated_cycles"],
        compiler_version=compiler,
        format=header["format"],
    )


def _damaged(cause: str) -> NeutronKitError:
    return NeutronKitError(f"The microcode is damaged: {cause}. Compile the model again.")
