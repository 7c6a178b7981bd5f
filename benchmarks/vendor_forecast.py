"""Score the forecast against what NXP's compiler really made, and against measured times.

    python benchmarks/vendor_forecast.py FOLDER...

A folder holds pairs: NAME.tflite is an INT8 model, and NAME.TARGET.tflite is NXP's output for it.
The F1 compares the types of the CPU operators, each counted as often as it occurs. NXP's compiler
writes a STRIDED_SLICE as a SLICE, so the two are one type here. The second F1 is for the SDK
version without its build's hash.
"""

import argparse
from collections import Counter
from pathlib import Path

from neutronkit.api.optimize import optimize_model
from neutronkit.runtime.model_file import open_model
from neutronkit.targets import load_target
from neutronkit.targets.forecast import forecast
from neutronkit.tflite import read_model

LEAST_F1 = 0.85
# Whole runs on an i.MX 95, from the README of github.com/EdgeFirstAI/tflite-rs.
MEASURED_MS = {"yolov8n.imx95": 46.2, "yolov8n_seg.imx95": 49.9}


def types(names):
    return Counter(name.replace("STRIDED_SLICE", "SLICE") for name in names)


def on_cpu(result):
    return types(operator.type for operator in (*result.cpu_operators, *result.added_operators))


def f1(expected, real):
    total = expected.total() + real.total()
    return 2 * (expected & real).total() / total if total else 1.0


def score(path):
    """Print the pair's row, and return its F1."""
    compiled = open_model(path)
    source = read_model(path.with_name(f"{path.name.split('.')[0]}.tflite"))
    target, version = load_target(compiled.nxp.target), str(compiled.nxp.sdk)
    as_is = forecast(source.main, target, version)
    fitted = forecast(optimize_model(source, path.name, target, version).main, target, version)
    expected, plain = on_cpu(as_is), on_cpu(forecast(source.main, target, as_is.sdk_version))
    real = types(op.type_name for op in compiled.cpu_ops)
    graphs = len(compiled.model.main.ops) - real.total()
    measured = f" / {MEASURED_MS[path.stem]}" if path.stem in MEASURED_MS else ""
    cells = (
        path.stem,
        version,
        f"{f1(expected, real):.2f}",
        f"{f1(plain, real):.2f}",
        f"{expected.total()} / {real.total()}",
        f"{as_is.graphs} / {graphs}",
        f"{as_is.total_ms:.3g}{measured}",
        f"{len(fitted.cpu_operators)}, {fitted.graphs}, {fitted.total_ms:.3g}",
    )
    print(f"| {' | '.join(cells)} |")
    return f1(expected, real)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    paths = [p for folder in parser.parse_args().folders for p in sorted(folder.glob("*.*.tflite"))]
    if not paths:
        parser.error("no file is named NAME.TARGET.tflite")
    print("Where there are two figures, the forecast comes first and the real one second.\n")
    print("| Pair | SDK | F1 | No hash | CPU operators | Graphs | ms | Fitted: CPU, graphs, ms |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    missed = [path.stem for path in paths if score(path) < LEAST_F1]
    if missed:
        raise SystemExit(f"\nBelow an F1 of {LEAST_F1}: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
