"""What evaluating tells its caller."""

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Grade = Literal["good", "degraded", "broken", "unknown"]
POINTS = "points"
"""The unit of a metric that runs from 0 to 100."""
PERCENTAGES = (POINTS, "%")


@dataclass(frozen=True)
class Finding:
    """One fact that bears on the verdict. `messages` words each kind, and names its remedy."""

    kind: str
    grade: Grade
    figures: Mapping[str, float] = field(default_factory=dict)
    subject: str = ""
    """What it is about, such as an output or a class."""
    excess: float = 0.0
    """The loss as a multiple of its bound, if more precision would lessen it."""


@dataclass(frozen=True)
class Remedy:
    """A next step. `messages` words each kind."""

    kind: str
    details: Mapping[str, object] = field(default_factory=dict)


class Judged(Protocol):
    """What has a verdict: an evaluation, or a whole build."""

    @property
    def verdict(self) -> str: ...
    @property
    def verdict_reasons(self) -> Sequence[str]: ...
    @property
    def next_step(self) -> str: ...


@dataclass(frozen=True)
class ChannelError:
    axis: int
    index: int
    sqnr_db: float
    """Its own variation over its error."""


@dataclass(frozen=True)
class OutputError:
    name: str
    sqnr_db: float
    """Signal over error, in decibels. Identical outputs count as 200.

    It is NaN for indices and sets that differ, which have `agreement` instead.
    """
    max_error: float
    collapsed: tuple[ChannelError, ...] = ()
    """Channels whose error is over half of their variation."""
    top1_agreement: float | None = None
    """For a classifier, the share of samples that get the same class."""
    kind: Literal["values", "indices", "set"] = "values"
    agreement: float | None = None
    """The share of the indices that are equal, or of a set's rows that have a match."""
    shape: tuple[int, ...] = ()
    channels: int = 1
    channel_db: float | None = None
    """A channel's own variation over its error: the worst of a few, or the median of many."""
    variation_db: float | None = None
    """Like the SQNR, with only what differs between samples counted as signal."""
    is_constant: bool = False
    """Whether the reference model gives the same values for every sample."""


@dataclass(frozen=True)
class LayerLoss:
    name: str
    """The name of the layer's output in the reference model."""
    type: str
    position: int
    """Its place in the reference model's order of execution."""
    sqnr_db: float
    """At its output, with the error of all the layers before it."""
    own_sqnr_db: float
    """At its output, with its own error alone."""
    share: float | None
    """Its part of the noise in the model's outputs."""
    share_is_estimate: bool = False
    """In a large model, layers that matter little are measured in groups and split the result."""


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """The task's own metric, for the reference model and for the model that is judged."""

    name: str
    """The task, or "custom" for the user's own metric."""
    metric: str
    unit: str
    higher_is_better: bool
    float: builtins.float
    int8: builtins.float
    drop: builtins.float
    """Positive if the second model is worse, whichever way the metric runs."""
    drop_interval: tuple[builtins.float, builtins.float]
    """The drop's 95% confidence interval."""
    samples: int
    labelled: bool
    """If not, the reference model's answers stood in for labels."""
    labels_unfit: bool
    """There were labels, but the reference model scored little above chance on them."""
    other_metrics: dict[str, tuple[builtins.float, builtins.float]]
    """Such as top-5, for the reference model and then the other."""
    agreement: dict[str, builtins.float]
    """How the two models' answers compare, such as boxes kept and added.

    `score` is the metric with the reference model's answers as labels.
    """
    threshold: builtins.float | None = None
    """For an anomaly detector, the score of the judged model above which to raise an alarm."""

    @property
    def in_points(self) -> bool:
        return self.unit in PERCENTAGES

    @property
    def is_ratio(self) -> bool:
        """Whether it is in decibels against float, whose own figure is then merely a cap."""
        return self.unit == "dB" and not self.labelled

    def format(self, figure: builtins.float) -> str:
        if not self.in_points and self.unit != "dB":
            return f"{figure:.4g}"
        digits = 2 if self.name == "embed" or self.unit != POINTS else 1
        return f"{round(figure, digits) + 0:.{digits}f}"  # adding 0 turns -0.0 into 0.0


@dataclass(frozen=True)
class Example:
    """A sample's photo with each model's answer drawn on it, as JPEG files."""

    name: str
    caption: str
    reference: bytes
    model: bytes


@dataclass(frozen=True)
class EvaluateResult:
    samples: int
    sqnr_db: float
    """That of the worst output. It is NaN if no output can be measured in decibels."""
    outputs: tuple[OutputError, ...]
    reference_accuracy: float | None
    accuracy: float | None
    """Top-1, from 0 to 1, where the samples have labels."""
    layers: tuple[LayerLoss, ...]
    """The layer that costs most comes first."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    verdict: Grade = "unknown"
    verdict_reasons: tuple[str, ...] = ()
    """The gravest first."""
    next_step: str = ""
    findings: tuple[Finding, ...] = ()
    """The reasons as data, in the same order."""
    remedy: Remedy | None = None
    """The next step as data."""
    task: TaskResult | None = None
    examples: tuple[Example, ...] = field(default=(), repr=False)
    """The worst first. Only `build` draws them, for its report."""
