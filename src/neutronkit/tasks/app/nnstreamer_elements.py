"""The model and its preprocessing as GStreamer and NNStreamer elements."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from neutronkit.frontends.base import Array, Input
from neutronkit.frontends.image import ImageFormat, Placement

_FORMATS = {"rgb": "RGB", "bgr": "BGR", "grey": "GRAY8"}
_SCALING = {"bilinear": "bilinear2", "bicubic": "catrom"}  # these antialias, as training does


def fitting(image: ImageFormat, placement: Placement) -> list[str]:
    """From raw video to a picture of the input's size."""
    width, height = placement.target[2:]
    elements = ["videoconvert", f"video/x-raw,format={_FORMATS[image.color]}"]
    if any(cut := _margins(placement.source, placement.photo)):
        elements.append("videocrop left={} top={} right={} bottom={}".format(*cut))
    elements.append(f"videoscale method={_SCALING[image.interpolation]} add-borders=false")
    elements.append(f"video/x-raw,width={width},height={height}")
    if any(bars := _margins(placement.target, placement.input)):
        # videobox has no grey, so the bars get the nearer of black and white.
        fill = "white" if image.pad_value > 127 else "black"
        sides = "left=-{} top=-{} right=-{} bottom=-{}".format(*bars)
        elements.append(f"videobox fill={fill} {sides}")
    return elements


def scaling(image: ImageFormat, port: Input) -> list[str]:
    """From that picture to the input's values, type and layout."""
    scale, zero_point = port.quant or (1.0, 0)
    gains = 1 / (np.array(image.std) * scale)
    offsets = zero_point - np.array(image.mean) * gains
    steps = []
    if port.dtype.kind == "f":
        steps.append(_affine(gains, offsets))
    else:
        bounds, levels = np.iinfo(port.dtype), np.arange(256)[:, None]
        stored = np.rint(levels * gains + offsets).clip(bounds.min, bounds.max)
        if (stored != levels + bounds.min).any():
            # A cast drops the fraction, so this rounds only while the values are positive.
            steps.append(_affine(gains, offsets - bounds.min + 0.5))
            steps.append(("clamp", f"0:{bounds.max - bounds.min}"))
        if steps or port.dtype != np.uint8:
            steps.append(("arithmetic", f"typecast:int32,add:{bounds.min}"))
            steps.append(("typecast", port.dtype.name))
    if image.layout == "nchw":
        steps.append(("transpose", "1:2:0:3"))
    transforms = [f"tensor_transform mode={mode} option={option}" for mode, option in steps]
    return ["tensor_converter", *transforms]


def inference(model: Path, delegate: str | None) -> str:
    options = f"Delegate:XNNPACK,NumThreads:{os.cpu_count()}"
    if delegate:  # NXP's build knows the first, and then gives XNNPACK what the NPU leaves
        options = f"UseDefaultDelegates:true,Delegate:External,ExtDelegateLib:{delegate}"
    return (
        f"tensor_filter framework=tensorflow-lite model={_quoted(model)} custom={_quoted(options)}"
    )


def _affine(gains: Array, offsets: Array) -> tuple[str, str]:
    pairs = list(zip(gains.tolist(), offsets.tolist(), strict=True))
    terms = [
        f"mul:{gain:.9f}@{at},add:{offset:.9f}@{at}" for at, (gain, offset) in enumerate(pairs)
    ]
    each = "per-channel:true@0," + ",".join(terms)
    alike = "mul:{:.9f},add:{:.9f}".format(*pairs[0])
    return "arithmetic", f"typecast:float32,{alike if len(set(pairs)) == 1 else each}"


def _margins(part: tuple[int, int, int, int], whole: tuple[int, int]) -> tuple[int, ...]:
    left, top, width, height = part
    return left, top, whole[0] - left - width, whole[1] - top - height


def _quoted(value: object) -> str:
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
