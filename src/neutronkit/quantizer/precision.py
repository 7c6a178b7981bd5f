"""Which operators cannot be quantized, or must not be, and why."""

import fnmatch
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce

from neutronkit.errors import NeutronKitError
from neutronkit.graph import ABSENT, OTHER, Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import HUGE, ZERO, Range, Ranges
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.emit import recurrent
from neutronkit.quantizer.float_model import computed, computes_in_float, real
from neutronkit.quantizer.options import FLOAT, Options, Scheme, type_name
from neutronkit.quantizer.patterns.norms import find_layer_norms
from neutronkit.tflite.quant_rules import INT16, QUANT_RULES, DType
from neutronkit.tflite.schema import KIND_CODES


@dataclass(frozen=True)
class Override:
    """An operator's precision, where it is not the variable type."""

    dtype: DType
    reason: str


Overrides = dict[Tensor, Override]
"""By the operator's first output, which outlives changes to its weights."""


def float_operators(graph: Graph, ranges: Ranges, options: Options, pinned: Ranges) -> Overrides:
    asked = dict(_fragile_norms(graph, ranges, options.scheme, pinned))
    asked |= asked_for(graph, options)
    reasons = {
        op.output: asked.get(op) or obstacle(op, options.scheme.variable_type, ranges)
        for op in graph.ops
        if op.outputs and computes_in_float(op)
    }
    return {tensor: Override(FLOAT, reason) for tensor, reason in reasons.items() if reason}


def _fragile_norms(
    graph: Graph, ranges: Ranges, scheme: Scheme, pinned: Ranges
) -> Iterator[tuple[Op, str]]:
    """Normalizations whose variance would round to 0 in some rows, which they then blow up."""
    for norm in find_layer_norms(graph):
        variance, squares = ranges.get(norm.variance, ZERO), ranges.get(norm.squares, ZERO)
        # The 16-bit RSQRT interpolates in a table of 512 entries.
        step = max(variance.width / min(scheme.levels, 512), squares.width / scheme.levels / 4)
        if variance.low < 2 * step and norm.variance not in pinned:
            yield from (
                (op, "its layer normalization's variance would round to 0") for op in norm.ops
            )


def asked_for(graph: Graph, options: Options) -> dict[Op, str]:
    """The operators that the user wants in float, each with the flag that says so."""
    return dict(_asked_for(graph, options))


def _asked_for(graph: Graph, options: Options) -> Iterator[tuple[Op, str]]:
    for word in options.except_types:
        reason, kind = f"--quantize-operator-types-except {word}", word.upper()
        if kind.replace("_", "") == "LAYERNORM":
            yield from ((op, reason) for norm in find_layer_norms(graph) for op in norm.ops)
            continue
        ops = [op for op in graph.ops if kind in (op.kind, op.custom_code.upper())]
        if not ops and kind not in KIND_CODES:
            raise NeutronKitError(
                f"--quantize-operator-types-except: {word!r} is no TFLite operator type."
                f"{_nearest(kind, [*KIND_CODES, 'layernorm'])} Give types such as ADD,layernorm."
            )
        yield from ((op, reason) for op in ops)
    for pattern in options.keep_float:
        yield from ((op, "--keep-float") for op in _named(graph, pattern))


def operators_named(graph: Graph, pattern: str) -> list[Op]:
    """Those that `--keep-float pattern` selects."""
    writers = [(tensor.name, op) for op in graph.ops for tensor in op.outputs]
    ops = [op for name, op in writers if name == pattern]
    # Converters join the names of fused nodes with ";", and add to them after a "/".
    return ops or [
        op
        for name, op in writers
        for part in (name, *name.split(";"))
        if fnmatch.fnmatchcase(part, pattern) or part.startswith(f"{pattern}/")
    ]


def _named(graph: Graph, pattern: str) -> list[Op]:
    if not (ops := operators_named(graph, pattern)):
        names = [tensor.name for op in graph.ops for tensor in op.outputs]
        raise NeutronKitError(
            f"--keep-float: no operator writes a tensor named {pattern!r}."
            f"{_nearest(pattern, names)} "
            "`neutronkit evaluate` names the layers that lose most."
        )
    return ops


