"""benchmark_model's --input_layer flags, in TFLite's own syntax."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets import random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import read_source
from neutronkit.graph import Array, Shape, Tensor
from neutronkit.limits import MAX_TENSOR_BYTES
from neutronkit.runtime.model_file import ModelFile


@dataclass(frozen=True)
class InputLayer:
    """One input, at the shape that is to be timed."""

    tensor: Tensor
    value_range: tuple[int, int] | None = None
    """In stored values, with both ends included."""
    data: bytes | None = None

    def values(self) -> Array:
        shape, dtype = self.tensor.shape, self.tensor.dtype
        if self.data is not None:
            return np.frombuffer(self.data, dtype).reshape(shape)
        if self.value_range is None:
            return random_dataset([self.tensor], 1)[0].arrays[0]
        rng = np.random.default_rng(0)
        if self.tensor.is_float:
            return np.asarray(rng.uniform(*self.value_range, shape)).astype(dtype)
        return np.asarray(rng.integers(*self.value_range, shape, endpoint=True)).astype(dtype)


def parse_input_layers(
    model: ModelFile, names: str = "", shapes: str = "", ranges: str = "", files: str = ""
) -> list[InputLayer]:
    """One for each input. As in TFLite, the names go with the inputs by position."""
    inputs = model.model.main.inputs
    listed = names.split(",") if names else [tensor.name for tensor in inputs]
    sizes = [_shape(text) for text in shapes.split(":")] if shapes else [t.shape for t in inputs]
    for flag, count in (("--input_layer", len(listed)), ("--input_layer_shape", len(sizes))):
        if count != len(inputs):
            raise NeutronKitError(f"{flag} lists {count}, but {model.name} has inputs {inputs}.")
    own = [tensor.name for tensor in inputs]
    if listed != own and sorted(listed) == sorted(own):
        raise NeutronKitError(f"--input_layer must keep the model's order: {','.join(own)}.")
    layers = [InputLayer(_resized(model, *pair)) for pair in zip(inputs, sizes, strict=True)]

    def position(name: str, flag: str) -> int:
        if name not in listed:
            raise NeutronKitError(f"{flag} names {name!r}, but the inputs are {','.join(listed)}.")
        return listed.index(name)

    for name, low, high in _ranges(ranges):
        at = position(name, "--input_layer_value_range")
        layers[at] = replace(layers[at], value_range=_fitting(layers[at].tensor, low, high))
    for name, path in _files(files):
        at = position(name, "--input_layer_value_files")
        layers[at] = replace(layers[at], data=_read(layers[at].tensor, path))
    return layers


def _shape(text: str) -> Shape:
    if not re.fullmatch(r"([1-9]\d{0,9}(,[1-9]\d{0,9})*)?", text, re.ASCII):
        raise NeutronKitError(
            f"--input_layer_shape needs sizes such as 1,224,224,3:1,20, not {text!r}."
        )
    return tuple(int(size) for size in text.split(",") if size)


def _resized(model: ModelFile, tensor: Tensor, shape: Shape) -> Tensor:
    if shape == tensor.shape:
        return tensor
    if len(shape) != tensor.rank or math.prod(shape) * tensor.dtype.itemsize > MAX_TENSOR_BYTES:
        raise NeutronKitError(f"{model.name}: input {tensor} cannot become {list(shape)}.")
    if model.graph_count:
        raise NeutronKitError(
            f"{model.name}: it was compiled for input {tensor}, which cannot be resized. "
            f"Build it again at {list(shape)}."
        )
    return replace(tensor, shape=shape)


def _ranges(text: str) -> Iterator[tuple[str, int, int]]:
    """Items look like name,0,255, and a name may itself hold the colon that parts them."""
    item = re.compile(r"([^,]+),(-?\d{1,18}),(-?\d{1,18})(?::|$)", re.ASCII)
    if item.sub("", text):
        raise NeutronKitError(
            f"--input_layer_value_range needs whole numbers, as in a,1,2:b,0,254, not {text!r}."
        )
    return ((name, int(low), int(high)) for name, low, high in item.findall(text))


def _fitting(tensor: Tensor, low: int, high: int) -> tuple[int, int]:
    limits = np.iinfo(tensor.dtype) if tensor.dtype.kind in "iu" else None
    if low > high or (limits and not limits.min <= low <= high <= limits.max):
        raise NeutronKitError(f"input {tensor} cannot range from {low} to {high}.")
    return low, high


def _files(text: str) -> Iterator[tuple[str, str]]:
    """Items look like name:path. TFLite doubles any other colon, and its help says to escape it."""
    for item in text.split(",") if text else ():
        parts = re.sub(r"::|\\:", "\0", item).split(":")
        if len(parts) != 2:
            raise NeutronKitError(
                f"--input_layer_value_files needs NAME:FILE, not {item!r}. "
                "Write a colon within either as ::."
            )
        yield parts[0].replace("\0", ":"), parts[1].replace("\0", ":")


def _read(tensor: Tensor, path: str) -> bytes:
    data = read_source(path, "input file").data
    if len(data) != tensor.nbytes:
        raise NeutronKitError(
            f"{path}: it has {len(data):,} bytes, but input {tensor} takes {tensor.nbytes:,}. "
            "`neutronkit serialize --as-input-type` writes such files."
        )
    return data
