"""Pictures of the samples on which the two models differ most, for the report."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from neutronkit.datasets import Dataset
from neutronkit.evaluation.messages import describe_changes
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.pair import Pair
from neutronkit.evaluation.results import Example
from neutronkit.graph import Array
from neutronkit.tasks.drawing import draw
from neutronkit.tasks.portable.results import Classes, Embedding, class_name
from neutronkit.tasks.scoring.decoded import reduced, resampled
from neutronkit.tasks.task import Task

_SHOWN = 6
_SHORTEST_SIDE, _LONGEST_SIDE = 256, 640


def worst_examples(
    pair: Pair,
    dataset: Dataset,
    losses: Sequence[float],
    reference: Task,
    task: Task,
    metric: Metric,
) -> tuple[Example, ...]:
    """The worst first. Empty if the samples are no photos, or the task draws nothing."""
    worst = [at for at in np.argsort(losses)[::-1][:_SHOWN].tolist() if losses[at] >= 0]
    examples = {}
    for at in sorted(worst):  # a compressed file can only be read forwards
        sample = dataset[at]
        if sample.photo is None or not task.is_decoded or task.gives is Embedding:
            return ()
        photo = sample.photo.read()
        # A digit of 28 pixels has no room for a class's name.
        factor = max(1, _SHORTEST_SIDE // max(photo.shape[:2]))
        size = reduced((factor * sample.photo.width, factor * sample.photo.height))
        expected, found = pair.run(sample)
        sides = (reference, expected), (task, found)
        results = [side.decode(outputs, size, inputs=sample.arrays) for side, outputs in sides]
        names = dataset.class_names or task.names
        if best := [class_name(r.best(1)[0], names) for r in results if isinstance(r, Classes)]:
            caption = f"both say {best[0]}" if len(set(best)) == 1 else " became ".join(best)
        else:
            answers = metric.reference_answer(expected, sample), metric.answer(found, sample)
            change = metric.change(*answers)
            caption = describe_changes(change.figures if change else {})
            caption = caption or " became ".join(result.describe(names) for result in results)
        pictures = (_jpeg(draw(resampled(photo, size), result, names)) for result in results)
        examples[at] = Example(Path(sample.name).name, caption, *pictures)
    return tuple(examples[at] for at in worst)


def _jpeg(pixels: Array) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "JPEG", quality=80)
    return file.getvalue()
