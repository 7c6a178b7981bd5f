"""Mean intersection over union, for semantic segmentation."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import IGNORED, Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Change, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Array
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric, reduced, resampled

_CONSTANT_SHARE = 1e-4
_STRAY_SHARE = 0.01  # of the pixels of all classes but the commonest


class Truth(NamedTuple):
    classes: Array
    is_label: bool


class Overlap(NamedTuple):
    counts: Array
    """For each class: the pixels in both maps, in the truth, and in the answer."""
    is_label: bool


class MeanIoU(DecodedMetric):
    """Each class's IoU over all pixels of all samples, averaged over the classes that occur."""

    name = "mIoU"
    unit = POINTS
    # One of two classes is the background, which is hard to lose, so 60 is broken already.
    bounds = Bounds(drop=1, chance=0, against_float=(90, 90, 60), needs_clean_outputs=True)

    def truth(self, sample: Sample) -> Truth | None:
        return None if sample.mask is None else Truth(sample.mask.read(), is_label=True)

    def as_truth(self, answer: Answer) -> Truth:
        return Truth(_classes(answer), is_label=False)

    def record(self, answer: Answer, truth: Truth) -> Overlap:
        found = _classes(answer)
        height, width = found.shape
        return Overlap(overlap(resampled(truth.classes, (width, height)), found), truth.is_label)

    def summary(self, records: Sequence[Overlap]) -> Summary:
        table = _stacked(records)
        if not records[0].is_label:
            # A few stray pixels in float's answer are no class that the other model must find.
            pixels = table[:, 1].sum(0)
            table = table[:, :, pixels > _STRAY_SHARE * (pixels.sum() - pixels.max())]

        def mean_iou(counts: Array) -> float:
            both, true, found = np.tensordot(counts, table, 1)
            union = true + found - both
            return (
                100 * float(np.mean(both[union > 0] / union[union > 0]))
                if union.any()
                else math.nan
            )

        return mean_iou

    def other_figures(self, records: Sequence[Overlap]) -> dict[str, float]:
        both, true, _ = _stacked(records).sum((0, 2))
        return {"pixel accuracy": 100 * float(both / (true or 1))}

    def change(self, expected: Answer, found: Answer) -> Change:
        changed = float(np.mean(_classes(expected) != _classes(found)))
        return Change(changed, {"pixels_same_percent": 100 * (1 - changed)})

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        pixels = _stacked(card.against_float[0])[:, 2].sum(0)
        if pixels.max() > (1 - _CONSTANT_SHARE) * pixels.sum():
            yield Finding("float_is_constant", "unknown")


def overlap(truth: Array, found: Array) -> Array:
    labelled = truth != IGNORED
    truth, found = truth[labelled], np.maximum(found[labelled], 0)
    size = 1 + max(int(truth.max(initial=0)), int(found.max(initial=0)))
    return np.stack([np.bincount(x, minlength=size) for x in (truth[truth == found], truth, found)])


def _classes(answer: Answer) -> Array:
    if "classes" not in answer.kept:
        answer.kept["classes"] = answer.decode(reduced(answer.photo)).classes.astype(np.int16)
    return np.asarray(answer.kept["classes"])


def _stacked(records: Sequence[Overlap]) -> Array:
    table = np.zeros((len(records), 3, max(record.counts.shape[1] for record in records)))
    for row, record in zip(table, records, strict=True):
        row[:, : record.counts.shape[1]] = record.counts
    return table
