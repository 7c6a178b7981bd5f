"""Which operators TFLite runs quantized, and what it demands of them: a view of `graph.ops`."""

from dataclasses import dataclass

from neutronkit.graph import ABSENT, Op, Tensor
from neutronkit.graph.ops import OPERATORS, Role
from neutronkit.graph.ops.definition import DType, Quantization
from neutronkit.graph.ops.table import INT8, INT16, UINT8

__all__ = ["INT8", "INT16", "QUANT_RULES", "UINT8", "DType", "QuantRule"]


@dataclass(frozen=True, kw_only=True)
class QuantRule(Quantization):
    """An operator's quantization, with the positions of the inputs that it concerns."""

    data: int
    """The input that weights multiply."""
    weights: int | None
    """The input that is quantized symmetrically, unless it is UINT8."""
    bias: int | None
    """The input whose scale is the data's times the weights': INT32, or INT64 beside INT16."""

    def weights_of(self, op: Op) -> Tensor:
        return ABSENT if self.weights is None else op.input(self.weights)

    def bias_of(self, op: Op) -> Tensor:
        return ABSENT if self.bias is None else op.input(self.bias)


QUANT_RULES = {
    kind: QuantRule(
        **vars(operator.quantization),
        data=operator.data_position,
        weights=operator.position(Role.WEIGHTS),
        bias=operator.position(Role.BIAS),
    )
    for kind, operator in OPERATORS.items()
    if operator.quantization
}
"""An operator that is not listed runs in float only."""
