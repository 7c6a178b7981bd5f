"""Reading pictures with OpenCV: photos, videos and cameras."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neutronkit.frontends.image import ImageFormat
from neutronkit.frontends.resampling import library
from neutronkit.tasks.app import camera
from neutronkit.tasks.app.errors import Unusable, warn
from neutronkit.tasks.portable.pipeline import Sample

_USUAL_RATE = 25.0


def opencv() -> Any:
    if (cv2 := library("cv2")) is None:
        raise Unusable("OpenCV is missing. Off the board, run `pip install opencv-python`.")
    return cv2


def read_photos(files: Sequence[str], image: ImageFormat) -> Iterator[Sample]:
    """A damaged photo is skipped. To a model with states, those of one folder are a recording."""
    opencv()
    for file in files:
        try:
            (pixels,) = image.read(Path(file))
        except (ValueError, OSError):
            warn(f"skipped {file}, which cannot be read.")
        else:
            yield Sample(pixels, file, recording=Path(file).parent)


class Stream:
    """A video, a camera, an address or a GStreamer pipeline, whose frames can be read once."""

    def __init__(self, source: str) -> None:
        self._source, cv2 = source, opencv()
        for self._capture in _captures(source):
            is_read, self._first = self._capture.read()
            if is_read:
                break
            self._capture.release()
        else:
            raise Unusable(f"{source}: OpenCV gets no picture from it. {_advice(source)}")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self._rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        if camera.is_camera(source):
            self.is_live = camera.is_live(source)
        else:
            has_end = self._capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0
            self.is_live = not (has_end or os.path.exists(source))

    def __iter__(self) -> Iterator[Sample]:
        cv2, pixels = opencv(), self._first
        try:
            for number in itertools.count():
                rgb = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                yield Sample(rgb, self._source, {"frame": number}, self, self._rate)
                is_read, pixels = self._capture.read(pixels)
                if not is_read:
                    return
        finally:
            self._capture.release()


@contextmanager
def plain_name(path: Path) -> Iterator[str]:
    """A name for OpenCV, which crashes at one that is not UTF-8, and interprets %d and !."""
    name = str(path.absolute())
    if os.name != "posix" or (name.isascii() and not set(name) & set("%!")):
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "video" + path.suffix * path.suffix.isascii())
        link.symlink_to(name)
        yield str(link)


def _captures(source: str) -> Iterator[Any]:
    cv2 = opencv()
    if camera.is_camera(source):
        for pipeline in camera.for_opencv(source) if _has_gstreamer() else ():
            if not camera.mistake_in(pipeline):
                yield cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER)
        if (device := camera.v4l2_device(source)) is not None:
            # Not by GStreamer again, which might now give an unconverted picture.
            yield cv2.VideoCapture(device, cv2.CAP_V4L2 if _has_gstreamer() else cv2.CAP_ANY)
    elif os.path.exists(source):
        with plain_name(Path(source)) as name:
            capture = cv2.VideoCapture(name)
        yield capture
    else:
        yield cv2.VideoCapture(source)


def _has_gstreamer() -> bool:
    cv2 = opencv()
    return bool(cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER))


def _advice(source: str) -> str:
    if not camera.is_camera(source):
        return "It must be a photo or a video."
    is_pipeline = camera.v4l2_device(source) is None
    if is_pipeline and not _has_gstreamer():
        return "This OpenCV has no GStreamer, as the one from pip never has."
    if _has_gstreamer() and (mistake := camera.mistake_in(camera.for_opencv(source)[0])):
        return f"GStreamer says: {mistake}."
    if is_pipeline:
        return "Try the pipeline in gst-launch-1.0."
    if source == "camera":
        return "`cam -l` lists the cameras, and the board's device tree must have yours."
    return "On an i.MX 95, give `camera`."