def _nearest(word: str, known: list[str]) -> str:
    close = get_close_matches(word, known, n=1)
    return f" The nearest is {close[0]!r}." if close else ""


def obstacle(op: Op, dtype: DType, ranges: Ranges) -> str | None:
    """Why TFLite cannot run this operator on activations of this type, if it cannot."""
    rule, tensors = QUANT_RULES.get(op.kind), [*op.inputs, *op.outputs]
    if rule is None:
        return "TFLite has no quantized kernel for it"
    if dtype not in rule.types:
        return f"TFLite has no {type_name(dtype)} kernel for it"
    if any(t.dtype == OTHER or (t.is_float and t.dtype != FLOAT) for t in tensors):
        return "it has tensors that are not float32"
    if op.kind in recurrent.KINDS:
        return recurrent.obstacle(op)
    if any(t.is_variable or t.size == 0 for t in real(tensors)):
        return "it has a variable or empty tensor"
    if any(ranges.get(tensor, ZERO).magnitude >= HUGE for tensor in computed(tensors)):
        return "its values reach infinity"
    if not rule.shares_scale and any(t.is_constant and _is_huge(t) for t in real(op.inputs)):
        return "it has a constant that is infinite or NaN"
    bias = rule.bias_of(op)
    if bias is not ABSENT and not bias.is_constant:
        return "its bias is computed at run time"
    if dtype == INT16 and not rule.weights_of(op).is_constant:
        return "its weights are computed at run time, and so would have 16 bits"
    return _kernel_limit(op, ranges)


def _is_huge(constant: Tensor) -> bool:
    return not max(-constant.value.min(), constant.value.max()) < HUGE


def _kernel_limit(op: Op, ranges: Ranges) -> str | None:
    if op.kind in kinds.BINARY and op.output.rank > 4 and op.kind not in ("ADD", "SUB", "MUL"):
        return "its quantized kernel broadcasts at most 4 axes"
    if op.kind == "CONCATENATION" and op.activation != "NONE":
        return "its quantized kernel has no fused activation"
    if op.kind == "DIV":
        low, high = divisor = _range_of(op.inputs[1], ranges)
        if low * high <= 0 or min(abs(low), abs(high)) < divisor.width / 16:
            return "its divisor may round to 0"
    # The kernel compares in steps of 1/256, and stops the process at a scale of 1 or more.
    if op.kind in kinds.COMPARISONS and not 1 <= joint_range(op, ranges).width < 100:
        return "its inputs are too large or too small for the quantized kernel"
    return None


def joint_range(op: Op, ranges: Ranges) -> Range:
    """The range that covers all of an operator's float inputs."""
    return reduce(Range.union, (_range_of(tensor, ranges) for tensor in real(op.inputs)))


def _range_of(tensor: Tensor, ranges: Ranges) -> Range:
    return Range.of(tensor.value) if tensor.is_constant else ranges[tensor]


def stranded_moves(
    graph: Graph, precision: Mapping[Tensor, DType], floats: set[Tensor]
) -> Iterator[Op]:
    """Operators that only move data from float operators to float operators.

    Quantizing them would lose accuracy for nothing. `floats` are the model's float outputs.
    """
    links = Links(graph)
    moves = [op for op in graph.ops if selects(op) and precision.get(op.output, FLOAT) != FLOAT]

    def is_float(op: Op | None) -> bool:
        return op is not None and (not op.outputs or precision.get(op.output, FLOAT) == FLOAT)

    fed: dict[Op | None, None] = {}
    for op in moves:
        producers = [links.producer(tensor) for tensor in computed(op.inputs)]
        if producers and all(is_float(p) or p in fed for p in producers):
            fed[op] = None
    stranded: set[Op] = set()
    for op in reversed(moves):
        users = [user for tensor in real(op.outputs) for user in links.users(tensor)]
        leaves = all(t in floats for t in real(op.outputs) if links.is_output(t))
        if op in fed and leaves and all(is_float(user) or user in stranded for user in users):
            stranded.add(op)
            yield op
