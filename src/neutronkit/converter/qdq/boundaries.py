"""Moving QUANTIZE and DEQUANTIZE towards each other, in steps that change no value."""

import numpy as np

from neutronkit.converter.qdq.encodings import dequantized_from, encoded, quant_of, shifted
from neutronkit.graph import ABSENT, Editor, Op, Replacement, Skip, Tensor, rewrites
from neutronkit.graph.kinds import BLENDS, CLAMPS
from neutronkit.optimizer.matching import plain_producer, rebuild_all, same_encoding, scalar
from neutronkit.tflite.quant_rules import QUANT_RULES

PICKING = [k for k, rule in QUANT_RULES.items() if rule.shares_scale and k not in BLENDS]
"""Each output element is one of the inputs' elements, so quantizing before or after is the same."""


def _on_integers(editor: Editor, op: Op, inputs: list[Tensor], like: Tensor) -> list[Tensor]:
    outputs = rebuild_all(editor, op, inputs)
    for output in (output for output in outputs if output.is_float):
        output.dtype, output.quant = like.dtype, like.quant
    return outputs


@rewrites(*PICKING, "RELU", "ARG_MAX", "ARG_MIN")
def dequantize_later(editor: Editor, op: Op) -> Replacement:
    floats = [x for x in op.inputs if x.is_float]
    stored = {x: source for x in floats if (source := dequantized_from(editor, x))}
    if not floats or len(stored) < len(set(floats)) or op.activation != "NONE":
        return Skip("not all of its data was dequantized")
    first = stored[floats[0]]
    if quant_of(first).per_channel or first.dtype not in QUANT_RULES[op.kind].types:
        return Skip("no kernel takes these parameters")
    if not all(same_encoding(first, other) for other in stored.values()):
        return Skip("its inputs have different scales")
    results = _on_integers(editor, op, [stored.get(x, x) for x in op.inputs], first)
    return [
        editor.op("DEQUANTIZE", [new]) if old.is_float else new
        for new, old in zip(results, op.outputs, strict=True)
    ]


@rewrites("QUANTIZE")
def quantize_earlier(editor: Editor, op: Op) -> Replacement:
    y, result = op.inputs[0], op.output
    step = plain_producer(editor, y, *PICKING, *CLAMPS)
    if step is None or not y.is_float or len(step.outputs) > 1:
        return Skip("does not follow a float operator that only picks or clamps")
    if _is_redundant_clamp(step, result):
        return encoded(editor, step.inputs[0], result.dtype, quant_of(result))
    if result.dtype not in QUANT_RULES[step.kind].types:
        return Skip("no kernel takes this type")
    inputs = [
        encoded(editor, x, result.dtype, quant_of(result)) if x.is_float and x is not ABSENT else x
        for x in step.inputs
    ]
    return _on_integers(editor, step, inputs, result)


def _is_redundant_clamp(step: Op, result: Tensor) -> bool:
    """Whether `step` clamps to bounds that the quantized range enforces anyway."""
    if step.kind in CLAMPS:
        low, high = CLAMPS[step.kind]
    elif step.kind in ("MAXIMUM", "MINIMUM") and (bound := scalar(step.inputs[1])) is not None:
        low, high = (bound, np.inf) if step.kind == "MAXIMUM" else (-np.inf, bound)
    else:
        return False
    limits = np.iinfo(result.dtype)
    stored = quant_of(result).quantize(np.array([low, high]), result.dtype)
    return step.inputs[0].shape == result.shape and stored.tolist() == [limits.min, limits.max]


@rewrites("QUANTIZE")
def requantize_directly(editor: Editor, op: Op) -> Replacement:
    x = dequantized_from(editor, op.inputs[0]) or _before_shift(editor, op.inputs[0])
    if x is None and same_encoding(op.inputs[0], op.output):
        return op.inputs[0]
    if x is None or (x.dtype.itemsize != op.output.dtype.itemsize and not x.is_float):
        return Skip("its input is not quantized alike")
    return encoded(editor, x, op.output.dtype, quant_of(op.output))


@rewrites("QUANTIZE")
def quantize_to_the_final_type(editor: Editor, op: Op) -> Replacement:
    inner = plain_producer(editor, op.inputs[0], "QUANTIZE")
    if inner is None or not _is_shift(op):
        return Skip("not a change of type after a QUANTIZE")
    return encoded(editor, inner.inputs[0], op.output.dtype, quant_of(op.output))


@rewrites("DEQUANTIZE")
def dequantize_unshifted(editor: Editor, op: Op) -> Replacement:
    x = _before_shift(editor, op.inputs[0])
    return Skip("no change of type before it") if x is None else editor.op("DEQUANTIZE", [x])


def _is_shift(quantize: Op) -> bool:
    x, y = quantize.inputs[0], quantize.output
    return x.dtype.itemsize == y.dtype.itemsize == 1 and shifted(x, y.dtype) == y.quant


def _before_shift(editor: Editor, x: Tensor) -> Tensor | None:
    """The same values in the other 8-bit type, if `x` was made from them."""
    op = editor.made_by(x, "QUANTIZE")
    return op.inputs[0] if op and _is_shift(op) else None
