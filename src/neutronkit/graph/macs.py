"""How many multiplications an operator takes."""

import math

from neutronkit.graph.ir import Op
from neutronkit.graph.ops import operands
from neutronkit.graph.verify import shape_problem


def multiply_accumulates(op: Op) -> int:
    if not op.outputs or shape_problem(op):
        return 0
    weights = operands.weights(op)
    if op.kind in ("CONV_2D", "FULLY_CONNECTED"):
        return op.output.size * math.prod(weights.shape[1:])
    if op.kind in ("DEPTHWISE_CONV_2D", "CONV_3D"):
        return op.output.size * math.prod(weights.shape[:-1])
    if op.kind == "TRANSPOSE_CONV":
        return operands.data(op).size * math.prod(weights.shape[:-1])
    if op.kind == "BATCH_MATMUL":
        return op.output.size * op.inputs[0].shape[-2 if op.options["adj_x"] else -1]
    if op.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return math.prod(op.inputs[0].shape[:-1]) * sum(gate.size for gate in op.inputs[1:9])
    return 0
