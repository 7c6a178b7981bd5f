"""What a pattern asks to be left in float."""

from dataclasses import dataclass, field

from neutronkit.graph import Op, Tensor


@dataclass
class Unrounded:
    """Each comes with a reason, which the user sees."""

    ops: dict[Tensor, str] = field(default_factory=dict)
    """By the operator's first output."""
    tensors: dict[Tensor, str] = field(default_factory=dict)
    """Those that one scale would ruin. If one is a model input or output, that becomes float."""

    def keep(self, op: Op, reason: str) -> None:
        self.ops.setdefault(op.output, reason)

    def __or__(self, other: "Unrounded") -> "Unrounded":
        return Unrounded(other.ops | self.ops, other.tensors | self.tensors)
