"""Families of operators. Each is a view of the declarations in `graph.ops`."""

from neutronkit.graph.ir import Op
from neutronkit.graph.ops import OPERATORS, Role, Trait, kinds_with

UNARY = kinds_with(Trait.UNARY)
BINARY = kinds_with(Trait.BINARY)
COMPARISONS = kinds_with(Trait.COMPARISON)
REDUCTIONS = kinds_with(Trait.REDUCTION)
POOLS = kinds_with(Trait.POOL)
RESHAPES = kinds_with(Trait.RESHAPE)
RECURRENT = kinds_with(Trait.RECURRENT)
BLENDS = kinds_with(Trait.BLENDS)
HIDDEN_STATE = kinds_with(Trait.HIDDEN_STATE)

WEIGHTED = frozenset(
    kind for kind, op in OPERATORS.items() if Role.WEIGHTS in op.operands and op.quantization
)
"""The convolutions and the dense layer that can take quantized weights and a bias."""
CLAMPS = {kind: operator.clamp for kind, operator in OPERATORS.items() if operator.clamp}
"""The bounds of each activation that only clamps."""


def has_side_effects(op: Op) -> bool:
    """Whether `op` must run even if nothing reads its outputs."""
    return op.kind in HIDDEN_STATE or not op.outputs or any(t.is_variable for t in op.inputs)
