"""Replacing DEQUANTIZE, a float operator and QUANTIZE with the integer operator."""

from collections import Counter

import numpy as np

from neutronkit.converter.qdq import boundaries, channelwise, layers
from neutronkit.converter.qdq.encodings import (
    covering,
    dequantized_from,
    encoded,
    in_type,
    quant_of,
    real_range,
    use_one_type,
    working_type,
)
from neutronkit.graph import (
    Editor,
    Graph,
    Op,
    Quant,
    Replacement,
    Rule,
    Skip,
    Tensor,
    rewrite,
    rewrites,
)
from neutronkit.graph.kinds import CLAMPS
from neutronkit.graph.ops import Role, definition
from neutronkit.optimizer import optimize
from neutronkit.optimizer.matching import LAYERS, rebuild, scalar
from neutronkit.optimizer.per_channel_products import multiply_each_matrix
from neutronkit.tflite.kernel_limits import scale_problem
from neutronkit.tflite.quant_rules import INT8, INT16, QUANT_RULES, UINT8, DType
from neutronkit.wording import some

_LONGEST_LOWERING = 4  # operators between a node's input and its last operator
_MOST_STEPS = 2  # by which rounding a float constant may move an output
_MOST_COARSENING = 4
_SAME_RANGE = 0.01  # of a range's width

_Range = tuple[float, float]
_ALL: _Range = (-np.inf, np.inf)


def has_qdq(graph: Graph) -> bool:
    return any(op.kind in ("QUANTIZE", "DEQUANTIZE") for op in graph.ops)


def fold_qdq(graph: Graph, will_calibrate: bool = False) -> list[str]:
    """Fold and optimize `graph` in place, and return notes for the user."""
    folder = _Folder(working_type(graph))
    use_one_type(graph, folder.dtype)
    optimize(graph, exact=False)
    rewrite(
        graph,
        [multiply_each_matrix, layers.fold_into_quantized_layer, boundaries.dequantize_later],
        shapes=False,
    )
    optimize(graph, exact=False)  # an activation may now follow its layer directly
    rules = [
        boundaries.requantize_directly,
        boundaries.quantize_to_the_final_type,
        boundaries.dequantize_unshifted,
        boundaries.dequantize_later,
        decompose_int16_hard_swish,
        channelwise.scale_channels_by_convolving,
        Rule("compute_on_integers", ("QUANTIZE",), folder.compute_on_integers),
        boundaries.quantize_earlier,
    ]
    rewrite(graph, rules, shapes=False)
    optimize(graph, exact=True)
    return [*folder.notes(), *([] if will_calibrate else _float_notes(graph))]


@rewrites("HARD_SWISH")
def decompose_int16_hard_swish(editor: Editor, op: Op) -> Replacement:
    """It has no 16-bit kernel, and its parts have."""
    x = op.inputs[0]
    stored = dequantized_from(editor, x)
    if stored is None or stored.dtype != INT16:
        return Skip("its input does not have 16 bits")
    three, sixth = (editor.constant(np.float32(number)) for number in (3, 1 / 6))
    gate = editor.op("ADD", [x, three], fused_activation_function="RELU6")
    return editor.op("MUL", [x, editor.op("MUL", [gate, sixth])])


