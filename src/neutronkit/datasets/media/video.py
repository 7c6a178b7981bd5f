"""Frames spread evenly over a video."""

import os
import threading
import weakref
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from neutronkit.datasets.media.images import MOST_FRAMES, Picture, Unreadable
from neutronkit.datasets.selection import spread
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.graph import Array

_LONGEST_SKIP = 100
"""In frames. A seek restarts at a key frame, so for a short way it is faster to decode on."""


def open_video(path: Path) -> list[Picture]:
    note_input(path)
    video = _Video(path)
    first = video.frame(0)
    size = (first.shape[1], first.shape[0])
    return [
        Picture(f"{path}[{index}]", path, size, "8-bit", partial(video.frame, index))
        for index in video.choose_frames()
    ]


class _Video:
    """A decoder holds many megabytes, so of all videos only the one last read stays open."""

    _lock = threading.Lock()
    _open: ClassVar["weakref.WeakSet[_Video]"] = weakref.WeakSet()

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # we report a damaged file ourselves
        try:
            import cv2
        except ImportError:
            raise NeutronKitError(
                f"{path}: reading video needs OpenCV. Run: pip install 'neutronkit[video]'"
            ) from None
        self._cv2, self._path = cv2, path
        self._capture: Any = None
        self._position = 0
        self._can_seek = True

    def choose_frames(self) -> list[int]:
        with self._lock:
            self._grab(0)
            count = int(self._capture.get(self._cv2.CAP_PROP_FRAME_COUNT))
            if count < 1 or not self._grab(count - 1):
                # The stated count is an estimate, and wrong for a recording that was cut off.
                self._can_seek, count = False, 0
                while self._grab(count):
                    count += 1
            self._close()
        return spread(count, MOST_FRAMES)

    def frame(self, index: int) -> Array:
        with self._lock:
            pixels = self._capture.retrieve()[1] if self._grab(index) else None
        if pixels is None:
            raise Unreadable(self._path, f"cannot decode frame {index} of the video")
        return np.ascontiguousarray(pixels[..., ::-1])

    def _grab(self, index: int) -> bool:
        if self._capture is None or index < self._position:
            for video in list(self._open):
                video._close()
            self._open.add(self)
            self._capture, self._position = self._cv2.VideoCapture(str(self._path.absolute())), 0
        if self._can_seek and index - self._position > _LONGEST_SKIP:
            self._capture.set(self._cv2.CAP_PROP_POS_FRAMES, index)
            self._position = index
        skipped, self._position = index - self._position, index + 1
        return all(self._capture.grab() for _ in range(skipped + 1))

    def _close(self) -> None:
        if self._capture is not None:
            self._capture.release()
            self._capture = None
            self._open.discard(self)
