"""Where the TFLite Micro that NXP ships gives wrong results, and reports nothing.

That is the libtflm.a of its MCXN947 demos, with CMSIS-NN's kernels. Each fault was found by running
the operator on an emulated Cortex-M33, and comparing with LiteRT.
"""

from collections.abc import Iterator

import numpy as np

from neutronkit.graph import Op, Tensor, kinds
from neutronkit.targets.rules.operands import groups

MOST_REDUCED_AXES = 2
_KERAS_CELL_CLIP = 10
"""TensorFlow's converter adds this to layers that were trained without any."""


def faults(op: Op, x: Tensor) -> Iterator[str]:
    match op.kind:
        case "FULLY_CONNECTED" if has_scale_for_each_unit(op):
            yield "ignores a scale for each unit"
        case "CONV_2D" if x.is_quantized and groups(op) > 1:
            yield "ignores groups"
        case "TRANSPOSE_CONV" if op.activation != "NONE" and not _is_saturation(op):
            yield "ignores the fused activation"
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D" if x.is_quantized and x.shape[0] > 1:
            yield "pools only the first picture of a batch"
        case "RESIZE_NEAREST_NEIGHBOR" if op.options["half_pixel_centers"] and not _repeats(op):
            yield "ignores half_pixel_centers"
        case "CAST" if x.dtype == np.bool_:
            yield "does not cast bool"
        case "MEAN" | "SUM" | "REDUCE_MAX" if op.input(1).size > MOST_REDUCED_AXES:
            yield f"reduces at most {MOST_REDUCED_AXES} axes"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if x.is_quantized:
            if op.options["time_major"] and x.shape[1] > 1:
                yield "mixes up a batch that comes after the time axis"
            if 0 < op.options["cell_clip"] < _KERAS_CELL_CLIP:
                yield "ignores the cell's clip"


def has_scale_for_each_unit(op: Op) -> bool:
    quant = op.input(1).quant if op.kind == "FULLY_CONNECTED" else None
    return quant is not None and quant.per_channel and op.inputs[0].is_quantized


def _is_saturation(op: Op) -> bool:
    """Whether the output's type already keeps it within the activation's bounds."""
    y = op.output
    if y.quant is None or op.activation not in kinds.CLAMPS:
        return False
    limits = np.iinfo(y.dtype)
    codes = y.quant.quantize(np.array(kinds.CLAMPS[op.activation]), y.dtype)
    return np.array_equal(codes, [limits.min, limits.max])


def _repeats(op: Op) -> bool:
    sides = zip(op.inputs[0].shape[1:3], op.output.shape[1:3], strict=True)
    return not op.options["align_corners"] and all(new % old == 0 for old, new in sides)
