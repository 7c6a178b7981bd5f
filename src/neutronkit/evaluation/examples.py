"""Pictures of the samples on which the two models differ most, for the report."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from neutronkit.datasets import Dataset
from neutronkit.evaluation.comparison import Pair
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import Example
from neutronkit.graph import Array

_SHOWN = 6
_LONGEST_SIDE = 640


def worst_examples(
    pair: Pair, dataset: Dataset, losses: Sequence[float], metric: Metric
) -> tuple[Example, ...]:
    """The worst first. Empty if the samples are no photos, or the metric draws nothing."""
    worst = [at for at in np.argsort(losses)[::-1][:_SHOWN].tolist() if losses[at] >= 0]
    examples = {}
    for at in sorted(worst):  # a compressed file can only be read forwards
        sample = dataset[at]
        expected, found = pair.answers(sample, metric)
        before, after = metric.picture(expected, sample), metric.picture(found, sample)
        if before is None or after is None:
            return ()
        caption = metric.caption(expected, found)
        examples[at] = Example(Path(sample.name).name, caption, _jpeg(before), _jpeg(after))
    return tuple(examples[at] for at in worst)


def _jpeg(pixels: Array) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "JPEG", quality=80)
    return file.getvalue()
