"""The input that takes a picture: its geometry, and the preprocessing that it implies."""

import numpy as np

from neutronkit.datasets.image_input import Geometry
from neutronkit.graph import Graph, Links, Model, Shape, Tensor
from neutronkit.preprocessing import Preprocessing
from neutronkit.tflite.metadata import normalization

_SHORTEST_SIDE = 4
UNIT = Preprocessing(mean=0, std=255)
CENTRED = Preprocessing(mean=127.5, std=127.5)
RAW = Preprocessing(mean=0, std=1)
IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_BY_RANGE = {(0.0, 1.0): UNIT, (-1.0, 1.0): CENTRED, (-2.118, 2.64): IMAGENET, (0.0, 255.0): RAW}


def image_input(graph: Graph) -> Tensor | None:
    def is_picture(shape: Shape) -> bool:
        geometry = Geometry.of(shape)
        if geometry is None:
            return False
        is_colour = len(shape) == 4 and geometry.channels == 3  # else 3 rows are a sensor's axes
        return min(geometry.size) >= _SHORTEST_SIDE - is_colour

    pictures = [t for t in graph.inputs if is_picture(t.shape) and t.dtype.itemsize <= 4]
    return max(pictures, key=lambda t: (t.rank, t.size), default=None)


def form_of_range(low: float, high: float) -> Preprocessing | None:
    """The usual form whose black and white are about these values."""
    for ends, form in _BY_RANGE.items():
        if np.allclose((low, high), ends, rtol=0, atol=0.02 * np.ptp(ends)):
            return form
    return None


def scale_in_model(model: Model, tensor: Tensor) -> tuple[Preprocessing, str] | None:
    """The mean and std that TFLite's metadata or the graph give, and which of them it was."""
    if stated := normalization(model):
        mean, std = stated
        if {len(mean), len(std)} <= {1, 3} and np.isfinite(mean + std).all() and min(std) >= 1:
            return Preprocessing(mean=mean, std=std), "the model's metadata"
    if peak := _peak_that_graph_normalizes(model.main, tensor):
        return Preprocessing(mean=0, std=255 / peak), "the graph's own normalization"
    if tensor.quant is not None and tensor.is_quantized:
        form = form_of_range(*tensor.quant.span(tensor.dtype))
        return (form, "the input's quantization") if form else None
    return (RAW, "the input's type") if tensor.dtype == np.uint8 else None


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
