"""Which channels can be scaled without changing what the model computes.

A layer with weights can multiply an output channel by any positive gain, provided that the layers
that read it divide by the same. In between there may be any operator that commutes with the gain.
Each channel of each tensor gets a number, and channels that must share a gain get the same one.
"""

import numpy as np

from neutronkit.graph import Array, Graph, Op, Tensor, kinds, strided_slices
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.tflite.quant_rules import QUANT_RULES

FIXED = 0
"""The number of every channel whose gain must be 1."""

# RELU6 belongs here because a gain never takes a channel past the largest value of its tensor.
_COMMUTING_ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
_PER_CHANNEL = (
    *("RELU", "RELU6", "LEAKY_RELU", "PRELU", "MAX_POOL_2D", "AVERAGE_POOL_2D"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
)


def number_channels(
    graph: Graph, scalable: set[Tensor], *, of_gates: bool = False
) -> dict[Tensor, Array]:
    """The numbers of the scalable tensors' channels. All others are fixed.

    A product, as in squeeze-and-excite, takes its gains from its data, or else from its gate.
    With `of_gates`, only the channels that take them from a gate are free.
    """
    tensors = [tensor for tensor in computed(graph.tensors()) if tensor.rank]
    numbering = _Numbering(set(tensors), of_gates)
    for tensor in (*graph.inputs, *graph.outputs, *(t for t in tensors if t not in scalable)):
        numbering.fix(tensor)
    for op in graph.ops:
        numbering.add(op)
    numbers = {tensor: numbering.roots(tensor) for tensor in tensors if tensor in scalable}
    if of_gates:
        free = [number for gate in numbering.gates for number in numbering.roots(gate)]
        return {t: np.where(np.isin(row, free), row, FIXED) for t, row in numbers.items()}
    return numbers


def absorbed_input(op: Op) -> Tensor | None:
    """The data input of an operator whose constants can take up any gain, in and out."""
    sources = computed(op.inputs)
    if len(sources) != 1 or op.activation not in _COMMUTING_ACTIVATIONS:
        return None
    if has_weights(op):
        weights, depth = QUANT_RULES[op.kind].weights_of(op), sources[0].shape[-1:]
        fits = op.kind != "FULLY_CONNECTED" or depth == weights.shape[-1:]
        return sources[0] if fits else None
    if op.kind == "MUL" and sources[0].shape == op.output.shape:
        return sources[0]
    return None


class _Numbering:
    def __init__(self, tensors: set[Tensor], of_gates: bool) -> None:
        self._tensors, self._of_gates, self.gates = tensors, of_gates, list[Tensor]()
        self._numbers: dict[Tensor, Array] = {}
        self._parent = [FIXED]

    def add(self, op: Op) -> None:
        tensors = computed([*op.inputs, *op.outputs])
        known = op.outputs and self._tensors.issuperset(tensors)
        if not (known and (absorbed_input(op) or self._pass_through(op))):
            for tensor in tensors:
                self.fix(tensor)

    def fix(self, tensor: Tensor) -> None:
        if tensor in self._tensors:
            self._tie(self._of(tensor), np.full(tensor.shape[-1], FIXED))

    def roots(self, tensor: Tensor) -> Array:
        return np.array([self._root(number) for number in self._of(tensor).tolist()])

    def _pass_through(self, op: Op) -> bool:
        """Tie the output's channels to the inputs', if the operator commutes with gains."""
        sources = computed(op.inputs)
        if (
            not sources
            or computed(op.outputs) != op.outputs
            or op.activation not in _COMMUTING_ACTIVATIONS
        ):
            return False
        if not all(t.is_constant for t in op.inputs if t not in sources):
            return False
        result = np.concatenate([self._of(tensor) for tensor in computed(op.outputs)])
        last = op.output.rank - 1
        if op.kind == "CONCATENATION" and len(computed(op.inputs)) < len(op.inputs):
            return False
        if op.kind == "CONCATENATION" and op.options["axis"] in (-1, last):
            self._tie(result, np.concatenate([self._of(tensor) for tensor in sources]))
        elif op.kind in ("ADD", "SUB", "CONCATENATION"):
            if any(tensor.shape[-1] != len(result) for tensor in sources):
                return False
            for tensor in sources:
                self._tie(result, self._of(tensor))
        elif op.kind == "MUL":  # a gate, as in squeeze-and-excite
            gate, data = sorted(op.inputs, key=lambda tensor: tensor.size)
            if len(sources) < 2 or gate is data or data.shape != op.output.shape:
                return False
            if self._of_gates and gate.shape[-1] == len(result):
                self.gates.append(gate)
                gate, data = data, gate
            self.fix(gate)
            self._tie(result, self._of(data))
        elif len(sources) == 1 and (mapping := _channel_mapping(op, sources[0])) is not None:
            self._tie(result[mapping >= 0], self._of(sources[0])[mapping[mapping >= 0]])
        else:
            return False
        return True

    def _of(self, tensor: Tensor) -> Array:
        if tensor not in self._numbers:
            first = len(self._parent)
            self._parent += range(first, first + tensor.shape[-1])
            self._numbers[tensor] = np.arange(first, len(self._parent))
        return self._numbers[tensor]

    def _root(self, number: int) -> int:
        while self._parent[number] != number:
            self._parent[number] = self._parent[self._parent[number]]
            number = self._parent[number]
        return number

    def _tie(self, these: Array, those: Array) -> None:
        for pair in zip(these.tolist(), those.tolist(), strict=True):
            low, high = sorted(map(self._root, pair))
            self._parent[high] = low


def _channel_mapping(op: Op, source: Tensor) -> Array | None:
    """For each channel of the outputs, the input's channel that it holds, or -1 for zeros."""
    same, last = np.arange(source.shape[-1]), source.rank - 1
    channels = op.output.shape[-1]
    if op.kind in _PER_CHANNEL and source is op.inputs[0] and channels == len(same):
        return same
    if op.kind in kinds.RESHAPES and channels % len(same) == 0:
        return np.tile(same, channels // len(same))
    match op.kind:
        case "MEAN" | "SUM" | "REDUCE_MAX" if not {-1, last} & set(op.inputs[1].ints()):
            return same
        case "TRANSPOSE" if op.inputs[1].ints()[-1] in (-1, last):
            return same
        case "PAD":
            return np.pad(same, op.inputs[1].ints()[-2:], constant_values=-1)
        case "SLICE":
            return same[op.inputs[1].ints()[-1] :][:channels]
        case "STRIDED_SLICE" if op.output.rank == source.rank and not op.options["new_axis_mask"]:
            return np.array(strided_slices(op)[-1])
        case "GATHER" if op.options["axis"] in (-1, last) and op.inputs[1].rank == 1:
            return np.array(op.inputs[1].ints())
        case "SPLIT" | "SPLIT_V":
            return same if channels != len(same) else np.tile(same, len(op.outputs))
    return None
