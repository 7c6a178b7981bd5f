"""The builder behind a conversion, which remembers what it has built."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from neutronkit.converter.arrays.integer_ranges import IntegerRanges
from neutronkit.converter.arrays.layout import Layout, StridedRun, dims_holding, storage_order
from neutronkit.converter.node import require, require_size
from neutronkit.converter.options import ConvertOptions, spell_flag
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Builder, Op, Quant, Shape, Tensor, inverse
from neutronkit.limits import MAX_OPERATORS

NPU_RANK = 4
_TRANSPOSE_RANK = 6  # the most that TFLite's kernel takes


class Emitter(Builder):
    def __init__(self, options: ConvertOptions) -> None:
        super().__init__()
        self.options = options
        self.notes: dict[str, None] = {}
        self.index_limits: dict[Tensor, int] = {}
        """For tensors that are used as indices, the size of the smallest axis that they index."""
        self.stand_ins: dict[tuple[Tensor, Quant], Tensor] = {}
        """For integers that TFLite cannot hold with these parameters, their real values."""
        self.ranges = IntegerRanges()
        self._moved: dict[tuple[Tensor, tuple[StridedRun, ...]], Tensor] = {}
        self._arranged: dict[tuple[Tensor, tuple[StridedRun, ...], Shape], Tensor] = {}
        self._casts: dict[tuple[Tensor, np.dtype[Any]], Tensor] = {}

    def note(self, text: str) -> None:
        self.notes[text] = None

    def append(self, op: Op) -> None:
        for tensor in op.outputs:
            require_size(tensor.shape, tensor.dtype)
        for name, number in op.options.items():
            require(not isinstance(number, int) or number < 2**31, f"its {name} is too large")
        if len(self.graph.ops) >= MAX_OPERATORS:
            raise NeutronKitError(
                f"at node {self.source!r} the model passes the limit of {MAX_OPERATORS:,} "
                f"operators. Use a shorter sequence, or cut it with {spell_flag('--outputs')}."
            )
        super().append(op)
        self.ranges.follow(op)

    def runtime_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The type in which the converted model holds an ONNX type."""
        if "float" in dtype.name:
            return np.dtype(np.float32)
        if dtype == np.int64 and self.options.int64_to_int32:
            return np.dtype(np.int32)
        require(dtype.kind in "biu" and dtype != np.uint64, f"TFLite cannot compute on {dtype}")
        return dtype

    def cast(self, tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        if (tensor, dtype) not in self._casts:
            result = self._casts[tensor, dtype] = self.op("CAST", [tensor], dtype=dtype)
            if np.can_cast(tensor.dtype, dtype):  # nothing is lost, so the way back is free
                self._casts[result, tensor.dtype] = tensor
        return self._casts[tensor, dtype]

    def must_move(self, tensor: Tensor, layout: Layout) -> bool:
        """Whether `arrange` would add a TRANSPOSE."""
        free = tensor.is_constant or len(layout.runs) <= 1 or (tensor, layout.runs) in self._moved
        return not free

    def arrange(self, tensor: Tensor, layout: Layout, shape: Shape) -> Tensor:
        """A tensor of `shape` with the elements in the order in which `layout` reads them."""
        key = (tensor, layout.runs, shape)
        if key not in self._arranged:
            if tensor.is_constant:
                self._arranged[key] = self._arrange_constant(tensor, layout, shape)
            else:
                if self.must_move(tensor, layout):
                    self._moved[tensor, layout.runs] = self._move(tensor, layout.runs, shape)
                moved = self._moved.get((tensor, layout.runs), tensor)
                self._arranged[key] = self.reshape(moved, shape)
        return self._arranged[key]

    def _move(self, tensor: Tensor, runs: Sequence[StridedRun], shape: Shape) -> Tensor:
        """Transpose at the tensor's own shape or at the wanted one, to spare a RESHAPE."""
        dims = dims_holding(runs, tensor.shape)
        if dims is not None and tensor.rank <= max(NPU_RANK, len(runs)) <= _TRANSPOSE_RANK:
            return self.transpose(tensor, _with_unit_dims(dims, tensor.shape, shape))
        wanted = Layout((tuple(runs),)).reshape(shape)
        if wanted is not None and wanted.is_tidy and len(shape) <= NPU_RANK:
            runs = [run for (run,) in wanted.axes]
        held = storage_order(runs)
        sizes = [runs[at].size for at in held]
        if len(runs) <= _TRANSPOSE_RANK:
            return self.transpose(self.reshape(tensor, sizes), inverse(held))
        return self._move_one_by_one(tensor, sizes, list(held))

    def _move_one_by_one(self, tensor: Tensor, sizes: list[int], places: list[int]) -> Tensor:
        """Beyond the kernel's rank, each dimension moves with a TRANSPOSE of its own."""
        for place in range(len(places)):
            if (at := places.index(place)) != place:
                parts = (sizes[:place], sizes[place:at], sizes[at : at + 1], sizes[at + 1 :])
                grouped = self.reshape(tensor, [math.prod(part) for part in parts])
                tensor = self.transpose(grouped, (0, 2, 1, 3))
                places.insert(place, places.pop(at))
                sizes.insert(place, sizes.pop(at))
        return tensor

    def _arrange_constant(self, tensor: Tensor, layout: Layout, shape: Shape) -> Tensor:
        data, quant = read_through(tensor.value, layout).reshape(shape), tensor.quant
        if quant is None:
            data = convert_array(data, self.runtime_type(data.dtype))
            return self.constant(data, name=tensor.name)
        if quant.per_channel:
            channels = np.indices(tensor.shape, np.int32, sparse=True)[quant.axis]
            channels = read_through(np.broadcast_to(channels, tensor.shape), layout).reshape(shape)
            moved = _follow_channels(quant, channels)
            if moved is None:
                real = read_through(quant.dequantize(tensor.value), layout).reshape(shape)
                return self.constant(real, name=tensor.name)
            quant = moved
        return self.op("DEQUANTIZE", [self.constant(data, quant=quant, name=tensor.name)])


def read_through(buffer: Array, layout: Layout) -> Array:
    """The value that `layout` describes, without a copy where NumPy allows."""
    if len(layout.runs) > 1 and buffer.size:
        order = storage_order(layout.runs)
        buffer = buffer.reshape([layout.runs[at].size for at in order]).transpose(inverse(order))
    return buffer.reshape(layout.shape)


def convert_array(data: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers too large for the narrower type, such as a mask's or a bound's, saturate."""
    if data.dtype == np.int64 and dtype == np.int32:
        data = np.clip(data, np.iinfo(dtype).min, np.iinfo(dtype).max)
    elif data.dtype == np.float64 and dtype == np.float32:
        most = float(np.finfo(dtype).max)
        data = np.where(np.isinf(data), data, np.clip(data, -most, most))
    return np.asarray(data, dtype)


def _with_unit_dims(dims: list[int], shape: Shape, wanted: Shape) -> list[int]:
    """Complete an order with the dimensions of size 1, placed as in `wanted` if that fits."""
    units = [at for at, size in enumerate(shape) if size == 1]
    if len(wanted) != len(shape) or wanted.count(1) != len(units):
        return units + dims
    spare, rest = iter(units), iter(dims)
    return [next(spare if size == 1 else rest) for size in wanted]


def _follow_channels(quant: Quant, channels: Array) -> Quant | None:
    """Per-channel parameters for a rearranged tensor, given each element's original channel."""
    for axis in range(channels.ndim):
        rows = np.moveaxis(channels, axis, 0).reshape(channels.shape[axis], -1)
        if (rows == rows[:, :1]).all():
            scales, zero_points = np.array(quant.scales), np.array(quant.zero_points)
            return Quant.of(scales[rows[:, 0]], zero_points[rows[:, 0]], axis)
    return None
