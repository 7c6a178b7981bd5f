"""What a default `build` costs, beside one float pass over the same samples.

    python benchmarks/build_cost.py MODEL PHOTOS [BUILD FLAG ...]
    python benchmarks/build_cost.py --wide-dense

The pass reads the photos and runs the build's float model in LiteRT with XNNPACK, on one thread.
The build starts with an empty cache, and the rebuild has what that left.
--wide-dense builds dense layers of growing width instead, to show that memory grows linearly.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from children import Cost, cost_of

FLOAT_PASS = """
import sys
from neutronkit.datasets import open_dataset
from neutronkit.tflite import Session
session = Session(open(sys.argv[1], "rb").read(), "xnnpack")
for sample in open_dataset(sys.argv[2], session.inputs):
    session.run(sample.arrays)
"""
WIDE_DENSE = """
import sys, numpy as np
from neutronkit.graph import Builder
from neutronkit.tflite import write_model
width, rng, b = int(sys.argv[1]), np.random.default_rng(0), Builder()
x = b.input("x", (1, width))
for units, activation in ((256, "RELU"), (10, "NONE")):
    weights = b.constant(rng.normal(0, x.shape[1] ** -0.5, (units, x.shape[1])), np.float32)
    bias = b.constant(np.zeros(units, np.float32))
    x = b.op("FULLY_CONNECTED", [x, weights, bias], fused_activation_function=activation)
open("dense.tflite", "wb").write(write_model(b.finish(x)))
np.save("samples.npy", rng.normal(size=(250, width)).astype(np.float32))
"""


def build(model: Path, samples: Path, folder: str, flags: list[str]) -> Cost:
    command = [sys.executable, "-m", "neutronkit", "build", model, "--dataset", samples]
    own_cache = os.environ | {"NEUTRONKIT_CACHE": str(Path(folder, "cache"))}
    return cost_of([*command, "--output", Path(folder, "build"), *flags], env=own_cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("photos", type=Path, nargs="?")
    parser.add_argument("--wide-dense", action="store_true")
    args, flags = parser.parse_known_args()
    if args.wide_dense == bool(args.photos):
        parser.error("give a model and photos, or --wide-dense")
    rows: dict[str, Cost] = {}
    with tempfile.TemporaryDirectory() as folder:
        if args.wide_dense:
            for width in (4000, 16_000, 32_000):
                cost_of([sys.executable, "-c", WIDE_DENSE, width], cwd=folder)
                files = Path(folder, "dense.tflite"), Path(folder, "samples.npy")
                rows[f"{width:,} inputs"] = build(*files, folder, flags)
        else:
            built = build(args.model, args.photos, folder, flags)
            (model,) = Path(folder, "build").glob("*_float.tflite")
            rows["one float pass"] = cost_of([sys.executable, "-c", FLOAT_PASS, model, args.photos])
            rows["`build`"] = built
            gate = [*flags, "--max-drop", "10"]
            rows["again, with a gate"] = build(args.model, args.photos, folder, gate)
    print("| | Seconds | Ratio | CPU seconds | Ratio | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    first = next(iter(rows.values()))
    for name, cost in rows.items():
        print(
            f"| {name} | {cost.seconds:.1f} | {cost.seconds / first.seconds:.1f} "
            f"| {cost.cpu_seconds:.1f} | {cost.cpu_seconds / first.cpu_seconds:.1f} "
            f"| {cost.peak_mb * 1e6 / 2**20:.0f} |"
        )


if __name__ == "__main__":
    main()
