"""RTMPose's head: two outputs, with bins along x and along y for each key point."""

import re

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Graph, Links, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.image_input import IMAGENET
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import Size
from neutronkit.tasks.portable.simcc import SimCC

NAME = "SimCC"
PREPROCESSING = Preprocessing(resize="letterbox").filled_from(IMAGENET)
_LINEAR = ("ADD", "BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED")
_BINS_PER_PIXEL = (1, 1.5, 2, 3, 4)


def find_simcc(graph: Graph, size: Size) -> SimCC | None:
    """None unless two linear layers give bins in the proportions of the input."""
    links = Links(graph)
    origins = [origin_of(tensor, links) for tensor in graph.outputs]
    if len(origins) != 2 or not all(op and op.kind in _LINEAR for op in origins):
        return None
    # For a square input, only the outputs' names or their order tell x from y.
    order = sorted(range(2), key=lambda at: _is_named_y(graph.outputs[at]))
    for ratio in _BINS_PER_PIXEL:
        for x_at, y_at in (order, order[::-1]):
            x = _table(graph.outputs[x_at], x_at, int(size[0] * ratio))
            y = _table(graph.outputs[y_at], y_at, int(size[1] * ratio))
            if x and y and x[1] == y[1]:
                return SimCC(x[0], y[0], x[1])
    return None


def _is_named_y(tensor: Tensor) -> bool:
    return bool(re.search(r"(^|[^a-z])y([^a-z]|$)", tensor.name.lower()))


def _table(tensor: Tensor, output: int, bins: int) -> tuple[Field, int] | None:
    """The field of an output with that many bins, and its number of points."""
    sizes = [size for size in tensor.shape if size > 1]
    if tensor.rank < 3 or len(sizes) > 2 or bins not in sizes:
        return None
    count = tensor.size // bins
    return Field(output, 0, bins, *((bins, 1) if sizes[-1] == bins else (1, count))), count
