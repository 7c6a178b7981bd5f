"""Where results go: a JSON file, a folder of pictures, videos or sounds, and a window."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neutronkit.frontends.base import Array
from neutronkit.tasks.app.errors import Unusable
from neutronkit.tasks.app.frames import opencv, plain_name
from neutronkit.tasks.portable.drawing import Canvas
from neutronkit.tasks.portable.pipeline import Sample
from neutronkit.tasks.portable.prediction import is_photo, output_names
from neutronkit.tasks.portable.recordings import Sound


class JsonFile:
    """Written entry by entry, so that memory stays flat and a killed run leaves a whole file."""

    _END = b"]}\n"

    def __init__(
        self, path: Path, of_pictures: bool, app: Path, inputs: Sequence[str | Path]
    ) -> None:
        _refuse_to_replace(
            [path], [*inputs, *app.glob("*.py"), *app.glob("*.tflite"), app / "task.json"]
        )
        if path.is_dir() or not path.parent.is_dir():
            raise Unusable(f"{path}: --json needs a file's name, in a folder that exists.")
        self._path, self._key = path, "images" if of_pictures else "samples"
        self._file: BinaryIO | None = None

    def write(self, entry: dict[str, Any]) -> None:
        try:
            text = json.dumps(entry, allow_nan=False)
        except ValueError:  # JSON has no NaN
            text = json.dumps(json.loads(json.dumps(entry), parse_constant=lambda _: None))
        if self._file is None:
            self._file, text = self._path.open("wb"), f'{{"{self._key}": [{text}'
        else:
            text = f",\n{text}"
            if self._file.seekable():
                self._file.seek(-len(self._END), os.SEEK_END)
        self._file.write(text.encode() + (self._END if self._file.seekable() else b""))
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.write(b"" if self._file.seekable() else self._END)  # a pipe has no end yet
            self._file.close()


class Video:
    """Motion JPEG, which every OpenCV can write."""

    def __init__(self, path: Path, rate: float, first: Array) -> None:
        cv2 = opencv()
        with plain_name(path) as name:
            codec = cv2.VideoWriter_fourcc(*"MJPG")
            self._writer = cv2.VideoWriter(name, codec, rate, first.shape[1::-1])
        if not self._writer.isOpened():
            raise Unusable(f"{path}: cannot write.")

    def write(self, picture: Array) -> None:
        cv2 = opencv()
        self._writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()


class Recorder:
    """Writes to a folder: a photo as a photo, a stream as a video, and cleaned sound as WAV."""

    def __init__(self, folder: Path, sources: Sequence[str], takes_pictures: bool) -> None:
        files = [Path(source if os.path.isfile(source) else "camera") for source in sources]
        other = ".avi" if takes_pictures else ".wav"
        names = output_names(files, [".png" if is_photo(s) else other for s in sources])
        self._paths = {source: folder / name for source, name in zip(sources, names, strict=True)}
        self._videos: dict[Path, Video] = {}
        _refuse_to_replace(list(self._paths.values()), sources)
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, sample: Sample, picture: Array | None) -> None:
        path = self._paths[sample.file]
        if isinstance(sample.result, Sound):
            path.write_bytes(sample.result.as_wav())
        elif picture is not None and sample.rate:
            if path not in self._videos:
                self._videos[path] = Video(path, sample.rate, picture)
            self._videos[path].write(picture)
        elif picture is not None:
            cv2 = opencv()
            path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1])

    def close(self) -> None:
        for video in self._videos.values():
            video.close()


def _refuse_to_replace(outputs: Sequence[Path], inputs: Sequence[str | Path]) -> None:
    read = {Path(source).resolve() for source in inputs if os.path.exists(source)}
    for path in outputs:
        if path.resolve() in read:
            raise Unusable(f"{path}: the output would replace an input. Name another place.")


def drawn(sample: Sample, names: Sequence[str]) -> Array:
    canvas = Canvas(sample.content, _lettering)
    sample.result.draw(canvas, names)
    return canvas.pixels


def can_show() -> bool:
    """Qt aborts the process that has no display, so another process tries."""
    trial = [sys.executable, "-c", "import cv2; cv2.namedWindow('app')"]
    return subprocess.run(trial, capture_output=True, check=False).returncode == 0


def show(picture: Array) -> bool:
    """Put a frame in the window. False once q or Esc is pressed."""
    cv2 = opencv()
    cv2.imshow("app", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    return cv2.waitKey(1) not in (ord("q"), 27)


def _lettering(text: str, height: int) -> Array:
    cv2, text = opencv(), text.encode(errors="replace").decode()
    font, scale, pen = cv2.FONT_HERSHEY_SIMPLEX, height / 30, max(1, height // 14)
    (width, _), _ = cv2.getTextSize(text, font, scale, pen)
    tag = np.zeros((round(height * 1.3), width + 4), np.uint8)
    cv2.putText(tag, text, (2, round(height * 0.95)), font, scale, 255, pen, cv2.LINE_AA)
    return tag
