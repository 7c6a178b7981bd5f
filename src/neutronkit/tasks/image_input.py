"""The input that takes a picture: its geometry, and the preprocessing that it implies."""

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Graph, Links, Model, Shape, Tensor
from neutronkit.tasks.portable.preprocess import ImageFormat
from neutronkit.tasks.portable.results import Size
from neutronkit.tflite.metadata import normalization
from neutronkit.wording import counted

_SHORTEST_SIDE = 4
IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
# By the range of real values that a quantized input spans.
_NORMALIZATIONS = {
    (0.0, 1.0): Preprocessing(mean=0, std=255),
    (-1.0, 1.0): Preprocessing(mean=127.5, std=127.5),
    (0.0, 255.0): Preprocessing(mean=0, std=1),
    (-2.118, 2.64): IMAGENET,
}


def image_input(graph: Graph) -> Tensor | None:
    def is_picture(shape: Shape) -> bool:
        has_channels = len(shape) in (3, 4) and (shape[-1] in (1, 3) or shape[-3] in (1, 3))
        return has_channels and min(image_size(shape)) >= _SHORTEST_SIDE

    pictures = [t for t in graph.inputs if is_picture(t.shape) and t.dtype.itemsize <= 4]
    return max(pictures, key=lambda t: (t.rank, t.size), default=None)


def image_size(shape: Shape) -> Size:
    return (shape[-2], shape[-3]) if shape[-1] in (1, 3) else (shape[-1], shape[-2])


def image_format(shape: Shape, how: Preprocessing) -> ImageFormat:
    layout, channels = ("nhwc", shape[-1]) if shape[-1] in (1, 3) else ("nchw", shape[-3])
    if {np.size(how.mean), np.size(how.std)} - {1, channels}:
        raise NeutronKitError(
            f"the model's input has {counted(channels, 'channel')}. "
            "Give mean and std one value, or one for each channel."
        )
    mean, std = (
        tuple(
            np.broadcast_to(np.multiply(v, 255.0 if how.is_unit_scale else 1.0), channels).tolist()
        )
        for v in (how.mean, how.std)
    )
    color = "grey" if channels == 1 else how.color or "rgb"
    size = image_size(shape)
    return ImageFormat(size, mean, std, color, layout, how.resize, how.crop, how.pad_value)


def as_preprocessing(image: ImageFormat) -> Preprocessing:
    options = {name: getattr(image, name) for name in ("color", "resize", "crop", "pad_value")}
    mean, std = (v[0] if len(set(v)) == 1 else v for v in (image.mean, image.std))
    return Preprocessing(mean=mean, std=std, **options)


def stated_preprocessing(model: Model, tensor: Tensor) -> Preprocessing:
    """The mean and std that the file's metadata or its graph give, if any."""
    if stated := normalization(model):
        mean, std = stated
        if {len(mean), len(std)} <= {1, 3} and np.isfinite(mean + std).all() and min(std) >= 1:
            return Preprocessing(mean=mean, std=std)
    if peak := _peak_that_graph_normalizes(model.main, tensor):
        return Preprocessing(mean=0, std=255 / peak)
    if tensor.quant is not None and tensor.is_quantized:
        span = tensor.quant.span(tensor.dtype)
        for ends, usual in _NORMALIZATIONS.items():
            if np.allclose(span, ends, rtol=0, atol=0.02 * np.ptp(ends)):
                return usual
    elif tensor.dtype == np.uint8:
        return Preprocessing(mean=0, std=1)
    return Preprocessing()


def _peak_that_graph_normalizes(graph: Graph, tensor: Tensor) -> float | None:
    """1 or 255, if the graph itself subtracts a mean that only suits pixels up to that value."""
    links, scale, offset = Links(graph), 1.0, 0.0
    while (op := links.only_user(tensor)) is not None:
        constants = [t for t in op.inputs if t.is_constant and t.is_float]
        if op.kind in ("ADD", "MUL") and constants:
            value = float(constants[0].value.mean())
        elif op.kind in ("DIV", "SUB") and constants == [op.inputs[1]]:
            value = float(constants[0].value.mean())
            value = -value if op.kind == "SUB" else 1 / (value or 1)
        elif op.kind in ("CAST", "RESHAPE", "TRANSPOSE"):
            tensor = op.output
            continue
        else:
            break
        is_sum = op.kind in ("ADD", "SUB")
        scale, offset = (scale, offset + value) if is_sum else (scale * value, offset * value)
        tensor = op.output
    mean = -offset / scale if scale else 0.0
    return 1.0 if 0.3 < mean < 0.7 else 255.0 if 80 < mean < 180 else None
