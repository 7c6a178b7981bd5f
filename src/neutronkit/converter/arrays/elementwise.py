"""Element-wise operators, computed in the layout that their largest operand has already."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neutronkit.converter.arrays import wide_integers
from neutronkit.converter.arrays.emitter import NPU_RANK
from neutronkit.converter.arrays.layout import Order, cut_at_dims, storage_order
from neutronkit.converter.node import Unsupported, require, require_size
from neutronkit.graph import Shape, Tensor, inverse, kinds

if TYPE_CHECKING:
    from neutronkit.converter.arrays.value import Value

    _Views = list[tuple[Value, Shape]]

# Lowerings compute masks and coordinates that are often constant in part.
_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "DIV": lambda a, b: np.divide(a, b).astype(a.dtype),
    "EQUAL": np.equal,
    "FLOOR": np.floor,
    "FLOOR_MOD": np.mod,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_NOT": np.logical_not,
    "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "ROUND": np.round,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SELECT_V2": np.where,
    "SUB": np.subtract,
}
_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1}
_SMALL_CONSTANT = 4096  # elements up to which a constant is repeated to spare a RESHAPE


def apply(kind: str, operands: Sequence[Value], **options: Any) -> Value:
    first, shape = operands[0], _broadcast_shape(operands)
    dtype = operands[-1].dtype
    typed = operands[1:] if kind == "SELECT_V2" else operands
    require(all(x.dtype == dtype for x in typed), "its inputs differ in type")
    if kind in _ON_CONSTANTS and all(x.is_constant for x in operands):
        with np.errstate(all="ignore"):
            result = np.asarray(_ON_CONSTANTS[kind](*(x.like(x.data).data for x in operands)))
        return first.like(result, result.dtype)
    if kind in _NEUTRAL and first.shape == shape and _is_all(operands[1], _NEUTRAL[kind]):
        return first
    working = _working_type(kind, operands[-1])
    is_narrowed = dtype in (np.int64, np.uint32) and kind in wide_integers.KINDS
    if is_narrowed and not (first.b.options.int64_to_int32 or wide_integers.fit(kind, *operands)):
        return wide_integers.exactly(kind, *operands)
    if working != dtype:
        converted = [x.astype(working) if x.dtype == dtype else x for x in operands]
        wide = _emit(kind, converted, shape, options)
        return wide if kind in kinds.COMPARISONS else wide.astype(dtype)
    return _emit(kind, operands, shape, options)


def _broadcast_shape(operands: Sequence[Value]) -> Shape:
    try:
        shape = np.broadcast_shapes(*(x.shape for x in operands))
    except ValueError:
        found = " and ".join(str(list(x.shape)) for x in operands)
        raise Unsupported(f"shapes {found} do not broadcast") from None
    require_size(shape, operands[-1].dtype)
    return shape


def cheapest_order(values: Sequence[Value]) -> Order:
    """The order, among those that the values have, in which the least data must move."""

    def cost(order: Order) -> tuple[int, bool]:
        return sum(x.size for x in values if x.must_move(order)), order == tuple(sorted(order))

    live = sorted((x for x in values if not x.is_constant), key=lambda x: -x.size) or values
    return min(dict.fromkeys(x.order for x in live), key=cost)


def _is_all(x: Value, number: int) -> bool:
    return x.is_constant and bool((x.data == number).all())


def _working_type(kind: str, x: Value) -> np.dtype[Any]:
    """TFLite takes its narrow integers for quantized numbers, and lacks some int64 kernels."""
    dtype = x.dtype
    if dtype.kind not in "iu" or dtype == np.int32 or kind in ("QUANTIZE", "DEQUANTIZE"):
        return dtype
    if dtype.itemsize < 4 or kind in wide_integers.KINDS:
        return np.dtype(np.int32)
    return x.b.runtime_type(np.dtype(np.int64))


def _emit(kind: str, operands: Sequence[Value], shape: Shape, options: dict[str, Any]) -> Value:
    b = operands[0].b
    if len(operands) == 1 and not operands[0].is_constant:
        return operands[0].held_in(b.op(kind, [operands[0].tensor], **options))
    operands = [x.with_rank(len(shape)) for x in operands]
    leads = [x for x in operands if x.shape == shape and not x.is_constant]
    if leads:
        lead, views = min(((lead, _plan(lead, operands)) for lead in leads), key=_cost)
        return lead.held_in(b.op(kind, [_operand(*view) for view in views], **options))
    order = cheapest_order(operands)
    shapes = _merged([[x.shape[axis] for axis in order] for x in operands])
    tensors = [_operand(x.transpose(order), s) for x, s in zip(operands, shapes, strict=True)]
    result = operands[0].of(b, b.op(kind, tensors, **options))
    return result.reshape([shape[axis] for axis in order]).transpose(inverse(order))


def _plan(lead: Value, operands: Sequence[Value]) -> _Views:
    """Each operand in the element order of the lead's tensor, with the shape to store it in."""
    stored = lead.tensor.shape
    if len(stored) <= NPU_RANK:
        if all(
            x.size == 1 or (x.layout, x.tensor.shape) == (lead.layout, stored) for x in operands
        ):
            return [
                (x.of(x.b, x.tensor), stored if x.size > 1 else (1,) * len(stored))
                for x in operands
            ]
        if views := _in_tensor_shape(lead, operands):
            return views
    parts = [(axis, run) for axis, runs in enumerate(lead.layout.axes) for run in runs]
    order = storage_order([run for _, run in parts])
    ordered = [
        x.reshape([run.size if x.shape[axis] > 1 else 1 for axis, run in parts]).transpose(order)
        for x in operands
    ]
    return list(zip(ordered, _merged([x.shape for x in ordered]), strict=True))


