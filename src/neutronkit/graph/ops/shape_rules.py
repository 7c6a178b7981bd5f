"""The shape rules that `table.py` names.

A rule raises ShapeError with a reason if it can. `output_shapes` reports any other misfit.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from neutronkit.graph.ir import ABSENT, Op, Shape, Tensor
from neutronkit.graph.ops import operands
from neutronkit.graph.ops.definition import Role
from neutronkit.graph.windows import windows


class ShapeError(ValueError):
    """An operator's inputs do not fit it."""


class NotConstant(Exception):
    """The shape depends on a value that is only known at run time."""


def strided_slices(op: Op) -> list[range]:
    """For each input axis of a STRIDED_SLICE, the indices that it keeps."""
    shape, index = op.inputs[0].shape, [item for item in _index(op) if item is not None]
    at = index.index(...) if ... in index else len(index)
    items = [item for item in index if isinstance(item, int | slice)]
    items[at:at] = [slice(None)] * (len(shape) - len(items))
    return [
        range(size)[item] if isinstance(item, slice) else range(item % size, item % size + 1)
        for size, item in zip(shape, items, strict=True)
    ]


def _index(op: Op) -> tuple[object, ...]:
    """A STRIDED_SLICE as the NumPy index that means the same."""

    def item(axis: int, begin: int, end: int, stride: int) -> object:
        def masked(name: str) -> bool:
            return bool(op.options[f"{name}_mask"] >> axis & 1)

        if masked("ellipsis"):
            return ...
        if masked("new_axis"):
            return None
        if masked("shrink_axis"):
            return 0 if masked("begin") else begin
        stop = begin + end if op.options["offset"] else end
        return slice(None if masked("begin") else begin, None if masked("end") else stop, stride)

    bounds = zip(*(_ints(tensor) for tensor in op.inputs[1:4]), strict=True)
    return tuple(item(axis, *bound) for axis, bound in enumerate(bounds))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ShapeError(problem)


def _ints(tensor: Tensor) -> list[int]:
    if not tensor.is_constant:
        raise NotConstant
    return tensor.ints()


def _axis(axis: int, rank: int) -> int:
    _require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def _splice(shape: Shape, axis: int, sizes: Iterable[int]) -> Shape:
    """`shape` with one axis replaced by any number of others."""
    axis = _axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _insert(shape: Shape, axis: int, size: int) -> Shape:
    axis = _axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _check_bias(bias: Tensor, channels: int) -> None:
    _require(
        bias is ABSENT or bias.size == channels,
        f"it has {channels} output channels but {bias.size} biases",
    )


def same(op: Op) -> Shape:
    return op.inputs[operands.position(op, Role.DATA)].shape


def reverse(op: Op) -> Shape:
    _require(operands.operand(op, Role.AXES) is not ABSENT, "it needs the axes to reverse")
    return same(op)


def broadcast(op: Op) -> Shape:
    _require(len(op.inputs) >= 2, "it needs two inputs")
    return np.broadcast_shapes(*(tensor.shape for tensor in op.inputs))


