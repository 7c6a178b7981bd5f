"""Run one command, and write to watched.json what the Python function inside it cost.

python benchmarks/costs/watched.py COMMAND [ARGUMENT ...]
"""

import functools
import gc
import json
import os
import sys
import time
from importlib import import_module
from itertools import groupby, pairwise
from pathlib import Path

import neutronkit

FUNCTIONS = {*neutronkit.__all__, "onnx2quant", "serialize"}


def clocks() -> tuple[float, float]:
    return time.monotonic(), sum(os.times()[:4])


def between(first: tuple, second: tuple) -> float:
    """The lesser of wall and CPU time, so that waiting for a busy machine does not count."""
    return min(second[0] - first[0], second[1] - first[1])


def waits(events: list[tuple]) -> dict[str, object]:
    """The longest time with no event, and the longest in which the events told nothing new."""
    changes = [next(same) for _, same in groupby(events, lambda event: event[2:])]
    still, during = max((between(a, b), a[2]) for a, b in pairwise([*changes, events[-1]]))
    silent = max(between(a, b) for a, b in pairwise(events))
    return {"silent": silent, "still": still, "during": ": ".join(during)}


def watched(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        events = [(*clocks(), (), None)]
        with neutronkit.show_progress(lambda p: events.append((*clocks(), p.steps, p.fraction))):
            result = function(*args, **kwargs)
        events.append((*clocks(), (), None))
        figures = {"function_seconds": events[-1][1] - events[0][1], **waits(events)}
        Path("watched.json").write_text(json.dumps(figures))
        return result

    return call


def predict_each(load: type, model: str, folder: str) -> None:
    """As a program with a camera does: one call for each frame."""
    import numpy as np
    from PIL import Image

    predictor = load(model)
    for file in sorted(x for x in Path(folder).rglob("*.*") if x.suffix != ".txt"):
        predictor(np.asarray(Image.open(file).convert("RGB")))


def main() -> int:
    if (name := sys.argv[1]) == "Predictor":
        watched(predict_each)(neutronkit.Predictor, *sys.argv[2:])
        return 0
    if name in FUNCTIONS:
        gc.disable()  # a command imports with hardly any collections too
        module = import_module(f"neutronkit.api.{name}")
        gc.enable()
        setattr(module, name, watched(getattr(module, name)))
    return import_module("neutronkit.cli.main").main()


if __name__ == "__main__":
    sys.exit(main())
