"""How a task scores a model. `evaluate`, refinement and the precision search all take a Metric."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array

Outputs = Sequence[Array]
"""A model's outputs for one sample. Quantized ones have been turned into real values."""

Summary = Callable[[Array], float]
"""The metric over all samples, given how many times each of them counts."""


class Metric(ABC):
    """Scores each sample once, into a small record, and then sums the records up.

    A confidence interval resamples the records, so no model runs twice. Higher is better.
    """

    task = "custom"
    name = "score"
    agreement_name = "score against float"
    """The metric's name when the reference model's answers stand in for labels."""
    in_points = False
    """Whether it runs from 0 to 100, and `record` also takes what `as_truth` gives."""
    chance = 0.0
    """What guessing scores."""
    usual_disagreement = 5.0
    """The points that a good INT8 model may lose when float's answers are the labels."""
    doubtful_disagreement = 0.0
    """How many points more can mean either a real loss or none, so that only labels can tell."""
    broken_disagreement = 50.0
    """The points that only a broken one loses."""
    outputs_read: Sequence[int] | None = None
    """The outputs that it speaks for, if not all. The others are judged in decibels."""
    needs_clean_outputs = False
    """Whether answers can agree by luck, so that very noisy outputs count against it."""
    rests_on_labels = False
    """Whether only the labels suggest this task. It is dropped if the model fails them."""

    def answer(self, outputs: Outputs, sample: Sample) -> Any:
        """What the model says about the sample, such as a class or a list of boxes."""
        return outputs

    def reference_answer(self, outputs: Outputs, sample: Sample) -> Any:
        """The same for the reference model, whose outputs differ if only the other is cut."""
        return self.answer(outputs, sample)

    def truth(self, sample: Sample) -> Any:
        """The sample's label in the form that `record` takes, or None if it has none."""
        return sample.label

    def as_truth(self, answer: Any) -> Any:
        """The reference model's answer as a label, for a data set that has none."""
        return answer

    @abstractmethod
    def record(self, answer: Any, truth: Any) -> Any:
        """How one answer compares with the truth. The default `summary` needs a number."""

    def summary(self, records: Sequence[Any]) -> Summary:
        """Prepare the records for being summed up many times. The default is their mean."""
        values = np.asarray(records, np.float64)
        return lambda counts: float(counts @ values / counts.sum())

    def resolution(self, samples: int) -> float:
        """The largest drop that could leave no trace in so many samples."""
        return 0.0

    def other_figures(self, records: Sequence[Any]) -> dict[str, float]:
        """Figures to show beside the main one, such as top-5."""
        return {}

    def agreement(self, expected: Any, found: Any) -> Mapping[str, float]:
        """Counts that compare the two models' answers to one sample, such as boxes kept."""
        return {}

    def agreement_figures(self, totals: Mapping[str, float]) -> dict[str, float]:
        """The figures to show, from those counts summed over all samples."""
        return dict(totals)

    def alarm(self, agreement: Mapping[str, float]) -> str | None:
        """Why those figures show a broken model, whatever the metric says."""
        return None

    def distortion(self, expected: Any, found: Any) -> tuple[float, float] | None:
        """The energies of signal and of error, in the part of one answer that the task uses.

        Accuracy moves in jumps, and a few dozen samples cannot show a small gain in it. This
        moves smoothly, so refinement judges by it. None means that all of the outputs count.
        """
        return None

    def importance(self, outputs: Outputs, sample: Sample) -> list[Array] | None:
        """For each of the float model's outputs, the weight of each element's squared error.

        None means that all count alike.
        """
        return None

    def useful_ranges(self) -> dict[int, tuple[float, float]]:
        """By output, the bounds outside which a value no longer changes the answer."""
        return {}

    def disagreement(self, expected: Any, found: Any) -> float | None:
        """How badly one sample went, to show the worst. None means its outputs' noise."""
        return None

    def caption(self, expected: Any, found: Any) -> str:
        """A few words on how the two answers differ, for the report."""
        return ""

    def picture(self, answer: Any, sample: Sample) -> Array | None:
        """The sample's photo with the answer drawn on it, as RGB bytes, for the report."""
        return None


MetricFunction = Callable[..., float]
"""`f(outputs, sample)` or `f(outputs, sample, reference_outputs)`: one sample's score."""


class FunctionMetric(Metric):
    """The mean of a user's function over the samples, in that function's own units."""

    def __init__(self, function: MetricFunction) -> None:
        self._function = function
        self._takes_reference = _required_arguments(function) == 3
        name = getattr(function, "__name__", "")
        self.name = self.agreement_name = name if name.isidentifier() else "score"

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