def convolution(op: Op) -> Shape:
    (batch, _, _, depth), (filters, _, _, last) = op.inputs[0].shape, op.inputs[1].shape
    if op.kind == "CONV_2D":
        channels, fits = filters, depth % last == 0 and filters % (depth // last) == 0
    else:
        channels, fits = last, filters == 1 and last % depth == 0
    _require(fits, f"weights {list(op.inputs[1].shape)} do not fit {depth} input channels")
    _check_bias(operands.bias(op), channels)
    return (batch, *_window_outputs(op), channels)


def pool(op: Op) -> Shape:
    batch, _, _, channels = op.inputs[0].shape
    return (batch, *_window_outputs(op), channels)


def _window_outputs(op: Op) -> list[int]:
    axes = windows(op)
    _require(
        all(min(axis.kernel, axis.stride, axis.dilation) >= 1 for axis in axes),
        "its kernel, stride and dilation must be at least 1",
    )
    return [axis.outputs for axis in axes]


def transpose_conv(op: Op) -> Shape:
    weights, x = operands.weights(op), operands.data(op)
    batch, rows, columns, channels = _ints(operands.operand(op, Role.OUTPUT_SHAPE))
    _require(
        weights.rank == x.rank == 4 and weights.shape[::3] == (channels, x.shape[3]),
        f"weights {list(weights.shape)} do not fit its input and output channels",
    )
    _check_bias(operands.bias(op), channels)
    _window_outputs(op)
    return (batch, rows, columns, channels)


def fully_connected(op: Op) -> Shape:
    x, (units, depth) = op.inputs[0], op.inputs[1].shape
    keep = op.options["keep_num_dims"]
    fits = x.shape[-1] == depth if keep else x.size % depth == 0
    _require(fits, f"weights of depth {depth} do not fit an input of shape {list(x.shape)}")
    _check_bias(operands.bias(op), units)
    return (*x.shape[:-1], units) if keep else (x.size // depth, units)


def batch_matmul(op: Op) -> Shape:
    a, b = (tensor.shape for tensor in op.inputs)
    rows, depth = a[-2:][:: -1 if op.options["adj_x"] else 1]
    other_depth, columns = b[-2:][:: -1 if op.options["adj_y"] else 1]
    _require(depth == other_depth, f"its inner sizes differ: {depth} and {other_depth}")
    return (*np.broadcast_shapes(a[:-2], b[:-2]), rows, columns)


def lstm(op: Op) -> Shape:
    recurrent_to_output_weights = op.inputs[8]
    return (*op.inputs[0].shape[:-1], recurrent_to_output_weights.shape[1])


def reduce(op: Op) -> Shape:
    shape = op.inputs[0].shape
    axes = {_axis(axis, len(shape)) for axis in _ints(op.inputs[1])} if shape else set()
    if op.options["keep_dims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def arg_extreme(op: Op) -> Shape:
    return _splice(op.inputs[0].shape, _ints(op.inputs[1])[0], [])


def top_k(op: Op) -> list[Shape]:
    return [_splice(op.inputs[0].shape, -1, _ints(op.inputs[1]))] * 2


def reshape(op: Op) -> Shape:
    x, target = op.inputs[0], op.input(1)
    from_input = target is not ABSENT and target.rank == 1
    shape = _ints(target) if from_input else list(op.options.get("new_shape") or ())
    if not from_input and shape == [0]:  # how old files spell a scalar
        shape = []
    if -1 in shape:
        shape[shape.index(-1)] = x.size // max(1, -math.prod(shape))
    _require(
        math.prod(shape) == x.size and min(shape, default=0) >= 0,
        f"shape {list(x.shape)} cannot become {shape}",
    )
    return tuple(shape)


def squeeze(op: Op) -> Shape:
    shape = op.inputs[0].shape
    axes = {_axis(axis, len(shape)) for axis in op.options.get("squeeze_dims") or ()}
    return tuple(n for axis, n in enumerate(shape) if n != 1 or (axes and axis not in axes))


def expand_dims(op: Op) -> Shape:
    return _insert(op.inputs[0].shape, _ints(op.inputs[1])[0], 1)


def transpose(op: Op) -> Shape:
    shape = op.inputs[0].shape
    order = [_axis(axis, len(shape)) for axis in _ints(op.inputs[1])]
    _require(sorted(order) == list(range(len(shape))), f"{order} is not an order of its axes")
    return tuple(shape[axis] for axis in order)


def concatenation(op: Op) -> Shape:
    axis, shapes = op.options["axis"], [tensor.shape for tensor in op.inputs]
    _require(
        len({_splice(shape, axis, []) for shape in shapes}) == 1,
        f"shapes {[list(shape) for shape in shapes]} differ outside axis {axis}",
    )
    return _splice(shapes[0], axis, [sum(shape[axis] for shape in shapes)])


def pack(op: Op) -> Shape:
    _require(len({tensor.shape for tensor in op.inputs}) == 1, "its inputs differ in shape")
    return _insert(op.inputs[0].shape, op.options["axis"], len(op.inputs))


def unpack(op: Op) -> list[Shape]:
    shape, axis = op.inputs[0].shape, op.options["axis"]
    _require(shape[axis] == op.options["num"], "its count differs from its axis")
    return _parts(op, shape[axis]) * [_splice(shape, axis, [])]


def split(op: Op) -> list[Shape]:
    (axis,), shape, count = _ints(op.inputs[0]), op.inputs[1].shape, op.options["num_splits"]
    _require(shape[axis] % count == 0, f"{shape[axis]} does not split into {count} equal parts")
    return _parts(op, count) * [_splice(shape, axis, [shape[axis] // count])]


def _parts(op: Op, count: int) -> int:
    _require(len(op.outputs) in (0, count), f"it has {len(op.outputs)} outputs, not {count}")
    return count


def split_v(op: Op) -> list[Shape]:
    shape, sizes, (axis,) = op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2])
    if -1 in sizes:
        sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
    _require(sum(sizes) == shape[axis] and min(sizes) >= 0, f"{sizes} do not make {shape[axis]}")
    return [_splice(shape, axis, [size]) for size in sizes]


def plain_slice(op: Op) -> Shape:
    bounds = list(zip(op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2]), strict=True))
    _require(
        all(begin >= 0 and size >= -1 and begin + max(size, 0) <= n for n, begin, size in bounds),
        "it reaches outside its input",
    )
    return tuple(n - begin if size == -1 else size for n, begin, size in bounds)


def strided_slice(op: Op) -> Shape:
    # A broadcast view has the shape without the memory.
    view: Any = np.broadcast_to(np.int8(0), op.inputs[0].shape)
    return tuple(view[_index(op)].shape)


def pad(op: Op) -> Shape:
    pads = _ints(op.inputs[1])
    _require(min(pads, default=0) >= 0, "its padding is negative")
    return tuple(map(sum, zip(op.inputs[0].shape, pads[::2], pads[1::2], strict=True)))


def tile(op: Op) -> Shape:
    return tuple(map(math.prod, zip(op.inputs[0].shape, _ints(op.inputs[1]), strict=True)))


def broadcast_to(op: Op) -> Shape:
    return np.broadcast_shapes(op.inputs[0].shape, tuple(_ints(op.inputs[1])))


def fill(op: Op) -> Shape:
    return tuple(_ints(op.inputs[0]))


def shape_of(op: Op) -> Shape:
    return (op.inputs[0].rank,)


def gather(op: Op) -> Shape:
    x, indices = op.inputs
    return _splice(x.shape, op.options["axis"], indices.shape[op.options["batch_dims"] :])


def gather_nd(op: Op) -> Shape:
    x, indices = op.inputs
    return (*indices.shape[:-1], *x.shape[indices.shape[-1] :])


def resize(op: Op) -> Shape:
    (batch, _, _, channels), (rows, columns) = op.inputs[0].shape, _ints(op.inputs[1])
    return (batch, rows, columns, channels)


def depth_to_space(op: Op) -> Shape:
    (batch, rows, columns, channels), block = op.inputs[0].shape, op.options["block_size"]
    _require(block > 0 and channels % block**2 == 0, f"blocks of {block} do not fit its channels")
    return (batch, rows * block, columns * block, channels // block**2)


def space_to_depth(op: Op) -> Shape:
    (batch, rows, columns, channels), block = op.inputs[0].shape, op.options["block_size"]
    _require(block > 0 and rows % block == columns % block == 0, f"blocks of {block} do not fit")
    return (batch, rows // block, columns // block, channels * block**2)


def between_space_and_batch(op: Op) -> Shape:
    (batch, *rest), blocks, edges = op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2])
    _require(len(blocks) < len(rest), f"{len(blocks)} block sizes do not fit its rank")
    axes = list(zip(rest[: len(blocks)], blocks, edges[::2], edges[1::2], strict=True))
    if op.kind == "SPACE_TO_BATCH_ND":
        batch, sizes = batch * math.prod(blocks), [(n + a + b) // k for n, k, a, b in axes]
    else:
        batch, sizes = batch // math.prod(blocks), [n * k - a - b for n, k, a, b in axes]
    return (batch, *sizes, *rest[len(blocks) :])
