"""Bringing raw files, images and arrays to the shape and type of one input."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.array_files import StoredArray
from neutronkit.datasets.images import ImageInput
from neutronkit.datasets.preprocessing import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of
from neutronkit.graph import Array, Shape, Tensor

_CHANNEL_MOVES = {(0, 2, 3, 1): "NCHW to NHWC", (0, 3, 1, 2): "NHWC to NCHW"}


@dataclass(frozen=True)
class Value:
    """One input's part of a sample, not read yet."""

    name: str
    read: Callable[[], Array]


class Feed:
    """Makes values for one input, and notes what it had to do to them."""

    def __init__(self, tensor: Tensor, preprocessing: Preprocessing) -> None:
        self.tensor, self._preprocessing = tensor, preprocessing
        self.notes: dict[str, None] = {}  # an ordered set

    @cached_property
    def _images(self) -> ImageInput:
        images = ImageInput(self.tensor, self._preprocessing)
        self.notes[f"image preprocessing: {images.describe()}."] = None
        return images

    def image_file(self, path: Path) -> Value:
        images = self._images
        return Value(str(path), lambda: self.typed(images.from_file(path), str(path)))

    def raw_file(self, path: Path) -> Value:
        """float32, or the input's own type where the size shows that."""
        tensor, found = self.tensor, path.stat().st_size
        types = {4 * tensor.size: np.dtype(np.float32), tensor.nbytes: tensor.dtype}
        if found not in types:
            wanted = " or ".join(f"{size:,} bytes of {dtype}" for size, dtype in types.items())
            raise NeutronKitError(
                f"{path}: the sample has {found:,} bytes, but input {tensor.name!r} of shape "
                f"{list(tensor.shape)} takes {wanted}. Write it again at that size; "
                "`neutronkit serialize` does so for images."
            )

        def read() -> Array:
            try:
                values = np.frombuffer(path.read_bytes(), types[found]).reshape(tensor.shape)
            except (OSError, ValueError) as error:
                raise NeutronKitError(f"{path}: cannot read it: {cause_of(error)}.") from error
            return self.typed(values, str(path))

        return Value(str(path), read)

    def array(self, array: Array | StoredArray, name: str) -> list[Value]:
        """An array holds one sample, or a stack of them along its first axis."""

        def read(index: Any, arrange: Callable[[Array], Array]) -> Array:
            return self.typed(arrange(np.asarray(array[index])), name)

        if arrange := self._arrangement(array.shape, array.dtype == np.uint8):
            return [Value(name, partial(read, ..., arrange))]
        if arrange := self._arrangement(array.shape[1:], array.dtype == np.uint8):
            return [Value(f"{name}[{i}]", partial(read, i, arrange)) for i in range(array.shape[0])]
        as_images = " For uint8 images, give --mean or --std." if array.dtype == np.uint8 else ""
        raise NeutronKitError(
            f"{name}: its shape is {list(array.shape)}, but input {self.tensor.name!r} takes "
            f"{list(self.tensor.shape)}, or a stack of such samples.{as_images}"
        )

    def _arrangement(self, shape: Shape, is_uint8: bool) -> Callable[[Array], Array] | None:
        """How one sample of this shape takes the input's, if it can."""
        wanted = self.tensor.shape
        is_image = is_uint8 and len(shape) == 3 and shape[2] in (1, 3)
        if is_image and self._preprocessing != Preprocessing():
            return self._images.from_pixels
        if _squeezed(shape) in (_squeezed(wanted), (math.prod(wanted),)):
            return lambda values: values.reshape(wanted)
        for order, words in _CHANNEL_MOVES.items() if len(wanted) == 4 else ():
            source = tuple(wanted[order.index(axis)] for axis in range(4))
            if shape in (source, source[1:]) and math.prod(shape) == math.prod(source):
                self.notes[f"samples for {self.tensor.name!r} are transposed from {words}."] = None
                return lambda values: values.reshape(source).transpose(order)
        return None

    def typed(self, values: Array, name: str) -> Array:
        """Values of the input's own type are taken as they are; any others as real numbers."""
        tensor = self.tensor
        if values.dtype.kind not in "biuf":
            raise NeutronKitError(f"{name}: it holds {values.dtype}. Give an array of numbers.")
        if values.dtype != tensor.dtype and not tensor.is_float:
            if np.isnan(values).any():
                raise NeutronKitError(f"{name}: it holds NaN, which {tensor.dtype} cannot.")
            if tensor.quant and tensor.dtype.kind in "iu":
                real = np.nan_to_num(values.astype(np.float32))
                with np.errstate(all="ignore"):
                    values = tensor.quant.quantize(real, tensor.dtype)
            elif not _fits(values, tensor):
                raise NeutronKitError(
                    f"{name}: input {tensor.name!r} takes {tensor.dtype}, which cannot hold these "
                    f"values ({values.min():g} to {values.max():g}). For pixels, use --std 1."
                )
        with np.errstate(over="ignore"):
            return np.asarray(values, tensor.dtype, order="C")


def _fits(values: Array, tensor: Tensor) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.array_equal(values.astype(tensor.dtype), values))


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
