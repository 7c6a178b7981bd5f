"""Count the instructions that the firmware's audio front ends take on an emulated Cortex-M33.

    python benchmarks/firmware_cost.py

The model is a stand-in that costs almost nothing. An instruction takes at least a cycle.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from neutronkit import tasks
from neutronkit.firmware import write_firmware
from neutronkit.frontends.audio import parse_features
from neutronkit.graph import Builder, Quant
from neutronkit.tasks.task import Task
from neutronkit.tflite import read_model, write_model
from support.cortex_m33 import compile_program, run_program
from support.sounds import speech_like

SHAPES = {
    "mlperf-kws": (1, 49, 10),
    "mlperf-ad": (1, 640),
    "mlperf-sww": (1, 30, 40),
    "micro-speech": (1, 49, 40),
    "microwakeword": (1, 3, 40),
}
# With -icount, an instruction lasts a nanosecond, and SysTick counts down at the board's 20 MHz.
INSTRUCTIONS_PER_TICK = 50
MAIN = """volatile uint32_t *systick = (volatile uint32_t *)0xE000E010;
    m_init(); m_feed(data, 16000);
    systick[1] = 0xFFFFFF; systick[2] = 0; systick[0] = 5;
    m_feed(data + 16000, 32000);
    uint32_t ticks = 0xFFFFFF - systick[2]; report(ticks);"""


def main():
    sound = (speech_like(48000) * 32768).astype(np.int16)
    print("| Preset | Million instructions for a second of sound |\n|---|--:|")
    for preset, shape in SHAPES.items():
        b = Builder()
        x = b.input("x", shape, np.int8, Quant.of(0.1))
        model = read_model(write_model(b.finish(b.slice(x, 1, 0, 1))))
        task = Task(front_end=parse_features(preset).fitted(shape))
        firmware = write_firmware("m", write_model(tasks.attach(model, task)))
        with tempfile.TemporaryDirectory() as folder:
            program = compile_program(Path(folder), {"m": firmware}, MAIN, sound, "-O2")
            (ticks,) = run_program(program, flags=["-icount", "shift=0,sleep=off"]).reports
        instructions = int.from_bytes(ticks, "little") * INSTRUCTIONS_PER_TICK
        print(f"| `{preset}` | {instructions / 2e6:.0f} |")


if __name__ == "__main__":
    main()
