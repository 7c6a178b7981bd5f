"""Top-1 and top-5 accuracy."""

from collections.abc import Sequence

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Change, Metric, Outputs, Summary
from neutronkit.graph import Array, Tensor
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.portable.fields import activate
from neutronkit.tasks.task import Task

_TOP = 5


class Top1(Metric):
    """The output has a score for each class, one score for class 1, or the class itself."""

    task = "classify"
    name = "top-1"
    unit = POINTS

    def __init__(self, task: Task, outputs: Sequence[Tensor]) -> None:
        decoder = task.decoder if isinstance(task.decoder, Classifier) else Classifier(0, "none")
        output = outputs[decoder.output]
        self._output, self._size = decoder.output, output.size
        self._activation = decoder.activation
        self.outputs_read = (decoder.output,)
        self.bounds = Bounds(
            drop=1,
            chance=100 / max(output.size, 2) if output.is_float or output.is_quantized else 0,
            against_float=(95, 95, 50),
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

    def record(self, answer: Array, truth: int) -> float:
        """How many classes come before the true one. A tie goes to the lower index."""
        if not 0 <= truth < len(answer):
            return np.inf
        return int((answer > answer[truth]).sum() + (answer[:truth] == answer[truth]).sum())

    def summary(self, records: Sequence[float]) -> Summary:
        return super().summary([100.0 * (rank == 0) for rank in records])

    def other_figures(self, records: Sequence[float]) -> dict[str, float]:
        if self._size <= _TOP:
            return {}
        return {f"top-{_TOP}": 100 * float(np.mean(np.less(records, _TOP)))}

    def change(self, expected: Array, found: Array) -> Change:
        flipped = float(expected.argmax() != found.argmax())
        if self._size == 1:
            return Change(flipped)
        return Change(flipped + np.abs(_probabilities(expected) - _probabilities(found)).max())


def _probabilities(scores: Array) -> Array:
    are_logits = scores.min() < 0 or scores.max() > 1
    return activate(np.clip(scores, -1e30, 1e30), "softmax") if are_logits else scores