def _in_tensor_shape(lead: Value, operands: Sequence[Value]) -> _Views | None:
    """A plan that needs no RESHAPE of the lead, unless an operand spans part of a dimension."""
    stored, pieces = lead.tensor.shape, []
    for axis, runs in enumerate(lead.layout.axes):
        for run in runs:
            if (cut := cut_at_dims(run, stored)) is None:
                return None
            pieces += [(axis, dim, piece) for dim, piece in cut]
    order = storage_order([piece for _, _, piece in pieces])
    views = []
    for x in operands:
        spanned = {dim for axis, dim, _ in pieces if x.shape[axis] > 1}
        shape = tuple(size if dim in spanned else 1 for dim, size in enumerate(stored))
        view = x.reshape([piece.size if x.shape[axis] > 1 else 1 for axis, _, piece in pieces])
        if math.prod(shape) != x.size:
            if not x.is_constant or x.tensor.quant or math.prod(shape) > _SMALL_CONSTANT:
                return None
            full = [piece.size if dim in spanned else 1 for _, dim, piece in pieces]
            view = x.like(np.broadcast_to(view.data, full))
        views.append((view.transpose(order), shape))
    return views


def _cost(plan: tuple[Value, _Views]) -> tuple[int, bool, bool]:
    """On a tie, prefer a layout that an operator chose to the one that ONNX prescribes."""
    lead, views = plan
    moved = sum(x.size for x, _ in views if x.must_move(range(x.rank)))
    return moved, not lead.layout.is_tidy, lead.order == tuple(range(lead.rank))


def _operand(x: Value, shape: Shape) -> Tensor:
    while x.is_constant and shape[:1] == (1,):
        shape = shape[1:]
    return x.stored(shape=shape)


def _merged(shapes: Sequence[Sequence[int]]) -> list[Shape]:
    """Above the NPU's rank, join neighbouring axes that broadcast alike."""
    if len(shapes[0]) <= NPU_RANK:
        return [tuple(shape) for shape in shapes]
    columns: list[tuple[int, ...]] = []
    for column in (column for column in zip(*shapes, strict=True) if max(column) > 1):
        if columns and [n > 1 for n in column] == [n > 1 for n in columns[-1]]:
            column = tuple(a * b for a, b in zip(columns.pop(), column, strict=True))
        columns.append(column)
    return [tuple(column[index] for column in columns) for index in range(len(shapes))]
