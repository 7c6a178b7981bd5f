"""The version that an operator must declare for the types and options that it uses.

Every version here is one that TFLite 2.19 runs.
"""

import numpy as np

from neutronkit.graph import ABSENT, Op
from neutronkit.graph.ops import definition, operands


def required_version(op: Op) -> int:
    data, first = operands.data(op), definition(op.kind).versions
    if data is ABSENT:
        return 1
    return max(
        first.int8 if data.dtype == np.int8 else first.int16 if data.dtype == np.int16 else 1,
        first.above_rank_4 if data.rank > 4 else 1,
        *(version for name, version in first.options.items() if op.options.get(name)),
        _special_version(op),
    )


def _special_version(op: Op) -> int:
    x, options = op.inputs[0], op.options
    match op.kind:
        case "BROADCAST_TO":
            return 2  # version 1 was withdrawn
        case "CONV_2D" if x.rank == 4 and x.shape[-1:] != operands.weights(op).shape[-1:]:
            return 6  # groups
        case "DEPTHWISE_CONV_2D" if options["dilation_h_factor"] * options["dilation_w_factor"] > 1:
            return 2
        case "DEQUANTIZE" if x.dtype == np.float16:
            return 3
        case "DEQUANTIZE" if x.quant and x.quant.per_channel:
            return 5
        case "FULLY_CONNECTED" if len(op.inputs) == 2:
            return 6
        case "TRANSPOSE_CONV" if op.activation != "NONE":
            return 4
        case "TRANSPOSE_CONV" if operands.bias(op) is not ABSENT:
            return 3
    return 1
