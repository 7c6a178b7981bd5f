"""How close the schedules come to their lower bound, and how small the MCU arena is.

    python benchmarks/schedule_quality.py FOLDER [--effort 60] [--ideal-effort 60]

FOLDER holds quantized models with "int" in their names. The default efforts are small, so that this
ends in about two minutes.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

import neutronkit
from neutronkit.compiler.estimate import arena_bytes
from neutronkit.targets import load_target
from neutronkit.tflite import read_model


def ratio(result):
    return result.cycles / result.lower_bound_cycles


def overhead_share(result, target):
    """How much of the lower bound is the fitted cost of setting layers up."""
    parts = result._stages.extraction.parts
    kernels = sum(layer.least_cycles > 0 for part in parts for layer in part.schedule.layers)
    return kernels * target.layer_overhead_cycles / result.lower_bound_cycles


def timed_compile(model, **options):
    start = time.process_time()
    return neutronkit.compile(model, **options), time.process_time() - start


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", type=float, default=3)
    parser.add_argument("--ideal-effort", type=float, default=3, help="for the ideal cores")
    args = parser.parse_args()
    models = sorted(args.folder.glob("*int*.tflite"))
    fitted = load_target("imx95")
    # The fitted set-up time is part of the bound, and gives the DMA time to hide in. Without it
    # and at the peak rate, the ratio says more about the scheduler.
    ideal = replace(fitted, layer_overhead_cycles=0, mac_efficiency=1)

    levels = "OFast", "OOpt", "OFast, ideal cores", "OOpt, ideal cores"
    row("Model", "Bound, cycles", *levels, "OOpt, CPU seconds")
    print("|---|--:|--:|--:|--:|--:|--:|")
    table, shares = [], {}
    for model in models:
        runs = [
            timed_compile(model, target=target, **options)
            for target, effort in ((fitted, args.effort), (ideal, args.ideal_effort))
            for options in ({}, {"optimization_level": "OOpt", "effort": effort})
        ]
        table.append([ratio(result) for result, _ in runs])
        searched, seconds = runs[1]
        shares[model.stem] = overhead_share(searched, fitted)
        ratios = (f"{x:.3f}" for x in table[-1])
        row(model.stem, f"{searched.lower_bound_cycles:,}", *ratios, f"{seconds:.0f}")
    means = map(statistics.geometric_mean, zip(*table, strict=True))
    row("**Geometric mean**", "", *(f"**{mean:.3f}**" for mean in means), "")
    print("\nThe fitted layer overhead's share of the bound:")
    print(", ".join(f"{name} {share:.0%}" for name, share in shares.items()))

    print()
    row("Model", "Arena layer by layer, KiB", "Arena on mcxn94x, KiB", "Cycles over the bound")
    print("|---|--:|--:|--:|")
    for model in models:
        result = neutronkit.compile(model, target="mcxn94x")
        sizes = arena_bytes(read_model(model).main, {}), result.memory.arena_bytes
        row(model.stem, *(f"{size / 1024:,.1f}" for size in sizes), f"{ratio(result) - 1:+.1%}")


if __name__ == "__main__":
    main()
