"""Matrix products."""

import math

import numpy as np

from neutronkit.converter.arrays.emitter import NPU_RANK
from neutronkit.converter.arrays.frames import innermost, reduce
from neutronkit.converter.arrays.layout import storage_order
from neutronkit.converter.arrays.movement import broadcast_to, check_size
from neutronkit.converter.arrays.value import Value
from neutronkit.converter.node import require
from neutronkit.graph import Tensor, inverse

_EXACT_IN_FLOAT = 2**24


def matmul(a: Value, b: Value) -> Value:
    """As NumPy's."""
    if a.rank == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-min(b.rank, 2))
    if b.rank == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    require(a.shape[-1] == b.shape[-2], f"shapes {list(a.shape)} and {list(b.shape)} do not fit")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    check_size(shape, a)
    if a.is_constant and b.is_constant:
        return a.like(a.data @ b.data)
    if not a.is_float:
        return _of_integers(a, b)
    if b.is_constant and math.prod(b.shape[:-2]) == 1:
        return dense(a, _swapped(b).reshape((b.shape[-1], -1))).reshape(shape)
    if a.is_constant and math.prod(a.shape[:-2]) == 1:
        return _swapped(dense(_swapped(b), a.reshape(a.shape[-2:]))).reshape(shape)
    return _batched(a.with_rank(len(shape)), b.with_rank(len(shape)), shape)


def _of_integers(a: Value, b: Value) -> Value:
    """TFLite's products take no plain integers."""
    if a.largest * b.largest * a.shape[-1] <= _EXACT_IN_FLOAT:
        return matmul(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)
    terms = a.unsqueeze(a.rank) * b.unsqueeze(b.rank - 2)
    return reduce("SUM", terms, [terms.rank - 2], keep=False)


def dense(x: Value, weights: Value, bias: Value | None = None) -> Value:
    """x @ weights.T + bias, as a FULLY_CONNECTED if the weights are constant."""
    units, depth = weights.shape
    require(x.shape[-1] == depth, f"weights of depth {depth} do not fit shape {list(x.shape)}")
    if x.is_constant or not weights.is_constant or not x.is_float:
        product = matmul(x, _swapped(weights))
        return product if bias is None else product + bias
    bias = bias or x.like(np.zeros(units))
    if not (bias.is_constant and bias.shape[-1:] == (units,) == (bias.size,)):
        return dense(x, weights) + bias
    last = x.rank - 1
    runs = x.layout.axes[last]
    if len(runs) > 1 and x.layout.stored_runs([last]) == ((depth, 1),):
        # A flattened feature map. Reorder the weights now, and not the data at every run.
        order = storage_order(runs)
        weights = weights.reshape((units, *(run.size for run in runs)))
        weights = weights.transpose((0, *(at + 1 for at in order))).reshape((units, depth))
        x = Value(x.b, x.tensor, x.layout.resized(last, depth))
    rows = innermost(x, last)
    inputs = [rows.tensor, weights.stored(), bias.stored(shape=[units])]
    result = x.b.op("FULLY_CONNECTED", inputs, keep_num_dims=min(x.rank, rows.tensor.rank) > 2)
    return Value(x.b, result, rows.layout.resized(last, units))


def _swapped(x: Value) -> Value:
    return x.move_axis(-1, -2)


def _batched(a: Value, b: Value, shape: tuple[int, ...]) -> Value:
    rank = len(shape)
    lead = b if a.is_constant else a
    batch = [axis for axis in lead.order if axis < rank - 2]
    if rank > NPU_RANK:  # one batch axis, so the operands must agree on all of it or have none
        a, b = (
            x if math.prod(x.shape[:-2]) == 1 else broadcast_to(x, shape[:-2] + x.shape[-2:])
            for x in (a, b)
        )

    def stored(x: Value) -> tuple[Tensor, bool]:
        plain, adjoint = (*batch, rank - 2, rank - 1), (*batch, rank - 1, rank - 2)
        flipped = x.must_move(plain) and not x.must_move(adjoint)
        view = x.transpose(adjoint if flipped else plain)
        sizes = view.shape if rank <= NPU_RANK else (math.prod(x.shape[:-2]), *view.shape[-2:])
        return view.stored(shape=sizes), flipped

    (left, adj_x), (right, adj_y) = stored(a), stored(b)
    result = Value.of(a.b, a.b.op("BATCH_MATMUL", [left, right], adj_x=adj_x, adj_y=adj_y))
    order = (*batch, rank - 2, rank - 1)
    return result.reshape([shape[axis] for axis in order]).transpose(inverse(order))
