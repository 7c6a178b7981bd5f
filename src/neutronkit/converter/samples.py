"""Random inputs on which to compare the two models."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.tensors import numpy_type, static_shape
from neutronkit.graph import Array, Shape


def samples(model: OnnxModel, index_limits: Mapping[str, int]) -> Iterator[dict[str, Array]]:
    """Seeded samples, each from a safer range, for models that give NaN or fail on plain noise."""
    rng = np.random.default_rng(0)
    divisors = {name for n in model.nodes if n.op_type in ("Div", "Mod") for name in n.input[1:]}
    for caution in range(3):
        yield {
            info.name: _draw(
                rng,
                static_shape(info.type) or (),
                numpy_type(info.type.tensor_type.elem_type),
                index_limits.get(info.name),
                max(caution, info.name in divisors),
            )
            for info in model.inputs
        }


def _draw(
    rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any], limit: int | None, caution: int
) -> Array:
    if "float" in dtype.name:
        if caution == 0:
            return np.asarray(rng.standard_normal(shape, np.float32), dtype)
        return np.asarray(rng.random(shape, np.float32) * 0.8 + 0.1, dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.7)
    if caution == 2:
        return np.full(shape, limit != 1, dtype)
    if limit is not None:  # distinct if they can be, since a scatter must not repeat an index
        limit = min(limit, np.iinfo(dtype).max)
        return np.asarray(rng.choice(limit, shape, replace=math.prod(shape) > limit), dtype)
    if caution == 1:
        return np.asarray(rng.integers(1, 4, shape), dtype)
    if dtype.itemsize == 1:  # pixels or quantized numbers
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), dtype)
    return np.asarray(rng.random(shape) < 0.8, dtype)  # most likely a mask
