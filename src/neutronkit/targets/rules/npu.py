"""What our compiler maps to the NPU.

These are NXP's common constraints, relaxed where our kernels can do more: any batch size, any
size of tensor or kernel, and weights with a zero point.
"""

import numpy as np

from neutronkit.graph import ABSENT, Op, Tensor, kinds
from neutronkit.graph.ops import Trait, kinds_with
from neutronkit.targets.rules.exactness import MIXING, REQUANTIZE
from neutronkit.targets.rules.float_parts import BOUNDARY_RULE, FLOAT_RULE
from neutronkit.targets.rules.operands import (
    LSTM,
    POOLS,
    WEIGHTED,
    activations,
    bias,
    data_inputs,
    parameters,
    spell_quant,
    weights,
)
from neutronkit.targets.rules.rule import EVERY_KIND, Rule
from neutronkit.tflite.quant_rules import QUANT_RULES

KINDS = kinds_with(Trait.NPU)
MOVERS = kinds_with(Trait.NPU | Trait.MOVES_DATA)
_COMPARING = KINDS & (kinds.COMPARISONS | kinds_with(Trait.FINDS_INDEX))
_UNSCALED = kinds_with(Trait.NPU | Trait.UNSCALED)
_ARITHMETIC = KINDS - MOVERS - _COMPARING - _UNSCALED

_QUANTIZED_TYPES = (np.int8, np.uint8, np.int16)
_CLAMPS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def _first(tensors: list[Tensor], template: str) -> str | None:
    return template.format(t=tensors[0]) if tensors else None


def _custom(op: Op) -> str | None:
    return f"the custom operator {op.custom_code}" if op.kind == "CUSTOM" else None


def _float_boundary(op: Op) -> str | None:
    floats = [tensor for tensor in activations(op) if tensor.is_float]
    return _first(floats, "{t.dtype} tensor {t.name!r}")


def _no_kernel(op: Op) -> str | None:
    return None if op.kind in KINDS else op.kind


def _empty(op: Op) -> str | None:
    tensors = op.outputs if op.kind == "CONCATENATION" else activations(op)
    return _first([tensor for tensor in tensors if tensor.size == 0], "shape {t.shape}")


def _only_constants(op: Op) -> str | None:
    return "only constants" if all(tensor.is_constant for tensor in op.inputs) else None


def _computed_parameter(op: Op) -> str | None:
    computed = [tensor for tensor in parameters(op) if not tensor.is_constant]
    return _first(computed, "{t.name!r} computed at run time")


def _variable(op: Op) -> str | None:
    return _first([t for t in activations(op) if t.is_variable], "the variable {t.name!r}")


def _not_integer(op: Op) -> str | None:
    others = [tensor for tensor in activations(op) if tensor.dtype.kind not in "biu"]
    return _first(others, "{t.name!r} of another type")


def _real_valued(op: Op) -> list[Tensor]:
    return data_inputs(op) if op.kind in _COMPARING else activations(op)


def _wide_type(op: Op) -> str | None:
    wide = [tensor for tensor in _real_valued(op) if tensor.dtype not in _QUANTIZED_TYPES]
    return _first(wide, "{t.dtype} tensor {t.name!r}")


def _bad_scale(op: Op) -> str | None:
    for tensor in _real_valued(op):
        if tensor.quant is None or tensor.quant.per_channel or tensor.quant.scale <= 0:
            return f"{spell_quant(tensor)} on {tensor.name!r}"
    return None


def _odd_activation(op: Op) -> str | None:
    return None if op.activation in _CLAMPS or op.kind == LSTM else op.activation


def _weight_type(op: Op) -> str | None:
    tensor = weights(op)
    if tensor.dtype not in (np.int8, np.uint8):
        return "sparse or 4-bit weights" if tensor.dtype.kind == "O" else f"{tensor.dtype} weights"
    return None if tensor.quant else "weights without a scale"


def _weight_axis(op: Op) -> str | None:
    quant, axis = weights(op).quant, QUANT_RULES[op.kind].channel_axis
    return spell_quant(weights(op)) if quant and quant.per_channel and quant.axis != axis else None


def _bias_type(op: Op) -> str | None:
    tensor = bias(op)
    fits = tensor is ABSENT or tensor.dtype in (np.int32, np.int64)
    return None if fits else f"a {tensor.dtype} bias"


