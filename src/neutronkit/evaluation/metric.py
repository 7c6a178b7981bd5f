"""How a task scores a model. `evaluate` and the quantizer's search both take a Metric."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.results import POINTS as POINTS
from neutronkit.evaluation.results import Finding
from neutronkit.graph import Array

if TYPE_CHECKING:
    from neutronkit.evaluation.scorecard import Scorecard

Outputs = Sequence[Array]
"""A model's outputs for one sample. Quantized ones have been turned into real values."""

Summary = Callable[[Array], float]
"""The metric over all samples, given how many times each of them counts."""


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """What the verdict needs to know of a metric's scale."""

    drop: float | None = None
    """The most that a good model loses against labels. None means 1% of float's figure."""
    chance: float | None = None
    """What guessing scores."""
    against_float: tuple[float, float, float] | None = None
    """With float's answers as labels: the worst figure that is good, and those beyond which a
    model is degraded and broken. None if `record` cannot take what `as_truth` gives."""
    needs_clean_outputs: bool = False
    """Whether answers can agree by luck, so that very noisy outputs count against them."""
    all_or_nothing: bool = False
    """Whether a sample scores 0 or 100, so that a few unchanged ones prove little."""
    needs_labels: bool = False
    """Whether only the labels suggest this metric. It is dropped if float fails them."""


class Change(NamedTuple):
    """How two models' answers to one sample differ."""

    size: float
    """It ranks the samples, to show the worst."""
    figures: Mapping[str, float] = {}
    """Over the samples, integers are summed and the others averaged."""


class Sensitivity:
    """Which errors in the outputs matter to a task. By default, all do."""

    def distortion(self, expected: Any, found: Any) -> tuple[float, float] | None:
        """The energies of signal and of error, in the part of one answer that the task uses.

        Accuracy moves in jumps, so a few dozen samples cannot show a small gain. This is smooth.
        """
        return None

    def importance(self, outputs: Outputs, sample: Sample) -> list[Array] | None:
        """For each of the float model's outputs, the weight of each element's squared error."""
        return None

    def useful_ranges(self) -> dict[int, tuple[float, float]]:
        """By output, the bounds outside which a value no longer changes the answer."""
        return {}


class Metric(ABC):
    """Scores each sample once, into a small record, and then sums the records up.

    A confidence interval resamples the records, so no model runs twice. Only `record` is required.
    """

    task = "custom"
    name = "score"
    unit = ""
    higher_is_better = True
    bounds = Bounds()
    sensitivity = Sensitivity()
    outputs_read: Sequence[int] | None = None
    """The outputs that it speaks for, if not all. The others are judged in decibels."""

    @abstractmethod
    def record(self, answer: Any, truth: Any) -> Any:
        """How one answer compares with the truth. The default `summary` needs a number."""

    def summary(self, records: Sequence[Any]) -> Summary:
        """Prepare the records for being summed up many times. The default is their mean."""
        values = np.asarray(records, np.float64)
        return lambda counts: float(counts @ values / counts.sum())

    def answer(self, outputs: Outputs, sample: Sample) -> Any:
        """What the model says about the sample, such as a class or a list of boxes."""
        return outputs

    def reference_answer(self, outputs: Outputs, sample: Sample) -> Any:
        """The same for the reference model, whose outputs differ if only the other is cut."""
        return self.answer(outputs, sample)

    def truth(self, sample: Sample) -> Any:
        """The sample's target in the form that `record` takes, or None if it has none."""
        return sample.label

    def as_truth(self, answer: Any) -> Any:
        """The reference model's answer as a target, for a data set that has none."""
        return answer

    def other_figures(self, records: Sequence[Any]) -> dict[str, float]:
        """Figures to show beside the main one, such as top-5."""
        return {}

    def change(self, expected: Any, found: Any) -> Change | None:
        return None

    def findings(self, card: Scorecard) -> Iterable[Finding]:
        """What the main figure hides, such as a rare class that is lost."""
        return ()


MetricFunction = Callable[..., float]
"""`f(outputs, sample)` or `f(outputs, sample, reference_outputs)`: one sample's score."""


class FunctionMetric(Metric):
    """The mean of a user's function over the samples, in that function's own units."""

    def __init__(self, function: MetricFunction) -> None:
        self._function = function
        self._takes_reference = _required_arguments(function) == 3
        name = getattr(function, "__name__", "")
        self.name = name if name.isidentifier() else "score"

    def answer(self, outputs: Outputs, sample: Sample) -> tuple[Outputs, Sample]:
        return outputs, sample

    def truth(self, sample: Sample) -> object:
        return None if self._takes_reference else sample

    def record(self, answer: tuple[Outputs, Sample], truth: Any) -> float:
        outputs, sample = answer
        reference = [list(truth[0])] if self._takes_reference else []
        score = self._function(list(outputs), sample, *reference)
        try:
            value = float(np.asarray(score).item())
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise NeutronKitError(
                f"the metric must return one finite number, but gave {score!r} for {sample.name}."
            )
        return value


def as_metric(metric: Metric | MetricFunction) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if not callable(metric) or _required_arguments(metric) not in (2, 3):
        raise NeutronKitError(
            "a metric is a function of (outputs, sample) or (outputs, sample, reference_outputs) "
            "that returns the sample's score, or an instance of a subclass of neutronkit.Metric."
        )
    return FunctionMetric(metric)


def _required_arguments(function: MetricFunction) -> int:
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(function).parameters.values()
    return sum(p.kind in positional and p.default is p.empty for p in parameters)
