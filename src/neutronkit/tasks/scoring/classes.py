"""Top-1 and top-5 accuracy."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Change, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding, Grade
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.evaluation.verdict import GRAVE, RISK_FACTOR, drop_at_risk
from neutronkit.graph import Array, Tensor
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.portable.fields import activate
from neutronkit.tasks.portable.results import class_name
from neutronkit.tasks.task import Task

_TOP = 5
_RECALL_BOUND = 0.1  # the share of a class's hits that a good model may lose
_LEAST_KAPPA = 0.1


class Guess(NamedTuple):
    true: int
    said: int
    rank: float
    """How many classes come before the true one. A tie goes to the lower index."""


class Top1(Metric):
    """The output has a score for each class, one score for class 1, or the class itself."""

    task = "classify"
    name = "top-1"
    unit = POINTS

    def __init__(self, task: Task, outputs: Sequence[Tensor], at: int = 0) -> None:
        """`at` is the output to read, if the task does not say."""
        decoder = task.decoder if isinstance(task.decoder, Classifier) else Classifier(at, "none")
        output = outputs[decoder.output]
        self._output, self._size, self._names = decoder.output, output.size, task.names
        self._activation = decoder.activation
        self.outputs_read = (decoder.output,)
        self.bounds = Bounds(
            drop=1,
            chance=100 / max(output.size, 2) if output.is_float or output.is_quantized else 0,
            against_float=(95, 90, 50),
            needs_clean_outputs=True,
            all_or_nothing=True,
            needs_labels=decoder is not task.decoder,
        )

    def answer(self, outputs: Outputs, sample: Sample) -> Array:
        """A score for each class."""
        values = outputs[self._output].reshape(-1)
        if values.size > 1:
            return np.nan_to_num(values.astype(np.float64), nan=-np.inf)
        if values.dtype.kind == "f":
            (score,) = activate(values, self._activation)
            return np.array([1 - score, score], np.float64)
        return np.eye(1, max(int(values[0]), 0) + 1, int(values[0])).ravel()

    def as_truth(self, answer: Array) -> int:
        return int(answer.argmax())

    def record(self, answer: Array, truth: int) -> Guess:
        rank = math.inf
        if 0 <= truth < len(answer):
            rank = int((answer > answer[truth]).sum() + (answer[:truth] == answer[truth]).sum())
        return Guess(truth, int(answer.argmax()), rank)

    def summary(self, records: Sequence[Guess]) -> Summary:
        return super().summary([100.0 * (guess.rank == 0) for guess in records])

    def other_figures(self, records: Sequence[Guess]) -> dict[str, float]:
        if self._size <= _TOP:
            return {}
        return {f"top-{_TOP}": 100 * float(np.mean([guess.rank < _TOP for guess in records]))}

    def change(self, expected: Array, found: Array) -> Change:
        best, chosen = expected.argmax(), found.argmax()
        if not self.bounds.chance:  # the model gives the class itself, and no scores
            return Change(float(best != chosen))
        before, after = _probabilities(expected), _probabilities(found)
        rival = (before + RISK_FACTOR * (after - before)).argmax() if best == chosen else chosen
        # By float's own probabilities, a near tie costs nothing whichever way it falls.
        figures = {
            "at_risk": 100 * float(before.max() - before[rival]),
            "expected_drop": 100 * float(before[best] - before[chosen]),
        }
        return Change(float(best != chosen) + np.abs(after - before).max(), figures)

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        (true, before, _), (_, after, _) = (np.array(side).T for side in card.records)
        true, before, after = (classes.astype(np.intp) for classes in (true, before, after))
        if len(before) - np.bincount(before).max() < min(3, len(before) // 8):
            yield Finding("float_is_constant", "unknown")
        elif card.records is card.against_float:
            if (loss := card.changes.get("expected_drop", 0)) > 1:
                yield Finding("sure_answers_changed", "unknown", {"loss": loss}, excess=loss)
            elif min(loss + 300 / len(true), drop_at_risk(card.changes, len(true))) > GRAVE:
                yield Finding("answers_at_risk", "unknown", {"samples": len(true)})
        elif _kappa(true, before) < _LEAST_KAPPA:
            yield Finding("float_at_chance", "unknown")
        hits = (np.bincount(true, said == true).astype(int) for said in (before, after))
        yield from self._lost_class(*hits)

    def _lost_class(self, before: Array, after: Array) -> Iterator[Finding]:
        """A rare class can vanish and hardly move top-1, so each class's recall counts too."""
        # A model that loses much of every class is top-1's matter.
        allowed = min(max(_RECALL_BOUND, 2 * (1 - after.sum() / (before.sum() or 1))), 0.5)
        tested = np.flatnonzero(before >= 3).tolist()
        odds = {
            at: len(tested) * _binomial_tail(before[at] - after[at], before[at], allowed)
            for at in tested
            if before[at] - after[at] > allowed * before[at]
        }
        if (at := min(odds, key=odds.__getitem__, default=None)) is None:
            return
        share = 1 - after[at] / before[at]
        figures = {"before": int(before[at]), "after": int(after[at])}
        name, excess = class_name(at, self._names), float(share / _RECALL_BOUND)
        if odds[at] < 0.05:
            grade: Grade = "broken" if share > 2 / 3 and len(tested) <= _TOP else "degraded"
            yield Finding("class_lost", grade, figures, name, excess)
        elif odds[at] < 0.7 and share > 1.5 * _RECALL_BOUND:
            yield Finding("class_in_doubt", "unknown", figures, name, excess)


def _binomial_tail(events: int, trials: int, rate: float) -> float:
    """The chance of so many events or more."""
    k = np.arange(1, trials + 1)
    steps = np.log((trials - k + 1) / k * rate / (1 - rate))
    return float(np.exp(trials * math.log1p(-rate) + np.cumsum(steps))[events - 1 :].sum())


def _kappa(true: Array, said: Array) -> float:
    """Cohen's: accuracy from 0, for guesses with the same frequencies, to 1."""
    size = 1 + max(true.max(), said.max())
    luck = np.bincount(true, minlength=size) @ np.bincount(said, minlength=size) / len(true) ** 2
    is_one_class = (true == true[0]).all()
    return 1.0 if is_one_class else float((np.mean(true == said) - luck) / (1 - luck))


def _probabilities(scores: Array) -> Array:
    are_logits = scores.min() < 0 or scores.max() > 1
    return activate(np.clip(scores, -1e30, 1e30), "softmax") if are_logits else scores
