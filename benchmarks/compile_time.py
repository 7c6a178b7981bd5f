"""The time and memory of a whole `neutron-compiler` process, beside Vela's, and how they scale.

    python benchmarks/compile_time.py [MODEL.tflite ... --vela PATH]

The commands take turns, and each one's best run counts. Times are CPU seconds.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
from pathlib import Path

from children import cost_of

# Input size, and how often each stage's blocks are repeated.
VARIANTS = (224, 1), (320, 1), (640, 1), (1280, 1), (224, 10)


def cost(command):
    """The CPU seconds and the peak MB of a command."""
    return cost_of(command)[1:]


def ours(model, folder):
    compiler = Path(sys.executable).with_name("neutron-compiler")
    files = "--input", model, "--output", folder / "out.tflite", "--json", folder / "out.json"
    return [compiler, *files, "--target", "imx95", "--quiet"]


def write_variant(path, size, repeats):
    import networks

    path.write_bytes(networks.mobilenet_v2(size, repeats))


def beside_vela(model, vela, runs=5):
    """Each compiler's CPU seconds and peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--accelerator-config", "ethos-u65-512", "--output-dir", folder
        commands = {"neutron-compiler": ours(model, Path(folder)), "Vela": [vela, model, *flags]}
        turns = [[cost(command) for command in commands.values()] for _ in range(runs)]
    return dict(zip(commands, map(min, zip(*turns, strict=True)), strict=True))


def side_by_side(models, vela, runs):
    print("| Model | Ours, s | Vela, s | Ratio | Ours, MB | Vela, MB |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for model in models:
        (seconds, peak), (peer, peer_peak) = beside_vela(model, vela, runs).values()
        ratios.append(seconds / peer)
        times = f"{seconds:.2f} | {peer:.2f} | {ratios[-1]:.2f}"
        print(f"| {model.stem} | {times} | {peak:.0f} | {peer_peak:.0f} |", flush=True)
    print(f"| Geometric mean | | | **{statistics.geometric_mean(ratios):.2f}** | | |")


def scaling(folder):
    print("\n| MobileNetV2 input | Operators | On the CPU | Seconds | Peak MB | Cycles / bound |")
    print("|---|--:|--:|--:|--:|--:|")
    model = folder / "variant.tflite"
    for size, repeats in VARIANTS:
        # A child's peak memory starts from its parent's, so this process must stay small.
        builder = multiprocessing.Process(target=write_variant, args=(model, size, repeats))
        builder.start()
        builder.join()
        seconds, peak = min(cost(ours(model, folder)) for _ in range(2))
        result = json.loads((folder / "out.json").read_text())
        npu, cpu = result["operators"]["npu"], result["operators"]["cpu"]
        ratio = result["cycles"] / result["lower_bound_cycles"]
        print(f"| {size} | {npu + cpu} | {cpu} | {seconds:.2f} | {peak:.0f} | {ratio:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="to compile beside Vela")
    parser.add_argument("--vela", type=Path, help="the `vela` command")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    if bool(args.models) != bool(args.vela):
        parser.error("give both the models and --vela, or neither")
    if args.models:
        side_by_side(args.models, args.vela, args.runs)
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder))


if __name__ == "__main__":
    main()
