"""Run the model in this folder on photos, a video or a camera.

python app.py street.jpg --output seen/
python app.py /dev/video0 --show
"""

from __future__ import annotations

import argparse
import io
import json
import sys
import time
from collections import Counter
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.base import Input
from neutronkit.frontends.image import ImageFormat
from neutronkit.tasks.app import frames, inference
from neutronkit.tasks.app.inference import Unusable
from neutronkit.tasks.portable.description import Description
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.drawing import Canvas
from neutronkit.tasks.portable.prediction import json_entry
from neutronkit.tasks.portable.results import Array, Result

FOLDER = Path(__file__).resolve().parent


class Stopwatch:
    """Adds up the time of each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._laps: Counter[str] = Counter()
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._laps[stage] += 1
        self._last = now

    def summary(self) -> str:
        means = {stage: 1000 * total / self._laps[stage] for stage, total in self.seconds.items()}
        stages = ", ".join(f"{stage} {mean:.1f} ms" for stage, mean in means.items())
        return f"Mean times: {stages}; {1000 / sum(means.values()):.1f} frames a second."


class Pipeline:
    """From an RGB photo to a result in its pixels."""

    def __init__(self, delegate: str | None, thresholds: Thresholds) -> None:
        try:
            self.task = Description.from_json((FOLDER / "task.json").read_bytes())
        except ValueError as error:
            raise Unusable(f"cannot read task.json: {error}.") from error
        self._network, self.runs_on = inference.open_network(FOLDER, delegate, self.task.outputs)
        image = self.task.front_end
        if not isinstance(image, ImageFormat) or len(self._network.inputs) != 1:
            raise Unusable("this model does not take just one picture.")
        (port,) = self._network.inputs
        quant = inference.quantization(port)
        self._image = image
        self._inputs = [Input(port["name"], tuple(port["shape"]), np.dtype(port["dtype"]), quant)]
        head = FOLDER / inference.HEAD
        self._head = inference.open_on_cpu(head) if self.task.has_tail else None
        self._thresholds = thresholds
        self(np.zeros((8, 8, 3), np.uint8), Stopwatch())  # the first run is always slow

    def __call__(self, photo: Array, watch: Stopwatch) -> Result:
        arrays = self._image.prepare(photo, self._inputs)
        placement = self._image.place((photo.shape[1], photo.shape[0]))
        watch.lap("preprocess")
        tensors = self._network.run(arrays)
        watch.lap("inference")
        if self._head is not None:
            tensors = self._head.run(tensors.all_real())
        result = self.task.decoder.decode(tensors, placement, self._thresholds)
        watch.lap("decode")
        return result


def run(args: argparse.Namespace) -> None:
    sources = frames.find_sources(args.inputs)
    if args.json:
        own = [*FOLDER.glob("*.py"), *FOLDER.glob("*.tflite"), FOLDER / "task.json"]
        frames.refuse_to_replace([args.json], [*sources, *own])
        if args.json.is_dir() or not args.json.parent.is_dir():
            raise Unusable(f"{args.json}: --json needs a file's name, in a folder that exists.")
    pipeline = Pipeline(None if args.cpu else args.delegate, Thresholds(args.confidence, args.iou))
    print(f"Running on {pipeline.runs_on}")
    recorder = args.output and frames.Recorder(args.output, sources)
    watch, entries = Stopwatch(), list[dict[str, Any]]()
    with closing(recorder) if recorder else nullcontext(), suppress(KeyboardInterrupt):
        for frame in frames.read_frames(sources, args.frames):
            watch.lap("read")
            result, names = pipeline(frame.pixels, watch), pipeline.task.names
            number = "" if frame.number is None else f" frame {frame.number}"
            print(f"{frame.source}{number}: {result.describe(names)}", flush=True)
            if args.json:
                height, width = frame.pixels.shape[:2]
                entry = json_entry(frame.source, (width, height), result, names)
                entries.append(entry if frame.number is None else {"frame": frame.number} | entry)
            if recorder or args.show:
                canvas = Canvas(frame.pixels, frames.lettering)
                result.draw(canvas, names)
                drawn = canvas.pixels
                if recorder:
                    recorder.write(frame, drawn)
                if args.show and not frames.show(drawn):
                    break
            watch.lap("output")
    if not watch.seconds:
        raise Unusable(f"{', '.join(args.inputs)}: no picture could be read.")
    print(watch.summary())
    if args.json:
        args.json.write_text(json.dumps({"images": entries}) + "\n")


def parse_arguments() -> argparse.Namespace:
    def share(text: str) -> float:
        if not 0 <= float(text) <= 1:
            raise argparse.ArgumentTypeError(f"needs a number from 0 to 1, not {text}")
        return float(text)

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text}")
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, usual = parser.add_argument, Thresholds()
    add("inputs", nargs="+", metavar="INPUT", help="a photo, folder, video, camera or pipeline")
    add("--confidence", type=share, default=usual.confidence, help="the least score (%(default)s)")
    add("--iou", type=share, default=usual.iou, help="the most that boxes overlap (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--output", type=Path, metavar="DIR", help="write the pictures with the results drawn")
    add("--show", action="store_true", help="show them in a window, until q is pressed")
    add("--frames", type=count, metavar="N", help="stop a video or a camera after so many")
    add("--delegate", default=inference.DELEGATE, metavar="FILE", help="NXP's (%(default)s)")
    add("--cpu", action="store_true", help="do not try the NPU")
    return parser.parse_args()


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a board's locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run(parse_arguments())
    except (Unusable, OSError) as error:
        print(f"app.py: error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
