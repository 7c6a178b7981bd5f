"""GStreamer pipelines for the board's camera, a V4L2 device, or the user's own source."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

# The i.MX 95's image processor, then its plain capture interface, then USB.
_LIBCAMERA_HANDLERS = "nxp/neo,imx8-isi,uvcvideo"
_RECORDED = re.compile(r"filesrc|giosrc|fdsrc|file://|videotestsrc(?![^!]*is-live=[tTyY1])")
_APPSINK = re.compile(r"!\s*appsink\b[^!]*$")
_STRICT = 1  # GST_PARSE_FLAG_FATAL_ERRORS


class _GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p))


def is_camera(source: str) -> bool:
    """Or a pipeline. A file is a file, whatever its name."""
    if os.path.exists(source):
        return source.startswith("/dev/") and Path(source).is_char_device()
    is_pipeline = "!" in source or re.match(r"\w+src\b(?!\.)", source)
    return source == "camera" or source.isdecimal() or bool(is_pipeline)


def is_live(source: str) -> bool:
    """Whether its frames come at their own pace, and do not wait to be read."""
    return not _RECORDED.search(source)


def v4l2_device(source: str) -> int | str | None:
    """What OpenCV can open by itself, if GStreamer gives no picture."""
    if source == "camera" or source.isdecimal():
        return 0 if source == "camera" else int(source)
    return source if os.path.exists(source) else None


def pipelines(source: str) -> list[str]:
    """Beginnings of pipelines to try in turn. Each gives raw frames, in any pixel format."""
    if source == "camera":
        os.environ.setdefault("LIBCAMERA_PIPELINES_MATCH_LIST", _LIBCAMERA_HANDLERS)
        name = os.environ.get("LIBCAMERA_CAM_DEVICE")
        camera = f'libcamerasrc camera-name="{name}"' if name else "libcamerasrc"
        # The sensor's own size may be 4K, which the CPU is slow to convert.
        starts = [f"{camera} ! video/x-raw{size}" for size in (",width=1920,height=1080", "")]
        starts.append("v4l2src")
    elif (device := v4l2_device(source)) is not None:
        path = f"/dev/video{device}" if isinstance(device, int) else device
        starts = [f'v4l2src device="{path}"']
    else:
        own = _APPSINK.sub("", source)
        starts = [own, f"{own} ! decodebin", f"{own} ! bayer2rgb"]
    # A queue that drops its old frame keeps the picture fresh if converting is slow.
    fresh = " ! queue leaky=downstream max-size-buffers=1" if is_live(source) else ""
    return [start + fresh for start in starts]


def mistake_in(pipeline: str) -> str | None:
    """Why GStreamer cannot assemble it. OpenCV would wait for 30 s at a missing element."""
    try:
        gst = ctypes.CDLL("libgstreamer-1.0.so.0")
    except OSError:
        return None
    gst.gst_init(None, None)
    gst.gst_parse_launch_full.restype = ctypes.c_void_p
    error = ctypes.POINTER(_GError)()
    if made := gst.gst_parse_launch_full(os.fsencode(pipeline), None, _STRICT, ctypes.byref(error)):
        gst.gst_object_unref(ctypes.c_void_p(made))
    return os.fsdecode(error.contents.message) if error else None


def for_opencv(source: str) -> list[str]:
    """Left to itself, OpenCV hands over NV12 or YUY2 as they are."""
    end = f"videoconvert ! video/x-raw,format=BGR ! {sink(is_live(source))}"
    return [f"{start} ! {end}" for start in pipelines(source)]


def sink(is_live: bool) -> str:
    """A pipeline's end. It holds one frame, and of a live source the newest."""
    return f"appsink sync=false max-buffers=1 drop={str(is_live).lower()}"
