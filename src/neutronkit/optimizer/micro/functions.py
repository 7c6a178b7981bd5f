"""Functions of one int8 value that TFLite Micro lacks.

Such a function has 256 results. The first form that gives all of them is taken. The forms that an
NPU can run come first, and the last is the table itself.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from neutronkit.graph import (
    Array,
    Builder,
    Editor,
    Graph,
    Op,
    Quant,
    Replacement,
    Rule,
    Skip,
    Tensor,
    kinds,
    rewrites,
)
from neutronkit.optimizer.tables import CODES, look_up, table_of
from neutronkit.targets.micro import lack_of
from neutronkit.targets.rules.islands import table_islands

Form = Callable[[Builder, Op, Tensor, Array], Tensor]
"""Spells an operator on another input, given its table."""


@rewrites(*sorted(kinds.UNARY))
def respell_function(editor: Editor, op: Op) -> Replacement:
    x = op.inputs[0]
    table = table_of([op], x, op.output, _lowest_code(op))
    if table is None:
        return Skip("it is not a function of one int8 value")
    for form in (_clamped, _negated, _in_float):
        if _gives(form, op, table):
            return form(editor, op, x, table)
    return look_up(editor, x, table, op.output)


def tabulate_islands(graph: Graph) -> Rule:
    """A rule for float operators between int8 tensors, if TFLite Micro lacks one of them."""
    islands = {
        end: [*(op for op in island if op.kind != "QUANTIZE"), end]
        for island in table_islands(graph)
        if any(lack_of(op) for op in island if op.kind not in ("QUANTIZE", "DEQUANTIZE"))
        for end in island
        if end.kind == "QUANTIZE"
    }

    @rewrites("QUANTIZE")
    def tabulate_island(editor: Editor, op: Op) -> Replacement:
        ops = islands.get(op)
        table = table_of(ops, ops[0].inputs[0], op.output) if ops else None
        if not ops or table is None:
            return Skip("it ends no float function that TFLite Micro lacks")
        return look_up(editor, ops[0].inputs[0], table, op.output)

    return tabulate_island


def _lowest_code(op: Op) -> int:
    """The kernels of roots and logarithms stop at a negative value."""
    quant = op.inputs[0].quant
    return max(quant.zero_points) if quant and op.kind in ("LOG", "SQRT") else -128


def _gives(form: Form, op: Op, table: Array) -> bool:
    builder = Builder()
    x = builder.input("x", CODES.shape, np.int8, op.inputs[0].quant)
    y = form(builder, op, x, table)
    ops = builder.graph.ops
    results = None if any(map(lack_of, ops)) else table_of(ops, x, y, _lowest_code(op))
    return results is not None and np.array_equal(results, table)


def _clamped(b: Builder, op: Op, x: Tensor, table: Array) -> Tensor:
    quant = op.output.quant
    assert quant is not None
    y = b.op("RELU" if table.min() >= quant.zero_point else "QUANTIZE", [x], quant=quant)
    if table.min() not in (-128, quant.zero_point):
        y = b.op("MAXIMUM", [y, b.constant(table.min(), quant=quant)])
    if table.max() < 127:
        y = b.op("MINIMUM", [y, b.constant(table.max(), quant=quant)])
    return y


def _negated(b: Builder, op: Op, x: Tensor, table: Array) -> Tensor:
    return b.op("MUL", [x, b.constant(-1, np.int8, Quant.of(1))], quant=op.output.quant)


def _in_float(b: Builder, op: Op, x: Tensor, table: Array) -> Tensor:
    """The Interpolator takes this form, on a chip that has one."""
    real = b.op("DEQUANTIZE", [x])
    result = replace(real, name=b.unique_name(f"{b.source}/{op.kind.lower()}"))
    b.append(Op(op.kind, [real], [result], dict(op.options), b.source))
    return b.op("QUANTIZE", [result], dtype=np.int8, quant=op.output.quant)


RULES = [respell_function]