class _Folder:
    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.rounded_again: dict[str, bool] = {}
        """The layers whose weights got new parameters, and whether those weights are constant."""

    def compute_on_integers(self, editor: Editor, quantize: Op) -> Replacement:
        y, result = quantize.inputs[0], quantize.output
        op = editor.producer(y)
        if op is None or op.kind not in QUANT_RULES or op.kind in boundaries.PICKING:
            return Skip("no integer kernel computes it")
        if not y.is_float or not all(user.kind == "QUANTIZE" for user in editor.users(y)):
            return Skip("the float result is needed too")
        dtype = self._type_for(op, result)
        if dtype is None or editor.is_output(y):
            return Skip("no kernel has this type")
        wanted = quant_of(in_type(editor, result, dtype))
        computed = self._compute(editor, op, dtype, wanted, _LONGEST_LOWERING)
        if computed is None:
            return Skip("an input is float, or the kernel cannot take these scales")
        if quant_of(computed).scale > _MOST_COARSENING * wanted.scale:
            return Skip("the scale that its kernel dictates would lose the model's precision")
        if computed.quant != wanted and _can_replace_range(editor, computed, result):
            result.quant = in_type(editor, computed, result.dtype).quant
        return encoded(editor, computed, result.dtype, quant_of(result))

    def _type_for(self, op: Op, result: Tensor) -> DType | None:
        choices = [INT16] if result.dtype == INT16 else [self.dtype, INT8, UINT8]
        return next((dtype for dtype in choices if dtype in QUANT_RULES[op.kind].types), None)

    def _compute(
        self, editor: Editor, op: Op, dtype: DType, wanted: Quant, reach: int
    ) -> Tensor | None:
        """`op` on integers. Its output has the `wanted` parameters if its kernel allows that."""
        rule = QUANT_RULES[op.kind]
        if op.kind in LAYERS:
            inputs = self._layer_inputs(editor, op, dtype, reach)
        else:
            needed = _needed_input_range(op, wanted.span(dtype))
            found = [self._operand(editor, op, x, dtype, reach, needed) for x in op.inputs]
            inputs = [x for x in found if x is not None] if None not in found else None
        if inputs is None or _constant_error(op, inputs) > _MOST_STEPS * wanted.scale:
            return None
        output = rebuild(editor, op, inputs)
        output.dtype = dtype
        output.quant = inputs[0].quant if rule.shares_scale else rule.fixed.get(dtype, wanted)
        scales = [quant_of(x).scale for x in inputs[:2] if x.quant and not x.quant.per_channel]
        problem = scale_problem(op.kind, scales, [quant_of(output).scale], 8 * dtype.itemsize)
        return None if problem else output

    def _layer_inputs(
        self, editor: Editor, op: Op, dtype: DType, reach: int
    ) -> list[Tensor] | None:
        rule = QUANT_RULES[op.kind]
        x = self._operand(editor, op, op.inputs[rule.data], dtype, reach)
        stored = dequantized_from(editor, op.inputs[1])
        if x is None or stored is None or stored.dtype.itemsize > 1:
            return None
        if dtype == UINT8 and quant_of(stored).per_channel:
            return None
        weights, rounded_again = layers.kernel_weights(editor, op, stored, dtype)
        bias = layers.kernel_bias(editor, op, x, weights)
        if bias is None:
            return None
        if rounded_again:
            self.rounded_again[op.name] = stored.is_constant
        by_role = {Role.DATA: x, Role.WEIGHTS: weights, Role.BIAS: bias}
        roles = enumerate(definition(op.kind).operands)
        return [by_role.get(role, op.input(at)) for at, role in roles]

    def _operand(
        self, editor: Editor, user: Op, x: Tensor, dtype: DType, reach: int, needed: _Range = _ALL
    ) -> Tensor | None:
        """`x` as integers, if the model says how, or that follows from what it says.

        Values outside `needed` may saturate.
        """
        if not x.is_float:
            return x
        stored = dequantized_from(editor, x)
        if stored is not None and not quant_of(stored).per_channel:
            return in_type(editor, stored, dtype)
        data = x.data if stored is None else quant_of(stored).dequantize(stored.value)
        if data is not None:
            if not np.isfinite(data).all():
                return None
            quant = covering(float(data.min()), float(data.max()), dtype)
            return editor.constant(quant.quantize(data, dtype), quant=quant, name=x.name)
        # One ONNX node may have become several operators, with no pair between them.
        op = editor.producer(x)
        if op is None or not reach or op.kind not in QUANT_RULES or op.source != user.source:
            return None
        if dtype not in QUANT_RULES[op.kind].types or len(op.outputs) > 1:
            return None
        inner = self._inner_quant(editor, op, dtype, reach - 1, needed)
        return self._compute(editor, op, dtype, inner, reach - 1) if inner else None

    def _inner_quant(
        self, editor: Editor, op: Op, dtype: DType, reach: int, needed: _Range
    ) -> Quant | None:
        """Parameters for the output of `op` that follow from those of its input."""
        rule = QUANT_RULES[op.kind]
        if sum(x.is_float and not x.is_constant for x in op.inputs) != 1:
            return None
        x = self._operand(editor, op, op.inputs[0], dtype, reach) if op.inputs[0].is_float else None
        if x is None:
            return None
        if rule.fixed or (rule.shares_scale and not any(t.is_float for t in op.inputs[1:])):
            return rule.fixed.get(dtype, quant_of(x))
        if op.kind in ("MUL", "ADD") and (number := scalar(op.inputs[1])) is not None:
            ends = [end * number if op.kind == "MUL" else end + number for end in real_range(x)]
            ends = np.clip(np.clip(ends, *CLAMPS.get(op.activation, _ALL)), *needed).tolist()
            return covering(min(ends), max(ends), dtype) if np.isfinite(ends).all() else None
        return None

    def notes(self) -> list[str]:
        notes = []
        for constant, what in ((False, "are computed at run time"), (True, "are constant")):
            if names := [name for name, kind in self.rounded_again.items() if kind == constant]:
                notes.append(
                    f"the weights of {_quoted(names)} {what} and are not symmetric per output "
                    "channel, as INT8 kernels need. They are quantized again, symmetrically."
                )
        return notes


