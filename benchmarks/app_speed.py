"""Time an app on a video, with a stand-in NPU, and watch its memory over an hour's frames.

    python benchmarks/app_speed.py speed APP VIDEO [--ultralytics MODEL.tflite]
    python benchmarks/app_speed.py memory APP VIDEO

The stand-in replaces the interpreter's `invoke`. After the first frames it sleeps, as a thread that
waits for the NPU does, and leaves the last real outputs for the decoder. Frame rates come from the
times of its calls. Ultralytics' model keeps its head, which the stand-in runs for free.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import cv2
from ai_edge_litert.interpreter import Interpreter

from neutronkit.tasks.app import app, flags
from neutronkit.tasks.app.overlap import Stopwatch

NPU_SECONDS = 0.010
REAL_RUNS, WARM_UP = 2, 20
HOUR = 30 * 3600


@contextmanager
def stand_in(wait: Callable[[int], object]) -> Iterator[None]:
    real, count = Interpreter.invoke, 0

    def invoke(interpreter: Interpreter) -> None:
        nonlocal count
        count += 1
        real(interpreter) if count <= REAL_RUNS else wait(count)

    with patch.object(Interpreter, "invoke", invoke):
        yield


def frame_rate(run: Callable[[], object]) -> float:
    times = []
    with stand_in(lambda _: (times.append(time.perf_counter()), time.sleep(NPU_SECONDS))):
        run()
    return (len(times) - WARM_UP - 1) / (times[-1] - times[WARM_UP])


class WarmStopwatch(Stopwatch):
    """It leaves out the first frames, which the real model runs."""

    seen = 0

    def add(self, what: str, start: float) -> None:
        self.seen += what == "output"
        if self.seen > WARM_UP or what == "all":
            super().add(what, start)


def run_app(folder: Path, video: Path, watch: Stopwatch, *words: str) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.object(sys, "argv", ["", str(video), "--cpu", "--json", f"{scratch}/a", *words]),
        patch.object(app, "FOLDER", folder),
        patch.object(app, "Stopwatch", lambda: watch),
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
    ):
        app.run(flags.parse_arguments(None))


def in_turn(source, stages, watch, is_live=False):
    """In the place of `overlapped`, so that each stage is timed with the machine to itself."""
    start = time.perf_counter()
    with watch.timing("all"):
        for item in source:
            watch.add("read", start)
            read_at = time.perf_counter()
            for name, stage in stages.items():
                with watch.timing(name):
                    stage(item)
            with watch.timing("output"):
                yield item
            watch.add("delay", read_at)
            start = time.perf_counter()


class Camera:
    """Gives a video's first frame again and again, at a camera's pace if it has one."""

    def __init__(self, video: Path, period: float) -> None:
        self._frame, self._period = cv2.VideoCapture(str(video)).read()[1], period

    def read(self, into=None):
        if self._period:
            time.sleep(self._period - time.perf_counter() % self._period)
        return True, self._frame

    def get(self, what):
        return 0

    def release(self):
        pass


def on_camera(args: argparse.Namespace, period: float, count: int, watch: Stopwatch) -> None:
    camera = Camera(args.video, period)
    with patch.object(cv2, "VideoCapture", lambda *_: camera):
        run_app(args.app, Path("0") if period else args.video, watch, "--frames", str(count))


def one_turn(args: argparse.Namespace) -> dict[str, float]:
    alone, together, live = WarmStopwatch(), WarmStopwatch(), WarmStopwatch()
    with patch.object(app, "overlapped", in_turn):
        in_turn_rate = frame_rate(lambda: run_app(args.app, args.video, alone))
    rate = frame_rate(lambda: run_app(args.app, args.video, together))
    frame_rate(lambda: on_camera(args, 1 / 30, 90, live))
    stages = {name: alone.milliseconds(name) for name in alone.counts.keys() - {"all", "delay"}}
    figures = {f"{name} alone, ms": stages[name] for name in sorted(stages)} | {
        "in turn, frames a second": in_turn_rate,
        "overlapped, frames a second": rate,
        "  of what the slowest stage allows": rate * max(stages.values()) / 1000,
        "  delay of a file's frame, ms": together.milliseconds("delay"),
        "  delay of a 30 Hz camera's frame, ms": live.milliseconds("delay"),
    }
    if args.ultralytics:
        from ultralytics import YOLO

        def loop() -> None:
            model = YOLO(args.ultralytics, task="detect")
            for _ in model.predict(args.video, stream=True, verbose=False):
                pass

        figures["Ultralytics, frames a second"] = theirs = frame_rate(loop)
        figures["  overlapped, as a multiple of that"] = rate / theirs
    return figures


def speed(args: argparse.Namespace) -> None:
    turns = [one_turn(args) for _ in range(args.turns)]
    print(f"{'':40}{'median':>8}{'least':>8}{'most':>8}")
    for name in turns[0]:
        values = [turn[name] for turn in turns]
        print(f"{name:40}" + "".join(f"{f(values):8.2f}" for f in (statistics.median, min, max)))


def memory(args: argparse.Namespace) -> None:
    """The stand-in takes no time here."""

    def report(count: int) -> None:
        if count % (HOUR // 6) == 1000 or count == HOUR:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            size = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
            print(f"after {count:7,} frames: {size:.1f} MiB", file=sys.stderr, flush=True)

    with stand_in(report):
        on_camera(args, 0, HOUR, Stopwatch())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("app", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--ultralytics", type=Path, metavar="MODEL")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    {"speed": speed, "memory": memory}[arguments.what](arguments)
