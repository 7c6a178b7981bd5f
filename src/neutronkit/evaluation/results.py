"""What evaluating tells its caller."""

import builtins
from dataclasses import dataclass


@dataclass(frozen=True)
class ChannelError:
    """One index of one axis of an output."""

    axis: int
    index: int
    sqnr_db: float


@dataclass(frozen=True)
class OutputError:
    name: str
    sqnr_db: float
    """Signal over error, in decibels. Identical outputs count as 200."""
    max_error: float
    top1_agreement: float | None
    """The share of rows whose largest element is the same, along the last axis."""
    collapsed: tuple[ChannelError, ...]
    """Channels that are mostly noise although the output as a whole is not."""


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
    """Its part of the noise in the model's outputs. Large models have it for suspects only."""


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """The task's own metric, for the reference model and for the model that is judged."""

    name: str
    """The task: classify, detect, segment, pose, embed or custom."""
    metric: str
    float: builtins.float
    int8: builtins.float
    drop: builtins.float
    drop_interval: tuple[builtins.float, builtins.float]
    """The drop's 95% confidence interval."""
    samples: int
    labelled: bool
    """If not, the reference model's answers stood in for labels."""
    in_points: bool
    """Whether the figures run from 0 to 100. A user's own function has its own units."""
    other_metrics: dict[str, tuple[builtins.float, builtins.float]]
    """Such as top-5, for the reference model and then the other."""
    agreement: dict[str, builtins.float]
    """How the two models' answers compare, such as boxes kept and added."""


@dataclass(frozen=True)
class EvaluateResult:
    samples: int
    sqnr_db: float
    """That of the worst output."""
    outputs: tuple[OutputError, ...]
    reference_accuracy: float | None
    accuracy: float | None
    """Top-1, from 0 to 1, where the samples have labels."""
    layers: tuple[LayerLoss, ...]
    """The layer that costs most comes first."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
