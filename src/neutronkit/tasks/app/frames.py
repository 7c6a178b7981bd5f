"""Pictures in and out, with OpenCV: photos, videos and cameras."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.resampling import library
from neutronkit.tasks.app.inference import Unusable
from neutronkit.tasks.portable.prediction import drawing_names, is_photo, photos_in
from neutronkit.tasks.portable.results import Array

_USUAL_RATE = 25.0


@dataclass(frozen=True)
class Frame:
    source: str
    pixels: Array
    """RGB."""
    number: int | None = None
    """Within a video or a camera's stream."""
    rate: float = 0.0


def find_sources(inputs: Sequence[str]) -> list[str]:
    """Folders give way to the photos in them."""
    if library("cv2") is None:
        raise Unusable("OpenCV is missing. Off the board, run `pip install opencv-python`.")
    sources = []
    for text in inputs:
        if Path(text).is_dir():
            photos = [str(path) for path in photos_in(Path(text))]
            if not photos:
                raise Unusable(f"{text}: this folder holds no photos.")
            sources += photos
        elif Path(text).exists() or text.isdecimal() or "!" in text or "://" in text:
            sources.append(text)
        else:
            raise Unusable(f"{text}: no such file or camera.")
    return sources


def read_frames(sources: Sequence[str], most: int | None) -> Iterator[Frame]:
    """`most` frames from each stream. A damaged photo among several is skipped."""
    cv2 = library("cv2")
    for source in sources:
        if not is_photo(source):
            yield from itertools.islice(_stream(source), most)
        elif (pixels := cv2.imread(source, cv2.IMREAD_COLOR)) is not None:
            yield Frame(source, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        elif len(sources) > 1:
            print(f"Warning: skipped {source}, which cannot be read.", file=sys.stderr)


def _stream(source: str) -> Iterator[Frame]:
    cv2 = library("cv2")
    is_camera_number = source.isdecimal() and not Path(source).exists()
    capture = cv2.VideoCapture(int(source) if is_camera_number else source)
    try:
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # so that a camera's frames are never stale
        is_read, pixels = capture.read()
        if not is_read:
            raise Unusable(f"{source}: OpenCV gets no picture from it, as a video or a camera.")
        rate = capture.get(cv2.CAP_PROP_FPS)
        for number in itertools.count():
            yield Frame(source, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), number, rate)
            is_read, pixels = capture.read()
            if not is_read:
                return
    finally:
        capture.release()


class Recorder:
    """Writes drawn frames to a folder: a photo as a photo, and a stream as a video."""

    def __init__(self, folder: Path, sources: Sequence[str]) -> None:
        names = drawing_names([Path(s if Path(s).is_file() else "camera") for s in sources])
        self._paths = {
            source: folder / name if is_photo(source) else (folder / name).with_suffix(".avi")
            for source, name in zip(sources, names, strict=True)
        }
        self._videos: dict[str, Any] = {}
        refuse_to_replace(list(self._paths.values()), sources)
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, frame: Frame, drawn: Array) -> None:
        cv2, path = library("cv2"), str(self._paths[frame.source])
        pixels = cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR)
        if frame.number is None:
            is_written = cv2.imwrite(path, pixels)
        else:
            if path not in self._videos:
                codec = cv2.VideoWriter_fourcc(*"MJPG")  # the one that every OpenCV has
                rate = frame.rate if frame.rate > 0 else _USUAL_RATE
                self._videos[path] = cv2.VideoWriter(path, codec, rate, pixels.shape[1::-1])
            self._videos[path].write(pixels)
            is_written = self._videos[path].isOpened()
        if not is_written:
            raise Unusable(f"{path}: cannot write.")

    def close(self) -> None:
        for video in self._videos.values():
            video.release()


def refuse_to_replace(outputs: Sequence[Path], inputs: Sequence[str | Path]) -> None:
    read = {Path(source).resolve() for source in inputs}
    for path in outputs:
        if path.resolve() in read:
            raise Unusable(f"{path}: the output would replace an input. Name another place.")


def show(drawn: Array) -> bool:
    """Put a frame in a window. False once q or Esc is pressed."""
    cv2 = library("cv2")
    try:
        cv2.imshow("app", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))
        return cv2.waitKey(1) not in (ord("q"), 27)
    except cv2.error as error:
        raise Unusable("OpenCV cannot open a window here. Use --output instead.") from error


def lettering(text: str, height: int) -> Array:
    cv2 = library("cv2")
    font, scale, pen = cv2.FONT_HERSHEY_SIMPLEX, height / 30, max(1, height // 14)
    (width, _), _ = cv2.getTextSize(text, font, scale, pen)
    tag = np.zeros((round(height * 1.3), width + 4), np.uint8)
    cv2.putText(tag, text, (2, round(height * 0.95)), font, scale, 255, pen, cv2.LINE_AA)
    return tag
