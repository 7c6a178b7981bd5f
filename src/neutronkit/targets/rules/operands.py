"""What the mapping rules ask about an operator's inputs."""

from neutronkit.graph import Op, Tensor, kinds
from neutronkit.graph.ops import Trait, kinds_with
from neutronkit.graph.ops.operands import bias as bias
from neutronkit.graph.ops.operands import data_inputs as data_inputs
from neutronkit.graph.ops.operands import parameters as parameters
from neutronkit.graph.ops.operands import weights as weights

CONVOLUTIONS = tuple(sorted(kinds_with(Trait.CONVOLUTION)))
WEIGHTED = tuple(sorted(kinds.WEIGHTED))
RESIZES = tuple(sorted(kinds_with(Trait.RESIZE)))
POOLS = tuple(sorted(kinds_with(Trait.POOL | Trait.NPU)))
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def activations(op: Op) -> list[Tensor]:
    return [*data_inputs(op), *op.outputs]


def groups(op: Op) -> int:
    """How many groups a CONV_2D divides its channels into."""
    return op.inputs[0].shape[3] // weights(op).shape[3]


def reduced_axes(op: Op) -> list[int]:
    return sorted({axis % max(1, op.inputs[0].rank) for axis in op.inputs[1].ints()})


def spell_quant(tensor: Tensor) -> str:
    if tensor.quant is None:
        return "no quantization"
    if tensor.quant.per_channel:
        return f"{len(tensor.quant.scales)} scales along axis {tensor.quant.axis}"
    return f"scale {tensor.quant.scale:.6g} and zero point {tensor.quant.zero_point}"
