"""Reading simple arithmetic off an operator, whichever way round it is written."""

from typing import NamedTuple

from neutronkit.graph import Op, Tensor
from neutronkit.optimizer.matching import scalar


class Affine(NamedTuple):
    """gain * source + offset"""

    source: Tensor
    gain: float
    offset: float


def as_affine(op: Op) -> Affine | None:
    """For an operator that combines one computed tensor with one number."""
    if op.kind == "NEG":
        return Affine(op.inputs[0], -1.0, 0.0)
    if op.kind not in ("ADD", "SUB", "MUL", "DIV") or op.activation != "NONE":
        return None
    is_reversed = op.inputs[0].is_constant
    source, constant = op.inputs[::-1] if is_reversed else op.inputs
    if source.is_constant or (number := scalar(constant)) is None:
        return None
    if op.kind == "ADD":
        return Affine(source, 1.0, number)
    if op.kind == "SUB":
        return Affine(source, -1.0, number) if is_reversed else Affine(source, 1.0, -number)
    if op.kind == "MUL":
        return Affine(source, number, 0.0)
    return None if is_reversed or number == 0 else Affine(source, 1 / number, 0.0)


def exponent(op: Op) -> float | None:
    """The power to which an operator raises its first input, if that is all it does."""
    if op.kind == "POW":
        return scalar(op.inputs[1])
    if op.kind == "MUL" and op.inputs[0] is op.inputs[1]:
        return 2.0
    return {"SQUARE": 2.0, "SQRT": 0.5, "RSQRT": -0.5}.get(op.kind)