def _shuffled_weights(op: Op) -> str | None:
    layout = op.options["weights_format"]
    return None if layout == "DEFAULT" else str(layout)


def _mixed_types(op: Op) -> str | None:
    values = activations(op)[op.kind.startswith("SELECT") :]  # without a condition
    types = [str(tensor.dtype) for tensor in values]
    return " and ".join(dict.fromkeys(types)) if len(set(types)) > 1 else None


RULES = (
    Rule(
        EVERY_KIND,
        "the operator must be a TFLite builtin",
        _custom,
        "Nothing, if it is quick. Otherwise build it from builtin operators, or cut the model "
        "before it with `onnx2tflite MODEL --outputs` and do this step in the application.",
        decisive=True,
    ),
    Rule(
        ("QUANTIZE", "DEQUANTIZE"),
        BOUNDARY_RULE,
        _float_boundary,
        "At the model's edge, use `tflite-quantizer --input-type INT8 --output-type INT8`. "
        "Inside the model, quantize the float operators next to it.",
        decisive=True,
    ),
    Rule(
        KINDS | kinds.UNARY,
        FLOAT_RULE,
        _float_boundary,
        "Quantize it with tflite-profiler and tflite-quantizer, or with neutronkit build.",
        decisive=True,
    ),
    Rule(
        EVERY_KIND,
        "the NPU must have a kernel for the operator type",
        _no_kernel,
        "Express it with the types that `neutron-compiler --show-operator-types` lists, or move it "
        "to the start or the end of the model, where it does not split the NPU's work.",
        decisive=True,
    ),
    Rule(
        ("GATHER",),
        "the indices must be constant",
        _computed_parameter,
        "Nothing, for an embedding at the model's start: the look-up is quick on the CPU.",
        decisive=True,
    ),
    Rule(
        EVERY_KIND,
        "weights, biases, axes and sizes must be constant",
        _computed_parameter,
        "Export with fixed shapes and frozen weights. To multiply two computed tensors, use "
        "BATCH_MATMUL.",
        decisive=True,
    ),
    Rule(EVERY_KIND, "tensors must not be empty", _empty, "Remove the empty branch."),
    Rule(
        EVERY_KIND,
        "an input must be computed at run time",
        _only_constants,
        "Fold the operator into a constant with tflite-optimizer.",
    ),
    Rule(
        EVERY_KIND,
        "only an LSTM's state may be a variable tensor",
        _variable,
        "Pass the state as an input and an output of the model.",
    ),
    Rule(
        MOVERS | _UNSCALED,
        "tensors must hold integers or booleans",
        _not_integer,
        "Do this step in the application.",
    ),
    Rule(
        _ARITHMETIC | _COMPARING,
        "activations must be int8, uint8 or int16",
        _wide_type,
        "Quantize the operator. Arithmetic on sizes and indices goes away if the model is "
        "exported with fixed shapes.",
        decisive=True,
    ),
    Rule(
        _ARITHMETIC | kinds.COMPARISONS,
        "each activation must have one positive scale",
        _bad_scale,
        REQUANTIZE,
    ),
    Rule(
        (*WEIGHTED, *POOLS, "ADD", "DIV", "MUL", "SUB"),
        "a fused activation must be RELU, RELU6 or RELU_N1_TO_1",
        _odd_activation,
        "Make the activation an operator of its own.",
    ),
    Rule(
        KINDS - _COMPARING - MIXING - {"CAST", "QUANTIZE"},
        "inputs and outputs must have one type",
        _mixed_types,
        REQUANTIZE,
    ),
    Rule(WEIGHTED, "weights must be dense, quantized int8 or uint8", _weight_type, REQUANTIZE),
    Rule(WEIGHTED, "weight scales must be per tensor or per filter", _weight_axis, REQUANTIZE),
    Rule(WEIGHTED, "the bias must be int32 or int64", _bias_type, REQUANTIZE),
    Rule(("FULLY_CONNECTED",), "weights must not be shuffled", _shuffled_weights, REQUANTIZE),
)

STATIC_SHAPES = Rule(
    EVERY_KIND,
    "shapes must be known before the model runs",
    lambda _op: None,  # it takes the whole graph to tell: see RuleBook.check
    "Export the model with fixed shapes, or set them with `onnx2tflite MODEL --set-input-shape`.",
)
