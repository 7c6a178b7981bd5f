"""Depth: a distance for each pixel, in metres or only relative, and often inverse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Bounds, Change, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.frontends.image import slices
from neutronkit.graph import Array, Graph, Links, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.pictures import DepthDecoder
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric, resampled
from neutronkit.tasks.segment import planes_of
from neutronkit.tasks.task import Task

_DELTA = 1.25
_STEPS_A_METRE = (1, 256, 1000)  # in labels: metres, KITTI's files, and millimetres
_NEAR_ZERO = 0.1  # of a map's mean; the sky's inverse depth would make any error infinite
_NO_SKILL = 0.9  # of a flat map's error; aligning fits even noise a little
_MOST_PIXELS = 1 << 16


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """One plane could as well be a mask's logits, unless it cannot be negative."""
    if (task := _as_depth(blank, graph.outputs)) is None or is_wanted:
        return task
    links = Links(graph)
    last = origin_of(graph.outputs[task.outputs_read[0]], links)
    while last and last.kind.startswith("RESIZE"):
        last = origin_of(last.inputs[0], links)
    is_positive = last and (last.kind in ("EXP", "RELU") or last.activation == "RELU")
    return replace(task, is_guess=True) if is_positive and blank.takes_colour else None


def _as_depth(blank: Task, outputs: Sequence[Tensor]) -> Task | None:
    """Of maps at several scales, the finest counts."""
    found = [
        (planes.stride, at, planes.channels_first)
        for at, tensor in enumerate(outputs)
        if blank.size and (planes := planes_of(tensor, blank.size)) and planes.count == 1
    ]
    if not found:
        return None
    decoder = DepthDecoder(*min(found)[1:])
    return replace(blank, name="depth", is_guess=False, has_head=False, names=(), decoder=decoder)


class Errors(NamedTuple):
    """In percent."""

    relative: float
    delta_1: float


class Record(NamedTuple):
    aligned: Errors
    in_metres: dict[int, Errors]
    """By the unit that the labels may have."""
    flat: float = 0
    """The relative error of the label's median, everywhere."""


class DepthError(DecodedMetric):
    """The mean of |depth - label| / label. A relative model is first aligned with each label."""

    name = "relative error"
    unit = "%"
    higher_is_better = False
    bounds = Bounds(drop=1, against_float=(4, 6, 25))

    def __init__(self, task: Task, reference: Task | None = None) -> None:
        super().__init__(task, reference)
        self._steps: int | None = None
        """Of the labels in a metre, or 0 if the model is relative. Both models get the same."""

    def truth(self, sample: Sample) -> Array | None:
        label = np.atleast_3d(sample.signal.read())[..., 0] if sample.signal else None
        return label if label is not None and (label > 0).any() else None

    def record(self, answer: Answer, truth: Array | Answer) -> Record:
        found = answer.decode(answer.photo)
        step = 1 + found.values.size // _MOST_PIXELS
        values = np.nan_to_num(found.values.ravel()[::step].astype(np.float64))
        if isinstance(truth, Answer):
            expected = truth.decode(truth.photo).values.ravel()[::step]
            floor = _NEAR_ZERO * np.abs(expected).mean() + 1e-12
            scale = np.maximum(np.abs(expected), floor)
            return Record(_errors(scale + values - expected, scale), {})
        if answer.photo:
            truth = resampled(truth, answer.photo)[slices(found.region)]
        label = resampled(truth, found.values.shape[::-1]).ravel()[::step].astype(np.float64)
        if not (valid := np.isfinite(label) & (label > 0)).any():
            return Record(Errors(0, 100), {})
        values, label = values[valid], label[valid]
        in_metres = {steps: _errors(values * steps, label) for steps in _STEPS_A_METRE}
        flat = _errors(np.full_like(label, np.median(label)), label).relative
        return Record(_errors(_aligned(values, label), label), in_metres, flat)

    def summary(self, records: Sequence[Record]) -> Summary:
        return super().summary([errors.relative for errors in self._chosen(records)])

    def other_figures(self, records: Sequence[Record]) -> dict[str, float]:
        figures = {"delta-1": [errors.delta_1 for errors in self._chosen(records)]}
        if records[0].in_metres:
            aligned = {"delta-1 aligned": [record.aligned.delta_1 for record in records]}
            figures = figures | aligned if self._steps else aligned
        return {name: float(np.mean(shares)) for name, shares in figures.items()}

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        floats = card.against_labels[0]
        if sum(x.aligned.relative for x in floats) > _NO_SKILL * sum(x.flat for x in floats):
            yield Finding("float_no_better_than_mean", "unknown")

    def change(self, expected: Answer, found: Answer) -> Change:
        return Change(self.record(found, expected).aligned.relative)

    def _chosen(self, records: Sequence[Record]) -> list[Errors]:
        """A model gives metres if it has half as many pixels right as it would when aligned."""
        labelled = [record for record in records if record.in_metres]
        if labelled and self._steps is None:
            right = {s: sum(r.in_metres[s].delta_1 for r in labelled) for s in _STEPS_A_METRE}
            best = max(right, key=right.__getitem__)
            self._steps = best if 2 * right[best] > sum(r.aligned.delta_1 for r in labelled) else 0
        return [record.in_metres.get(self._steps or 0, record.aligned) for record in records]


def _aligned(values: Array, label: Array) -> Array:
    """Depth is scaled to the label's median. Inverse depth is scaled and shifted, as MiDaS's is."""
    if (values - values.mean()) @ label >= 0:
        return np.asarray(values * np.median(label) / max(np.median(values), 1e-9))
    terms, inverse = np.column_stack([values, np.ones_like(values)]), 1 / label
    fitted = terms @ np.linalg.lstsq(terms, inverse)[0]
    return np.asarray(1 / fitted.clip(inverse.min(), inverse.max()))


def _errors(depth: Array, label: Array) -> Errors:
    ratios = depth / label
    within = (ratios < _DELTA) & (ratios > 1 / _DELTA)
    return Errors(100 * float(np.abs(ratios - 1).mean()), 100 * float(within.mean()))


def metric(case: Case) -> Metric:
    found = DepthError(case.task, case.reference)
    found.outputs_read = None  # the other outputs are the same map, coarser
    return heeded_if(case.is_trusted, found)


def metric_from_labels(case: Case) -> Metric | None:
    is_likely = "signal" in case.samples.label_kinds and case.task.takes_colour
    task = _as_depth(case.task, case.outputs) if is_likely else None
    return metric(replace(case, task=task, is_trusted=True)) if task else None


def covers_picture(task: Task, outputs: Outputs, sample: Sample) -> bool:
    """A map of edges or of a crowd's density is positive too, but mostly near zero."""
    values = outputs[task.outputs_read[0]]
    return bool(np.median(values) > _NEAR_ZERO * values.mean())


KIND = Kind(recognise, metric, metric_from_labels, target="signal", evidence=covers_picture)
