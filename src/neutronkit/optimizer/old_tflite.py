"""Avoiding what TFLite 2.16 and 2.18, which older BSPs ship, get wrong or refuse."""

from collections import Counter

import numpy as np

from neutronkit.graph import (
    Builder,
    Editor,
    Graph,
    Op,
    Quant,
    Replacement,
    Skip,
    Tensor,
    rewrite,
    rewrites,
)
from neutronkit.optimizer.aliasing import copy_before_overwriting
from neutronkit.optimizer.matching import rebuild
from neutronkit.optimizer.tables import look_up, table_of
from neutronkit.targets.rules.run_time_shapes import run_time_shaped


def fit_old_tflite(graph: Graph, *, exact: bool = True) -> Counter[str]:
    """Rewrite `graph` in place, and return how often each rewrite applied.

    Without `exact`, a sum or a conversion to int16 may round a near tie the other way.
    """
    affected = {op for op in graph.ops if _has_too_many_axes(op) or _widens(op)}
    affected |= {op for op in graph.ops if _is_int8_sum(op) and not exact}
    if not affected:
        return Counter()
    unknown = run_time_shaped(graph)

    @rewrites("FULLY_CONNECTED")
    def dense_in_two_axes(editor: Editor, op: Op) -> Replacement:
        if op not in affected or op.output in unknown:
            return Skip("old versions of TFLite run it")
        rows = rebuild(editor, op, op.inputs, keep_num_dims=False)
        # A size of -1 keeps an open batch open.
        shape = [-1 if at in op.output.open_axes else n for at, n in enumerate(op.output.shape)]
        return editor.op("RESHAPE", [rows, editor.ints(shape)])

    @rewrites("QUANTIZE")
    def widen_through_float(editor: Editor, op: Op) -> Replacement:
        if op not in affected:
            return Skip("old versions of TFLite run it")
        x, y, trial = op.inputs[0], op.output, Builder()
        table = table_of([op], x, y) if exact else None
        end = _through_float(trial, x, y)
        if table is None or np.array_equal(table, np.asarray(table_of(trial.graph.ops, x, end))):
            return _through_float(editor, x, y)
        return look_up(editor, x, table, y)

    @rewrites("SUM")
    def sum_as_mean(editor: Editor, op: Op) -> Replacement:
        y = op.output
        if op not in affected or y.quant is None or y in unknown:
            return Skip("old versions of TFLite run it")
        count = op.inputs[0].size // y.size
        finer = Quant.of(y.quant.scale / count, y.quant.zero_point)
        mean = editor.op("MEAN", op.inputs, quant=finer, **op.options)
        return editor.op("MUL", [mean, editor.constant(1, np.int8, Quant.of(count))], quant=y.quant)

    applied = rewrite(graph, [dense_in_two_axes, widen_through_float, sum_as_mean], shapes=False)
    return applied + Counter(copy_before_overwriting=copy_before_overwriting(graph))


def _is_int8_sum(op: Op) -> bool:
    """Up to 2.19, the reference kernel gives wrong sums."""
    return op.kind == "SUM" and op.output.is_quantized and op.output.dtype == np.int8


def _widens(op: Op) -> bool:
    """Up to 2.19, QUANTIZE does not go from int8 to int16."""
    return op.kind == "QUANTIZE" and op.inputs[0].dtype == np.int8 and op.output.dtype == np.int16


def _through_float(builder: Builder, x: Tensor, like: Tensor) -> Tensor:
    real = builder.op("DEQUANTIZE", [x])
    return builder.op("QUANTIZE", [real], dtype=like.dtype, quant=like.quant)


def _has_too_many_axes(op: Op) -> bool:
    return needs_two_axes(op) and op.output.rank != 2


def needs_two_axes(op: Op) -> bool:
    """With a scale for each unit, their FULLY_CONNECTED reads only two sizes of its output."""
    quant = op.inputs[1].quant if op.kind == "FULLY_CONNECTED" else None
    return quant is not None and quant.per_channel and op.output.is_quantized
