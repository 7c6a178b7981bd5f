"""Turning inputs into constants, for --set-input-value."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike

from neutronkit.converter.tensors import numpy_type, size_problem
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array


def constant_for(
    info: onnx.ValueInfoProto, value: ArrayLike, shapes: Mapping[str, Sequence[int]]
) -> Array:
    """`value` in the input's type and shape. One number fills the whole input."""
    try:
        given = np.asarray(value)
        dtype = numpy_type(info.type.tensor_type.elem_type)
        if given.dtype.kind not in "biuf" or not given.size:
            raise ValueError(f"{value!r} is not a number or an array of numbers")
        with np.errstate(invalid="ignore", over="ignore"):
            typed = given.astype(dtype)
        if "float" not in dtype.name and (typed != given).any():
            raise ValueError(f"its type, {dtype}, cannot hold {given[typed != given][0]}")
        return _shaped(typed, shapes.get(info.name) or _declared_shape(info, given))
    except ValueError as error:
        raise NeutronKitError(f"--set-input-value for {info.name!r}: {error}.") from None


def _declared_shape(info: onnx.ValueInfoProto, given: Array) -> list[int]:
    """With -1 for the last open axis, which takes up what is left. Other open axes are 1."""
    declared = info.type.tensor_type
    if not declared.HasField("shape"):
        return list(given.shape)
    sizes = [max(dim.dim_value, 0) for dim in declared.shape.dim]
    if len(sizes) == given.ndim > 1:
        return [size or own for size, own in zip(sizes, given.shape, strict=True)]
    last_open = max((axis for axis, size in enumerate(sizes) if not size), default=None)
    return [-1 if axis == last_open else size or 1 for axis, size in enumerate(sizes)]


def _shaped(values: Array, sizes: Sequence[int]) -> Array:
    fixed = math.prod(size for size in sizes if size > 0)
    shape = [size if size > 0 else max(values.size // fixed, 1) for size in sizes]
    if problem := size_problem(shape, values.dtype):
        raise ValueError(f"the input {problem}")
    if values.size == 1:
        return np.full(shape, values.flat[0], values.dtype)
    if values.size != math.prod(shape) or (values.ndim > 1 and list(values.shape) != shape):
        raise ValueError(f"it has the shape {shape}, and the value has {list(values.shape)}")
    return values.reshape(shape)
