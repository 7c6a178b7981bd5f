"""Checking on the data a head whose graph does not decode it, and so proves nothing.

Neighbouring cells that see one object predict one box, but only if their numbers are read rightly.
That needs no labels. Where there are labels that fit, they are the better evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.sqnr import real_values
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Array, Model
from neutronkit.progress import track
from neutronkit.tasks.heads.find import Head, find_heads
from neutronkit.tasks.portable.boxes import overlap
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.portable.detector import Detector, Thresholds
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.results import Detections, Size
from neutronkit.tasks.portable.simcc import SimCC
from neutronkit.tasks.task import Task
from neutronkit.tflite import Session, write_model

_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 32
_BOXES_PER_SAMPLE = 32
_MIN_COUNT = 10  # of boxes or of pairs, to conclude anything from
_LABEL_IOU = 0.5
_MIN_PAIR_IOU = 0.15
# Trained heads drift by 0 to 0.5, and the weakest by 0.8. A box that only follows its cell gives 1.
_GOOD_DRIFT, _WRONG_DRIFT = 0.6, 0.9
_MIN_SENSIBLE = 0.8
_MAX_EXTENT = 3  # times the picture
_MAX_FIRING = 0.35
_UNCONFIRMED = ", so that is not confirmed. Look at `neutronkit predict --output`."


@dataclass(frozen=True)
class Evidence:
    """What one reading makes of the most confident candidates of one sample."""

    firing: Array
    """The share of the candidates that pass the usual confidence."""
    is_sensible: Array
    """For each box, whether it has a size, and is not far larger than the picture."""
    label_ious: Array
    """For each box, with the nearest label. Empty without labels."""
    pair_ious: Array
    """For each pair of neighbouring cells that see the same class, between their boxes."""
    drifts: Array
    """For each such pair of one level, how far the box follows the step between the cells."""


def check_head(model: Model, task: Task, samples: Dataset) -> Task:
    """The task with the reading that the samples bear out best, or undecoded if they refute it.

    Its `assumptions` say which, and why. A task that assumes no reading is returned as it is.
    """
    if not (task.family and task.assumptions and task.size) or samples.is_random:
        return task
    session = Session(write_model(model), "xnnpack")
    samples = samples.at_most(
        min(affordable(2 * effort(model.main), _FEWEST_SAMPLES), _MOST_SAMPLES)
    )
    if isinstance(task.decoder, SimCC):
        return _check_simcc(task, task.decoder, session, samples)
    heads = [h for h in find_heads(model.main, task.size, task.anchors) if not h.decodes_boxes]
    if not heads:
        return task
    readings = [head.whole for head in heads]
    by_sample = [
        _gather(readings, Tensors(_run(session, sample.arrays), None), sample, task.size)
        for sample in track(samples, "Checking the head")
    ]
    head, evidence = _best(heads, list(zip(*by_sample, strict=True)))
    holds, reason = _conclude(evidence, head.whole)
    note = f"the graph does not decode its boxes. When it is read as {head.name}, {reason}"
    if holds is False:
        note += ", so its outputs are left undecoded."
        if samples.preprocessing:
            note += " If it was trained on other pixel values, give --mean and --std."
        return replace(task, family="", is_guess=True, decoder=Undecoded(), assumptions=(note,))
    note += "." if holds else _UNCONFIRMED
    task = replace(task, family=head.name, decoder=head.whole)
    return replace(task, assumptions=(note,), is_unconfirmed=not holds)


def _run(session: Session, arrays: Sequence[Array]) -> list[Array]:
    return [real_values(*pair) for pair in zip(session.outputs, session.run(arrays), strict=True)]


def _check_simcc(task: Task, decoder: SimCC, session: Session, samples: Dataset) -> Task:
    """The points must follow the picture sideways. On a square input, that also tells x from y."""
    assert task.image is not None
    step, axis = max(task.image.size[0] // 16, 1), -2 if task.image.layout == "nhwc" else -1

    def points(arrays: Sequence[Array], shift: int) -> Array:
        moved = [np.roll(x, shift, axis) if x.shape == task.image_shape else x for x in arrays]
        found = task.decode(_run(session, moved))
        assert isinstance(found, Detections) and found.keypoints is not None
        return found.keypoints[0, :, :2]

    moves = np.concatenate([points(each.arrays, step) - points(each.arrays, 0) for each in samples])
    follows = np.abs(np.median(moves, axis=0) / step - 1) < 0.5
    if follows.tolist() == [False, True] and decoder.x.width == decoder.y.width:
        decoder, follows = replace(decoder, x=decoder.y, y=decoder.x), follows[::-1]
    note = "when the outputs are read as SimCC, the key points "
    if follows.tolist() == [True, False]:
        return replace(task, decoder=decoder, assumptions=(note + "move with the picture.",))
    note += "do not move with the picture" + _UNCONFIRMED
    return replace(task, assumptions=(note,), is_unconfirmed=True)


def _gather(
    readings: Sequence[Detector], tensors: Tensors, sample: Sample, size: Size
) -> list[Evidence]:
    """Each reading's evidence on the same candidates, which the first reading chooses."""
    first = readings[0]
    found = first.candidates(tensors, Thresholds().confidence, every_class=False)
    firing = np.array([len(found.rows) / len(first.anchors)])
    rows, classes = found.rows[:_BOXES_PER_SAMPLE], found.classes[:_BOXES_PER_SAMPLE]
    strides = [size[0] / level.grid[0] for level in first.levels]
    cells = np.repeat(strides, [level.count for level in first.levels])[rows]
    a, b = np.triu_indices(len(rows), 1)
    cell = np.maximum(cells[a], cells[b])
    steps = first.anchors[rows[a], :2] - first.anchors[rows[b], :2]
    is_pair = (classes[a] == classes[b]) & (np.abs(steps).max(axis=1) < 1.5 * cell)
    is_step = is_pair & (cells[a] == cells[b]) & steps.any(axis=1)
    labels = np.zeros((0, 4))
    if sample.objects and sample.photo:
        labels = sample.photo.to_input(sample.objects.boxes)

    def evidence(reading: Detector) -> Evidence:
        raw = reading.read_rows("box", tensors, rows)
        boxes = reading.coding.corners(raw, reading.anchors[rows])
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        return Evidence(
            firing,
            ((sides > 0) & (sides < _MAX_EXTENT * np.array(size))).all(axis=1),
            overlap(boxes, labels).max(axis=1) if len(labels) else np.zeros(0),
            overlap(boxes, boxes)[a, b][is_pair],
            (steps * (centres[a] - centres[b]))[is_step].sum(1) / (steps[is_step] ** 2).sum(1),
        )

    return [evidence(reading) for reading in readings]