def _needed_input_range(op: Op, output: _Range) -> _Range:
    """The inputs of `op` beyond which its output, which has this range, no longer changes."""
    low, high = np.clip(output, *CLAMPS.get(op.activation, _ALL)).tolist()
    number = scalar(op.inputs[1]) if op.kind in ("MUL", "ADD") else None
    if not number:
        return _ALL
    ends = [end / number if op.kind == "MUL" else end - number for end in (low, high)]
    return min(ends), max(ends)


def _constant_error(op: Op, inputs: list[Tensor]) -> float:
    """How far an output can move because a float constant of `op` is rounded in `inputs`."""
    if op.kind in ("ADD", "SUB", "MUL", "PRELU"):
        for real, stored, other in zip(op.inputs, inputs, inputs[::-1], strict=True):
            if real.data is not None:
                error = np.abs(quant_of(stored).dequantize(stored.value) - real.data).max()
                gain = 1 if op.kind in ("ADD", "SUB") else np.abs(real_range(other)).max()
                return float(error * gain)
    return 0


def _can_replace_range(editor: Editor, computed: Tensor, result: Tensor) -> bool:
    """Whether the range that a kernel dictates is so near the model's that it can replace it."""
    if editor.is_output(result) or any(op.kind != "DEQUANTIZE" for op in editor.users(result)):
        return False
    ours, theirs = real_range(computed), real_range(result)
    return bool(np.allclose(ours, theirs, rtol=0, atol=_SAME_RANGE * (theirs[1] - theirs[0])))


def _float_notes(graph: Graph) -> list[str]:
    floats = [
        op
        for op in graph.ops
        if op.kind not in ("QUANTIZE", "DEQUANTIZE") and any(t.is_float for t in op.inputs)
    ]
    if not floats:
        return []
    kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(op.kind for op in floats).most_common())
    names = _quoted([op.name for op in floats])
    return [
        f"some operators stay float ({kinds}), from {names}. They have no QuantizeLinear after "
        "them, no DequantizeLinear before them, or no integer kernel that is precise enough. "
        "`neutronkit build --dataset` calibrates what is missing."
    ]


def _quoted(names: list[str]) -> str:
    return some([repr(name) for name in dict.fromkeys(names)], 3)
