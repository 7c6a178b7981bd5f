"""TFLite's integer LSTM and SVDF: 8-bit data and weights, with a 16-bit state."""

import math
from dataclasses import replace

import numpy as np

from neutronkit.graph import ABSENT, Op, Quant, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import (
    SMALLEST_SCALE,
    ZERO,
    Range,
    Ranges,
    covered_by,
    quant_for,
)
from neutronkit.tflite.quant_rules import INT8, INT16, DType

KINDS = kinds.RECURRENT

# Positions among an LSTM's inputs. Gates come in the order input, forget, cell, output.
_INPUT_WEIGHTS = range(1, 5)
_RECURRENT_WEIGHTS = range(5, 9)
_PEEPHOLES = (9, 10, None, 11)
_BIASES = range(12, 16)
_PROJECTION, _PROJECTION_BIAS, _OUTPUT_STATE, _CELL_STATE = range(16, 20)
_NORM_WEIGHTS = range(20, 24)
_GATE = Quant.of(2**-12)
_NORMALIZED = Quant.of(2**-10)
# And among an SVDF's.
_FEATURE_WEIGHTS, _TIME_WEIGHTS, _SVDF_BIAS, _SVDF_STATE = range(1, 5)


def obstacle(op: Op) -> str | None:
    if op.kind == "SVDF" and op.activation != "RELU":
        return "the integer SVDF has a RELU activation"
    if op.kind != "SVDF" and (op.options.get("kernel_type") == "BASIC" or op.activation != "TANH"):
        return "the integer LSTM is the full one with a TANH activation"
    if not all(tensor.is_constant or tensor.is_variable for tensor in op.inputs[1:]):
        return "its weights or its state are computed at run time"
    return None


def quantize_recurrent(op: Op, source: Tensor, result: Tensor, ranges: Ranges) -> Op:
    """The integer form of `op`, which reads `source` and writes `result`."""
    assert source.quant and result.quant
    operands, intermediates = _Operands(op, ranges), []
    if op.kind == "SVDF":
        _svdf(operands)
    else:
        names = ("input_gate", "forget_gate", "cell_gate", "output_gate", "hidden")
        for name, quant in zip(names, _lstm(operands, source.quant, result.quant), strict=True):
            dtype = INT8 if name == "hidden" else INT16
            intermediates.append(Tensor(f"{op.output.name}/{name}", (0,), dtype, quant))
    inputs = [source, *operands.stored[1:]]
    return replace(op, inputs=inputs, outputs=[result], intermediates=intermediates)


class _Operands:
    def __init__(self, op: Op, ranges: Ranges) -> None:
        self._op, self._ranges, self.stored = op, ranges, list(op.inputs)

    def has(self, at: int) -> bool:
        return self._op.input(at) is not ABSENT

    def span(self, at: int) -> Range:
        tensor = self._op.input(at)
        return Range.of(tensor.value) if tensor.is_constant else self._ranges.get(tensor, ZERO)

    def gain(self, at: int) -> float:
        """The most by which a matrix can enlarge its input."""
        return float(np.abs(self._op.input(at).value).sum(-1).max(initial=0))

    def store(self, at: int, dtype: DType, quant: Quant | None = None) -> None:
        if self.has(at):
            tensor, quant = self.stored[at], quant or quant_for(self.span(at), dtype, True)
            data = None if tensor.is_variable else quant.quantize(tensor.value, dtype)
            self.stored[at] = replace(tensor, dtype=dtype, quant=quant, data=data, opaque=None)

    def store_product(
        self, weights: int, dtype: DType, bias: int, factor: Quant, least_scale: float = 0.0
    ) -> None:
        """Weights that multiply `factor`, and the bias that is added to the product."""
        least_scale = max(least_scale, self.span(bias).magnitude / factor.scale / 2**30)
        quant = quant_for(self.span(weights), dtype, True, least_scale)
        self.store(weights, dtype, quant)
        self.store(bias, np.dtype(np.int32), Quant.of(factor.scale * quant.scale))


def _svdf(operands: _Operands) -> None:
    state = Quant.of(max(2 * operands.span(_SVDF_STATE).magnitude / 32767, SMALLEST_SCALE))
    operands.store(_FEATURE_WEIGHTS, INT8)
    operands.store(_SVDF_STATE, INT16, state)
    # Ten bits, so that sums of products with the 16-bit state fit the 32-bit accumulator.
    ten_bits = operands.span(_TIME_WEIGHTS).magnitude / 511
    operands.store_product(_TIME_WEIGHTS, INT16, _SVDF_BIAS, state, ten_bits)


def _lstm(operands: _Operands, source: Quant, result: Quant) -> list[Quant]:
    """Returns the parameters of the four gates and of the hidden value."""
    hidden = Quant.of(1 / 127) if operands.has(_PROJECTION) else result
    # A profile sees the cell only after the last step, so leave room for the earlier ones. The
    # kernel takes a power of two, up to 64.
    cell = 2.0 ** math.ceil(math.log2(min(max(2 * operands.span(_CELL_STATE).magnitude, 8), 64)))
    operands.store_product(_PROJECTION, INT8, _PROJECTION_BIAS, hidden)
    operands.store(_OUTPUT_STATE, INT8, result)
    operands.store(_CELL_STATE, INT16, Quant.of(cell / 32768))
    gates = []
    parts = zip(_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _PEEPHOLES, _BIASES, _NORM_WEIGHTS, strict=True)
    for weights, recurrent, peephole, bias, norm in parts:
        operands.store(recurrent, INT8)
        if peephole:
            operands.store(peephole, INT16)
        if not operands.has(norm):
            operands.store_product(weights, INT8, bias, source)
            gates.append(_GATE)
            continue
        operands.store(weights, INT8)
        operands.store_product(norm, INT16, bias, _NORMALIZED)
        # No profile sees inside a gate, but 16 bits can afford the worst case.
        reach = operands.gain(weights) * covered_by(source, INT8).magnitude
        reach += operands.gain(recurrent) * covered_by(result, INT8).magnitude
        reach += operands.span(peephole).magnitude * cell if peephole else 0
        gates.append(quant_for(Range(0, reach), INT16, symmetric=True))
    return [*gates, hidden]
