"""Turning ONNX tensors into arrays, without trusting what they declare."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of, note_input
from neutronkit.graph import Array, Shape
from neutronkit.limits import MAX_RANK, MAX_TENSOR_BYTES


def numpy_type(element_type: int) -> np.dtype[Any]:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise ValueError(f"{element_type} is not an ONNX element type") from None


def size_problem(shape: Sequence[int], dtype: np.dtype[Any]) -> str | None:
    """Why no such tensor may exist, in words that follow its name."""
    if len(shape) > MAX_RANK:
        return f"has rank {len(shape)}; the limit is {MAX_RANK}"
    if min(shape, default=0) < 0:
        return f"has the shape {list(shape)}, with a negative size"
    if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_TENSOR_BYTES:
        return f"of shape {list(shape)} is larger than the limit of 1 GiB"
    return None


def to_array(tensor: onnx.TensorProto, model: Path | None = None) -> Array:
    """`model` is the path of the file, in whose folder any external data must lie."""
    try:
        if problem := size_problem(tensor.dims, numpy_type(tensor.data_type)):
            raise NeutronKitError(f"tensor {tensor.name!r} {problem}.")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = _external_bytes(tensor, model)
            tensor = onnx.TensorProto(
                name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data
            )
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, IndexError) as error:
        raise NeutronKitError(
            f"tensor {tensor.name!r} is damaged: {error}. Export the model again."
        ) from error


def sparse_to_array(sparse: onnx.SparseTensorProto, model: Path | None = None) -> Array:
    values, indices = to_array(sparse.values, model), to_array(sparse.indices, model)
    if problem := size_problem(sparse.dims, values.dtype):
        raise NeutronKitError(f"tensor {sparse.values.name!r} {problem}.")
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (ValueError, IndexError) as error:
        raise NeutronKitError(f"tensor {sparse.values.name!r} is damaged: {error}.") from error
    return dense


def _external_bytes(tensor: onnx.TensorProto, model: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"tensor {tensor.name!r} keeps its data in {location!r}"
    if model is None:
        raise NeutronKitError(f"{subject}. Give the model's path, so that the file can be found.")
    path = _beside(model, location)
    if path is None:
        raise NeutronKitError(
            f"{subject}, outside the model's folder. Save the model again with its data beside it."
        )
    if not path.is_file():
        raise NeutronKitError(f"{subject}, which is missing. Copy that file beside the model.")
    note_input(path)
    most = math.prod(tensor.dims) * numpy_type(tensor.data_type).itemsize
    offset, length = int(entries.get("offset", 0)), min(int(entries.get("length", most)), most)
    try:
        if min(offset, length) < 0 or offset + length > path.stat().st_size:
            raise NeutronKitError(
                f"{subject}, which is too short. Copy it again; in a Git repository, "
                "run `git lfs pull`."
            )
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise NeutronKitError(f"{subject}, which cannot be read: {cause_of(error)}.") from error


def _beside(model: Path, location: str) -> Path | None:
    """The file at `location`, unless a `..`, an absolute path or a link leads out of the folder.

    In a download cache both files are links into one other folder, which counts as the model's.
    """
    path = Path(os.path.realpath(model.parent / location))
    if path.is_relative_to(os.path.realpath(model.parent)):
        return path
    plain = not os.path.isabs(location) and ".." not in Path(location).parts
    return path if plain and path.parent == Path(os.path.realpath(model)).parent else None


def static_shape(declared: onnx.TypeProto) -> Shape | None:
    """None unless every size is known."""
    tensor = declared.tensor_type
    if not tensor.HasField("shape") or not all(d.HasField("dim_value") for d in tensor.shape.dim):
        return None
    return tuple(dim.dim_value for dim in tensor.shape.dim)


def tensor_type(shape: Sequence[int], dtype: np.dtype[Any]) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), shape)
