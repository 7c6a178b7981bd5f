"""Running the C files of firmware folders on an emulated Cortex-M33."""

import shutil
import struct
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from neutronkit.tflite import Session

HERE = Path(__file__).parent
CORE = ["-mcpu=cortex-m33", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wdouble-promotion", "-Werror"]
QEMU = "qemu-system-arm -M mps2-an505 -display none -monitor none -serial none -semihosting -kernel"
START, INVOKE, INPUT, REPORT = range(4)

needs_emulator = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")),
    reason="no gcc-arm-none-eabi or qemu-system-arm",
)


@dataclass
class Run:
    inputs: list = field(default_factory=list)
    """Of each run of a model, as are `outputs`."""
    outputs: list = field(default_factory=list)
    reports: list = field(default_factory=list)


def compile_program(folder, firmwares, main, data=None, level="-O1"):
    """`firmwares` are by name. `main` is the body of main(), and finds `data` in a C array."""
    for name, firmware in firmwares.items():
        for file, contents in firmware.files.items():
            (folder / file).write_bytes(contents)
        stand_in = (HERE / "interpreter.c").read_text()
        stand_in = stand_in.replace("nk_", f"{name}_").replace("NK_", f"{name.upper()}_")
        (folder / f"{name}_stand_in.c").write_text(stand_in)
    lines = [f'#include "{header}.h"' for header in ("host", *(f"{n}_model" for n in firmwares))]
    if data is not None:
        (folder / "data.bin").write_bytes(data.tobytes())
        kind = "float" if data.dtype.kind == "f" else f"{data.dtype}_t"
        lines += [
            r'__asm__(".section .rodata\n.balign 4\ndata: .incbin \"data.bin\"\n.text");',
            f"extern const {kind} data[{data.size}];",
        ]
    lines += ["int main(void) {", main, "return 0;", "}\n"]
    (folder / "main.c").write_text("\n".join(lines))
    sources = [*folder.glob("*.c"), HERE / "host.c", HERE / "start.c"]
    linking = ["--specs=rdimon.specs", "-T", HERE / "memory.ld", "-lm", "-o", "program.elf"]
    command = ["arm-none-eabi-gcc", *CORE, *STRICT, level, "-I", HERE, *sources, *linking]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "program.elf"


def run_program(program, spoil=lambda outputs: outputs, flags=()):
    run, sessions = Run(), {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*QEMU.split(), program, *flags], **pipes) as qemu:
        (watchdog := threading.Timer(60, qemu.kill)).start()

        def messages():
            while header := qemu.stdout.read(8):
                what, size = struct.unpack("<II", header)
                yield what, qemu.stdout.read(size)

        try:
            for what, data in (stream := messages()):
                if what == START:
                    sessions[data] = Session(data)
                elif what == REPORT:
                    run.reports.append(data)
                else:
                    ports = sessions[data].inputs
                    inputs = [
                        np.frombuffer(next(stream)[1], t.dtype).reshape(t.shape) for t in ports
                    ]
                    run.inputs.append(inputs)
                    run.outputs.append(spoil(sessions[data].run(inputs)))
                    qemu.stdin.write(b"".join(x.tobytes() for x in run.outputs[-1]))
                    qemu.stdin.flush()
        finally:
            watchdog.cancel()
    assert qemu.returncode == 0
    return run
