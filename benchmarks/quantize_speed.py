"""Time and memory to calibrate and quantize a model, beside ai-edge-quantizer and TensorFlow.

    python benchmarks/quantize_speed.py FLOAT.tflite PHOTOS [--peer PYTHON] [--tf219 PYTHON]

Each tool runs in a process of its own on the same .bin files, with one thread for linear algebra.
Imports are not counted. Our time includes the histograms, and writing and reading the profile.
Ratios are to the faster peer.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from neutronkit.datasets import Preprocessing, open_dataset
from neutronkit.tflite import read_model

TIMED = """
import re, sys, time
from pathlib import Path
{imports}
model, start, cpu = sys.argv[1], time.perf_counter(), time.process_time()
{work}
peak = re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]
print(time.perf_counter() - start, time.process_time() - cpu, int(peak) * 1024 / 1e6)
"""
OURS = "from neutronkit import profile, quantize"
PLAIN = """
profile(model, "in", output="p.csv")
quantize(model, "p.csv", output="q.tflite")
"""
REFINE = 'quantize(model, dataset="in", refine=True, output="r.tflite")'
PEER_IMPORTS = """
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
"""
PEER = """
interpreter = Interpreter(model)
(key, signature), = interpreter.get_signature_list().items()
shape = interpreter.get_input_details()[0]["shape"]
files = sorted(Path("in").iterdir())
samples = [{signature["inputs"][0]: np.fromfile(f, np.float32).reshape(shape)} for f in files]
tool = quantizer.Quantizer(model, recipe.static_wi8_ai8())
Path("peer.tflite").write_bytes(tool.quantize(tool.calibrate({key: samples})).quantized_model)
"""
TENSORFLOW_IMPORTS = """
import numpy as np, tensorflow as tf
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize import calibrator
"""
TENSORFLOW = """
shape = tf.lite.Interpreter(model).get_input_details()[0]["shape"]
samples = lambda: ([np.fromfile(f, np.float32).reshape(shape)] for f in Path("in").iterdir())
calibrated = calibrator.Calibrator(Path(model).read_bytes()).calibrate(samples)
Path("tensorflow.tflite").write_bytes(convert.mlir_quantize(calibrated, fully_quantize=True))
"""


def timed(python: str, imports: str, work: str, model: Path, folder: str) -> list[float]:
    command = [python, "-c", TIMED.format(imports=imports, work=work), model.resolve()]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return [float(word) for word in done.stdout.split()[-3:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--peer", metavar="PYTHON", help="one that has ai-edge-quantizer")
    parser.add_argument("--tf219", metavar="PYTHON", help="one that has TensorFlow 2.19")
    parser.add_argument("--samples", type=int, default=200)
    args = parser.parse_args()
    tools = {"ai-edge-quantizer": (args.peer, PEER_IMPORTS, PEER)} if args.peer else {}
    if args.tf219:
        tools["TensorFlow's converter"] = (args.tf219, TENSORFLOW_IMPORTS, TENSORFLOW)
    peers = [*tools]
    tools["profile and quantize"] = (sys.executable, OURS, PLAIN)
    tools["the same with `--refine`"] = (sys.executable, OURS, REFINE)
    inputs = read_model(args.model).main.inputs
    photos = open_dataset(args.photos, inputs, Preprocessing(mean=(127.5,), std=(127.5,)))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for index, sample in zip(range(args.samples), itertools.cycle(photos)):
            sample.arrays[0].tofile(Path(folder, "in", f"{index}.bin"))
        figures = {name: timed(*tool, args.model, folder) for name, tool in tools.items()}
    print("| Tool | Seconds | CPU seconds | Ratio of CPU time | Peak MB |\n|---|--:|--:|--:|--:|")
    base = min(figures[name][1] for name in peers or tools)
    for name, (seconds, cpu, peak) in figures.items():
        print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {cpu / base:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
