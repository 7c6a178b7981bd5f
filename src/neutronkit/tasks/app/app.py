"""Run the model in this folder on photos, a video, a camera, sound, text or a sensor's readings.

python3 app.py street.jpg --output seen/
python3 app.py camera --show
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from neutronkit.frontends.image import ImageFormat
from neutronkit.tasks.app import camera, frames, outputs
from neutronkit.tasks.app.errors import Unusable, run_program, warn
from neutronkit.tasks.app.flags import parse_arguments
from neutronkit.tasks.app.loading import load
from neutronkit.tasks.app.overlap import Stopwatch, overlapped
from neutronkit.tasks.portable.custom import BadDecoder
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.pipeline import Pipeline, Sample
from neutronkit.tasks.portable.prediction import files_in, heading, is_photo, json_entry
from neutronkit.tasks.portable.recordings import run_file

FOLDER = Path(__file__).resolve().parent


def run(args: argparse.Namespace) -> None:
    sys.setswitchinterval(0.0005)  # or the NPU's thread waits up to 5 ms for Python's lock
    pipeline, watch, count = load_models(args), Stopwatch(), 0
    front_end, names = pipeline.task.front_end, pipeline.task.names
    assert front_end is not None
    sources = find_sources(args.inputs, front_end.suffixes)
    shows = args.show and pipeline.takes_pictures and outputs.can_show()
    if args.show and not shows:
        warn("--show is left out, as there is no display or no picture. --output writes files.")
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        json_file = recorder = None
        if args.json:
            inputs = [*sources, args.then or FOLDER]
            json_file = outputs.JsonFile(args.json, pipeline.takes_pictures, FOLDER, inputs)
            stack.callback(json_file.close)
        if args.output:
            recorder = outputs.Recorder(args.output, sources, pipeline.takes_pictures)
            stack.callback(recorder.close)
        if isinstance(front_end, ImageFormat):
            samples = from_pictures(pipeline, front_end, sources, args.frames, watch)
        else:
            samples = from_recordings(pipeline, sources)
        stack.callback(samples.close)

        for sample in samples:  # Your own code goes into this loop, and reads `sample.result`.
            count += 1
            title = heading({"file": sample.file, **sample.position})
            print(f"{title}: {sample.result.describe(names)}", flush=True)
            if json_file:
                json_file.write(json_entry(sample, pipeline))
            is_drawn = pipeline.takes_pictures and (recorder or shows)
            picture = outputs.drawn(sample, names) if is_drawn else None
            if recorder:
                recorder.write(sample, picture)
            if shows and picture is not None and not outputs.show(picture):
                break
    if not count:
        raise Unusable(f"{', '.join(args.inputs)}: no picture or sample could be read.")
    if pipeline.takes_pictures:
        print(watch.summary(pipeline.stages))


def from_pictures(
    pipeline: Pipeline, image: ImageFormat, sources: list[str], most: int | None, watch: Stopwatch
) -> Generator[Sample, None, None]:
    """Each photo, and the `most` frames of each stream, with their results."""
    pipeline.run(Sample(np.zeros((8, 8, 3), np.uint8)))  # the first run is always slow
    for are_photos, group in groupby(sources, is_photo):
        if are_photos:
            yield from overlapped(frames.read_photos(list(group), image), pipeline.stages, watch)
            continue
        for stream in map(frames.Stream, group):
            with closing(overlapped(stream, pipeline.stages, watch, stream.is_live)) as samples:
                yield from islice(samples, most)


def from_recordings(pipeline: Pipeline, files: list[str]) -> Generator[Sample, None, None]:
    for file in files:
        try:
            yield from run_file(pipeline, Path(file))
        except BadDecoder:
            raise
        except ValueError as error:
            warn(f"skipped {file}: {error}.")
        except ImportError as error:
            library = "beautifulsoup4" if error.name == "bs4" else error.name
            raise Unusable(f"{file}: a library is missing. Run: pip install {library}") from error


def load_models(args: argparse.Namespace) -> Pipeline:
    delegate = None if args.cpu else args.delegate
    thresholds = Thresholds.asked(args.confidence, args.iou)
    second, second_runs_on = load(args.then, delegate, thresholds) if args.then else (None, "")
    pipeline, runs_on = load(FOLDER, delegate, thresholds, second)
    print(f"Running on {runs_on}" + (f"\nThen on {second_runs_on}" if second else ""))
    return pipeline


def find_sources(inputs: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Folders give way to the files in them."""
    sources = []
    for text in inputs:
        if os.path.isdir(text):
            if not (files := files_in(Path(text), suffixes)):
                raise Unusable(f"{text}: this folder holds no files such as {suffixes[0]}.")
            sources += [str(file) for file in files]
        elif os.path.exists(text) or camera.is_camera(text) or "://" in text:
            sources.append(text)
        else:
            raise Unusable(f"{text}: no such file or camera.")
    return sources


if __name__ == "__main__":
    run_program(lambda: run(parse_arguments(__doc__)))
