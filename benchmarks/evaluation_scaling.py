"""How the time of `evaluate`, ranking of layers included, grows with a model's depth.

python benchmarks/evaluation_scaling.py
"""

import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import neutronkit
from support.float_models import FloatBuilder, samples_for


def residual_network(blocks: int) -> bytes:
    b = FloatBuilder()
    x = b.input("x", (1, 16, 16, 16))
    for _ in range(blocks):
        x = b.op("ADD", [x, b.conv(x, 16, gains=0.1)])
    return b.model(x)


def seconds_to_evaluate(blocks: int) -> float:
    model = residual_network(blocks)
    samples = samples_for(model)
    quantized = neutronkit.quantize(model, dataset=samples).model
    start = time.process_time()
    neutronkit.evaluate(model, quantized, samples)
    return time.process_time() - start


def main() -> None:
    seconds_to_evaluate(1)  # so that imports are not timed
    print("| Layers | CPU seconds | Against a tenth of the depth |\n|---|---|---|")
    before = None
    for blocks in (10, 100, 1000):
        seconds = seconds_to_evaluate(blocks)
        ratio = f"{seconds / before:.1f} times" if before else ""
        print(f"| {2 * blocks:,} | {seconds:.2f} | {ratio} |", flush=True)
        before = seconds


if __name__ == "__main__":
    main()
