"""What the metrics share that read a model through its task's decoder."""

from typing import Any

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.graph import Array
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.results import Size
from neutronkit.tasks.task import Task

_LONGEST_SIDE = 1024


class Answer:
    """One sample's outputs. They are decoded only when needed: refinement does without."""

    def __init__(self, task: Task, outputs: Outputs, sample: Sample) -> None:
        self.task, self.outputs = task, outputs
        self.inputs = sample.arrays
        self.photo = (sample.photo.width, sample.photo.height) if sample.photo else None
        self.kept: dict[str, Any] = {}
        """What a metric has worked out from the outputs, and will need again."""

    def decode(self, size: Size | None, thresholds: Thresholds | None = None) -> Any:
        return self.task.decode(
            self.outputs, photo=size, thresholds=thresholds or Thresholds(), inputs=self.inputs
        )


class DecodedMetric(Metric):
    def __init__(self, task: Task, reference: Task | None = None) -> None:
        self._task, self._reference = task, reference or task
        self.task = task.name
        self.decodes_both = self._reference is not task and self._reference.gives is task.gives
        self.outputs_read = task.outputs_read

    def answer(self, outputs: Outputs, sample: Sample) -> Answer:
        return Answer(self._task, outputs, sample)

    def reference_answer(self, outputs: Outputs, sample: Sample) -> Answer:
        return Answer(self._reference, outputs, sample)


def reduced(photo: Size | None) -> Size | None:
    """The size at which masks are compared. A hundred of 12 megapixels would not fit in memory."""
    if photo is None or max(photo) <= _LONGEST_SIDE:
        return photo
    width, height = (max(1, round(side * _LONGEST_SIDE / max(photo))) for side in photo)
    return width, height


def resampled(image: Array, size: Size | None) -> Array:
    """By the nearest pixel, which keeps classes whole."""
    if size is None or size == image.shape[1::-1]:
        return image
    columns, rows = (
        ((np.arange(new) + 0.5) * old / new).astype(np.intp)
        for new, old in zip(size, image.shape[1::-1], strict=True)
    )
    return np.asarray(image[rows][:, columns])
