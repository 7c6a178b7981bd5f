"""Computing ahead of time what does not depend on the inputs."""

import numpy as np

from neutronkit.graph import (
    Array,
    Editor,
    Graph,
    Op,
    Replacement,
    Skip,
    kinds,
    output_shapes,
    rewrites,
)
from neutronkit.optimizer.evaluate import can_evaluate, evaluate
from neutronkit.optimizer.matching import order_of

_MAX_GROWTH_BYTES = 1 << 20
_EXACT_IN_NUMPY = ("ADD", "SUB", "MUL", "DIV", "NEG", "ABS", "MAXIMUM", "MINIMUM", "SQRT")


def constant_outputs(op: Op) -> list[Array] | None:
    """The operator's outputs, if they are known ahead of time and worth storing."""
    if op.kind == "SHAPE":
        return [np.array(op.inputs[0].shape, op.output.dtype)]
    if not op.inputs or not all(tensor.is_constant for tensor in op.inputs):
        return None
    if op.kind == "DEQUANTIZE":
        # Integer weights stay as small as their author made them.
        half = op.inputs[0].dtype == np.float16
        return [op.inputs[0].value.astype(op.output.dtype)] if half else None
    growth = sum(t.nbytes for t in op.outputs) - sum(t.nbytes for t in op.inputs)
    if growth > _MAX_GROWTH_BYTES or output_shapes(op) is None:
        return None
    if op.kind in kinds.RESHAPES:
        return [op.inputs[0].value.reshape(op.output.shape)]
    if op.kind == "TRANSPOSE":
        return [op.inputs[0].value.transpose(order_of(op))]
    if op.kind in _EXACT_IN_NUMPY and can_evaluate(op):
        return [evaluate(op, [tensor.value for tensor in op.inputs])]
    return _run_in_litert(op)


def _run_in_litert(op: Op) -> list[Array] | None:
    """The reference kernels give the very bits that the operator would have given."""
    from neutronkit.tflite import InterpreterError, Session, write_model

    try:
        outputs = Session(write_model(Graph([], op.outputs, [op])), kernels="reference").run([])
    except InterpreterError:  # LiteRT has no kernel for it, so it stays an operator
        return None
    fits = [output.shape for output in outputs] == [tensor.shape for tensor in op.outputs]
    return list(outputs) if fits else None


@rewrites()
def fold_constants(editor: Editor, op: Op) -> Replacement:
    if op.kind == "RESHAPE" and editor.is_output(op.output):
        return Skip("an output needs an operator to write it")
    values = constant_outputs(op)
    if values is None:
        return Skip("its result is not a constant worth storing")
    return [
        editor.constant(value, output.dtype, output.quant, output.name)
        for value, output in zip(values, op.outputs, strict=True)
    ]
