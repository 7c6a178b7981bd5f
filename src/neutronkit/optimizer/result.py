"""What optimizing gives back. The field names are the keys of `tflite-optimizer --json`."""

from dataclasses import dataclass, field

from neutronkit.targets.forecast import Forecast
from neutronkit.targets.rules import Reason


@dataclass(frozen=True)
class UnmappedOperator:
    name: str
    type: str
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class OptimizeResult:
    model: bytes = field(repr=False)
    operators_before: dict[str, int]
    """How many operators of each type the input had."""
    operators: dict[str, int]
    rewrites: dict[str, int]
    """How often each rewrite applied."""
    exact: bool
    """Whether only rewrites that keep every output bit were allowed."""
    verified: bool
    """Whether both models ran on a random sample, and agreed."""
    cpu_operators: tuple[UnmappedOperator, ...]
    """With a target, the operators of a quantized model that still do not map to its NPU."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    forecast: Forecast | None = None
    """With an SDK version, what NXP's compiler is expected to make of the quantized result."""
