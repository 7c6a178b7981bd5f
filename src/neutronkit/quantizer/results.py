"""What profiling and quantizing tell their caller."""

from dataclasses import dataclass, field

from neutronkit.evaluation.results import EvaluateResult
from neutronkit.graph import Port


@dataclass(frozen=True)
class InputRange:
    """The values that calibration saw at a model input."""

    name: str
    min: float
    max: float


@dataclass(frozen=True)
class ProfileResult:
    profile: bytes = field(repr=False)
    """The CSV file's contents."""
    samples: int
    tensors: int
    inputs: tuple[InputRange, ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class OtherPrecision:
    """An operator that does not run in the variable type."""

    name: str
    type: str
    precision: str
    reason: str


@dataclass(frozen=True)
class Step:
    """A refinement that was tried, and what it gained on held-out samples."""

    name: str
    gain_db: float
    kept: bool


@dataclass(frozen=True)
class TransformerRewrites:
    """How a transformer was rewritten, in float, before it was quantized."""

    attention_blocks: int
    norms: int
    steps: tuple[Step, ...]
    """Each gain is over the model with all the other rewrites."""
    added_multiplications_percent: float
    float_sqnr_db: float
    """Of the rewritten float model against the original."""
    sqnr_before_db: float
    sqnr_after_db: float
    """In INT8 without and with the rewrites, on held-out samples, before any refinement."""


@dataclass(frozen=True)
class Candidate:
    """A mix of precisions that the search tried, as measured on held-out samples."""

    label: str
    widened_operators: int
    ms: float
    """The forecast latency, which is an estimate."""
    drop: float | None
    """Of the task's metric, unless the search was for --min-sqnr."""
    sqnr_db: float | None
    chosen: bool


@dataclass(frozen=True)
class QuantizeResult:
    model: bytes = field(repr=False)
    variable_type: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    calibration: tuple[InputRange, ...]
    quantized_operators: int
    """How many of the float model's operators now run in the variable type."""
    exceptions: tuple[OtherPrecision, ...]
    steps: tuple[Step, ...] = ()
    sqnr_db: float | None = None
    """That of the worst output, if `refine` or `min_sqnr` measured it."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    tried: tuple[Candidate, ...] = ()
    """What was evaluated to mend the model or to meet a bound, in that order."""
    evaluation: EvaluateResult | None = None
    """From `quantize` with `task`, `metric`, `labels` or `max_drop`, on held-out samples."""
    transformer: TransformerRewrites | None = None
    """None unless the model is a transformer, and was rewritten."""
    max_latency: float | None = None
    """The search's budget, in milliseconds of forecast latency."""
    needs_latency: float | None = None
    """If the model is still poor: the budget that its next float layer would need."""
