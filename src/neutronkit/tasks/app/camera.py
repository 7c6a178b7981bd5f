"""GStreamer pipelines for the board's camera, a V4L2 device, or the user's own source."""

from __future__ import annotations

import os
import re
from pathlib import Path

# The i.MX 95's image processor, then its plain capture interface, then USB.
_LIBCAMERA_HANDLERS = "nxp/neo,imx8-isi,uvcvideo"
_RECORDED = re.compile(r"filesrc|giosrc|fdsrc|file://|videotestsrc(?![^!]*is-live=[tTyY1])")
_APPSINK = re.compile(r"!\s*appsink\b[^!]*$")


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


def sink(is_live: bool) -> str:
    """A pipeline's end. It holds one frame, and of a live source the newest."""
    return f"appsink sync=false max-buffers=1 drop={str(is_live).lower()}"
