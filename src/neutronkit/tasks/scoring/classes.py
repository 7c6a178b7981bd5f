"""Top-1 and top-5 accuracy."""

from collections.abc import Sequence

import numpy as np

from neutronkit import tasks
from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Metric, Outputs, Summary
from neutronkit.graph import Array, Tensor
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.portable.fields import activate
from neutronkit.tasks.portable.results import Classes, class_name
from neutronkit.tasks.task import Task

_TOP = 5


class Top1(Metric):
    """The output has a score for each class, one score for class 1, or the class itself."""

    task = "classify"
    name = "top-1"
    agreement_name = "top-1 agreement"
    in_points = True
    needs_clean_outputs = True

    def __init__(self, task: Task, outputs: Sequence[Tensor]) -> None:
        decoder = task.decoder if isinstance(task.decoder, Classifier) else Classifier(0, "none")
        output = outputs[decoder.output]
        self._output, self._size, self._names = decoder.output, output.size, task.names
        self._activation = decoder.activation
        self.outputs_read = (decoder.output,)
        self.rests_on_labels = decoder is not task.decoder
        if output.is_float or output.is_quantized:
            self.chance = 100 / max(output.size, 2)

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

    def resolution(self, samples: int) -> float:
        # An event that n samples never show may still have a rate of 3 / n, at 95% confidence.
        return min(300 / samples, 100.0)

    def other_figures(self, records: Sequence[float]) -> dict[str, float]:
        if self._size <= _TOP:
            return {}
        return {f"top-{_TOP}": 100 * float(np.mean(np.less(records, _TOP)))}

    def disagreement(self, expected: Array, found: Array) -> float:
        change = (
            np.abs(_probabilities(expected) - _probabilities(found)).max() if self._size > 1 else 0
        )
        return float(expected.argmax() != found.argmax()) + float(change)

    def caption(self, expected: Array, found: Array) -> str:
        before, after = (class_name(int(x.argmax()), self._names) for x in (expected, found))
        return f"both say {before}" if before == after else f"{before} became {after}"

    def picture(self, answer: Array, sample: Sample) -> Array | None:
        if sample.photo is None:
            return None
        return tasks.draw(
            _enlarged(sample.photo.read()), Classes(_probabilities(answer)), self._names
        )


def _enlarged(photo: Array, side: int = 256) -> Array:
    """A digit of 28 pixels has no room for a class's name."""
    factor = max(1, side // max(photo.shape[:2]))
    return photo.repeat(factor, axis=0).repeat(factor, axis=1)


def _probabilities(scores: Array) -> Array:
    are_logits = scores.min() < 0 or scores.max() > 1
    return activate(np.clip(scores, -1e30, 1e30), "softmax") if are_logits else scores
