"""Scales and omissions at which TFLite's kernels stop the process, and report no error."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import cache

from neutronkit.graph import kinds
from neutronkit.tflite.quant_rules import QUANT_RULES
from neutronkit.tflite.schema import KINDS, fb

_BITS = {fb.TensorType.INT8: 8, fb.TensorType.UINT8: 8, fb.TensorType.INT16: 16}
_SOFTMAX_LEAST_STEP = 2.0**-26  # what its fixed-point input can resolve


def scale_problem(
    kind: str, inputs: Sequence[float], outputs: Sequence[float], bits: int
) -> str | None:
    """What is wrong with the scales of an operator's quantized tensors, if anything is."""
    for scale in (*inputs, *outputs):
        if not 0 < scale < math.inf:
            return f"it has a scale of {scale:g}"
    if not inputs:
        return None
    largest = max(inputs)
    if kind in kinds.COMPARISONS and largest >= 1:
        return f"it compares at a scale of {largest:g}, and the kernel needs less than 1"
    if kind in ("SOFTMAX", "LOG_SOFTMAX") and bits == 8 and largest <= _SOFTMAX_LEAST_STEP:
        return f"its input's scale, {largest:g}, is too small for the kernel"
    if kind in ("ADD", "SUB", "SQUARED_DIFFERENCE") and outputs:
        step = 2 * largest / 2 ** (20 if bits == 8 else 15)  # of the inputs, once they are widened
        if ((2 * largest / 2**7) ** 2 if kind == "SQUARED_DIFFERENCE" else step) >= outputs[0]:
            return f"an input's scale, {largest:g}, is too large for its output's, {outputs[0]:g}"
    return None


def first_problem(model: bytes) -> str | None:
    """A sentence about the first such operator of a file. Only what that takes is parsed."""
    try:
        return next(_problems(fb.Model.GetRootAs(model, 0)), None)
    except (struct.error, ValueError, TypeError, LookupError):
        return None  # LiteRT says what is wrong with a damaged file


def _problems(root: "fb.Model") -> Iterator[str]:
    opcodes = (root.OperatorCodes(at) for at in range(root.OperatorCodesLength()))
    names = [KINDS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode())) for code in opcodes]
    for at in range(root.SubgraphsLength()):
        yield from _graph_problems(root.Subgraphs(at), names)


def _graph_problems(graph: "fb.SubGraph", names: Sequence[str | None]) -> Iterator[str]:
    @cache
    def encoding(index: int) -> tuple[float, int] | None:
        """The scale and the width of a tensor that has one scale."""
        tensor = graph.Tensors(index)
        bits = _BITS.get(tensor.Type())
        stored = tensor.Quantization() if bits else None
        return (stored.Scale(0), bits) if bits and stored and stored.ScaleLength() == 1 else None

    for at in range(graph.OperatorsLength()):
        op = graph.Operators(at)
        kind = names[op.OpcodeIndex()]
        read = [op.Inputs(j) for j in range(op.InputsLength())]
        written = [op.Outputs(j) for j in range(op.OutputsLength())]
        if not kind or not written:
            continue
        inputs, outputs = (
            [found for index in side if index >= 0 and (found := encoding(index))]
            for side in (read[:2], written)
        )
        bits = next((width for _, width in (*inputs, *outputs)), 0)
        scales = [scale for scale, _ in inputs], [scale for scale, _ in outputs]
        if problem := _omission(kind, op, read) or scale_problem(kind, *scales, bits):
            name = (graph.Tensors(written[0]).Name() or b"").decode(errors="replace")
            yield f"{kind} {name!r}: {problem}"


def _omission(kind: str, op: "fb.Operator", inputs: Sequence[int]) -> str | None:
    rule = QUANT_RULES.get(kind)
    for at, index in enumerate(inputs):
        if index < 0 and kind not in kinds.RECURRENT and not (rule and at == rule.bias):
            return f"its input {at} is left out"
    if kind == "TRANSPOSE_CONV":
        options = fb.TransposeConvOptions()
        if table := op.BuiltinOptions():
            options.Init(table.Bytes, table.Pos)
        if not table or min(options.StrideH(), options.StrideW()) < 1:
            return "it has no stride"
    return None