def _conclude(evidence: Evidence, reading: Detector) -> tuple[bool | None, str]:
    """Whether the evidence confirms the reading or refutes it, and why. None if it does neither."""
    if not len(evidence.is_sensible):
        return None, "it finds nothing in the samples"
    if _fits_labels(evidence):
        return True, f"the boxes match the labels (median IoU {np.median(evidence.label_ious):.2f})"
    has_sizes, has_pairs = reading.has_sizes, len(evidence.drifts) >= _MIN_COUNT
    drift = abs(np.median(evidence.drifts)) if has_pairs else np.nan
    if np.median(evidence.firing) > _MAX_FIRING and not drift <= _GOOD_DRIFT:
        # If the graph shows that these are scores, the weights or the input are at fault.
        are_scores = has_sizes and reading.scoring.activation == "none"
        return None if are_scores else False, "it finds objects everywhere"
    if not has_sizes:
        return True, "most cells are background"
    if evidence.is_sensible.mean() < _MIN_SENSIBLE:
        return False, "many boxes have no size, or are far larger than the picture"
    # Labels that do not fit may be of other things, so the cells are asked first.
    has_labels = len(evidence.label_ious) >= _MIN_COUNT
    if has_pairs:
        iou = np.median(evidence.pair_ious)
        if drift >= _WRONG_DRIFT or iou < _MIN_PAIR_IOU:
            return False, "neighbouring cells disagree on where an object is"
        if drift <= _GOOD_DRIFT:
            unfit = ", though the labels do not" if has_labels else ""
            return True, f"neighbouring cells agree on the boxes (median IoU {iou:.2f}){unfit}"
        return None, "neighbouring cells agree only roughly on where an object is"
    if has_labels:
        return False, "the boxes do not match the labels"
    if len(evidence.is_sensible) < _MIN_COUNT:
        return None, "the samples have too few objects"
    return True, "the boxes have sensible sizes"  # one cell or query answers for each object


def _best(heads: list[Head], by_head: list[tuple[Evidence, ...]]) -> tuple[Head, Evidence]:
    """The likeliest head, unless another's boxes agree better by three standard errors."""
    joined = [_joined(by_sample) for by_sample in by_head]
    name = "label_ious" if any(map(_fits_labels, joined)) else "pair_ious"
    means = np.array(
        [[ious.mean() for each in one if len(ious := getattr(each, name))] for one in by_head]
    )
    best = 0
    if (count := means.shape[1]) >= 3:
        gains = means - means[0]
        best = int(np.argmax(gains.mean(axis=1) - 3 * gains.std(axis=1, ddof=1) / np.sqrt(count)))
    return heads[best], joined[best]


def _fits_labels(evidence: Evidence) -> bool:
    ious = evidence.label_ious
    return len(ious) >= _MIN_COUNT and bool(np.median(ious) >= _LABEL_IOU)


def _joined(by_sample: Sequence[Evidence]) -> Evidence:
    parts = zip(*(vars(each).values() for each in by_sample), strict=True)
    return Evidence(*map(np.concatenate, parts))
