"""COCO's metrics for boxes, instance masks and key points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neutronkit import tasks
from neutronkit.datasets import Objects, Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import POINTS, Bounds, Change, Outputs, Sensitivity, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Array
from neutronkit.tasks.portable.boxes import from_polygons, rotated_overlap
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.results import Detections, Size
from neutronkit.tasks.scoring import average_precision as ap
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric, reduced, resampled
from neutronkit.tasks.scoring.similarity import (
    box_areas,
    box_iou,
    centres_inside,
    keypoint_similarity,
    mask_iou,
)

_SURE = 0.5
_FEWEST_BOXES = 10  # to raise an alarm on
_FILLED = 0.53  # the share of its box that a person covers, on average
_LARGE_ERROR = 0.1  # in a score, or its worth in an edge


@dataclass(frozen=True)
class Instances:
    """Detected or true objects, in the one form in which both are compared."""

    boxes: Array
    classes: Array
    scores: Array
    crowd: Array
    areas: Array
    keypoints: Array | None = None
    masks: Array | None = None
    """A row of packed bits for each."""
    rotated: Array | None = None
    sigmas: Array | None = None
    """A row for each, with the tolerance of each key point."""

    @staticmethod
    def detected(found: Detections) -> "Instances":
        boxes = found.boxes.astype(np.float64)
        return Instances(
            boxes,
            found.classes.astype(np.intp),
            found.scores,
            np.zeros(len(found), bool),
            _FILLED * box_areas(boxes),
            found.keypoints,
            None if found.masks is None else _packed(list(found.masks)),
            found.rotated,
        )

    @staticmethod
    def labelled(objects: Objects, masks: Array | None = None) -> "Instances":
        sigmas = objects.keypoint_sigmas
        return Instances(
            objects.boxes,
            objects.classes.astype(np.intp),
            np.ones(len(objects)),
            objects.crowd.astype(bool),
            objects.areas,
            objects.keypoints,
            masks,
            None if objects.corners is None else from_polygons(objects.corners),
            None if sigmas is None else np.tile(sigmas, (len(objects), 1)),
        )

    def __len__(self) -> int:
        return len(self.classes)

    def taken(self, rows: Array) -> "Instances":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})


class NearObjects(Sensitivity):
    def __init__(self, task: tasks.Task) -> None:
        self._task = task

    def importance(self, outputs: Outputs, sample: Sample) -> list[Array] | None:
        return self._task.importance(outputs)

    def useful_ranges(self) -> dict[int, tuple[float, float]]:
        return self._task.useful_ranges()

    def distortion(self, expected: Answer, found: Answer) -> tuple[float, float] | None:
        """The error where float sees objects. The empty rest of the output would swamp it.

        So would one box that jumps to another object. It is lost however far it went, so a large
        error counts by its logarithm, as in Cauchy's loss.
        """
        if expected.task is not found.task:
            return None
        if "importance" not in expected.kept:
            weights = [w.reshape(-1) for w in expected.task.importance(expected.outputs)]
            expected.kept["importance"] = [(np.flatnonzero(w), w[w != 0]) for w in weights]
        signal = noise = 0.0
        parts = zip(expected.kept["importance"], expected.outputs, found.outputs, strict=True)
        for (places, weights), wanted, got in parts:
            if got.size != wanted.size:
                return None
            exact = wanted.reshape(-1)[places].astype(np.float64)
            signal += float(weights @ np.square(exact))
            errors = weights * np.square(got.reshape(-1)[places] - exact)
            noise += _LARGE_ERROR**2 * float(np.log1p(errors / _LARGE_ERROR**2).sum())
        return signal, noise


class BoxAP(DecodedMetric):
    """Averaged over IoU thresholds from 0.5 to 0.95."""

    name = "mAP"
    unit = POINTS
    # A box that moves by a twentieth already misses the top threshold.
    bounds = Bounds(drop=1, chance=0, against_float=(94, 80, 50))
    _limit = 100

    def __init__(self, task: tasks.Task, reference: tasks.Task | None = None) -> None:
        super().__init__(task, reference)
        self.sensitivity = NearObjects(task)

    def truth(self, sample: Sample) -> Instances | None:
        return None if sample.objects is None else Instances.labelled(sample.objects)

    def as_truth(self, answer: Answer) -> Instances:
        return self._as_target(self.stand_ins(self._all(answer), self._shown(answer)))

    def stand_ins(self, found: Instances, shown: Instances) -> Instances:
        """The detections that the model is sure of. Doubtful ones count as neither hit nor miss.

        Those come and go with the least noise, and have little to do with the real drop.
        """
        sure = min(_SURE, shown.scores.max()) if len(shown) else _SURE
        found = found.taken(found.scores >= sure / 2)
        found = found.taken(ap.best_of_each_class(found.classes, found.scores, self._limit))
        return replace(found, crowd=found.scores < sure)

    def record(self, answer: Answer, truth: Instances) -> ap.Matches:
        return self.matches(self._all(answer), truth)

    def matches(self, found: Instances, truth: Instances) -> ap.Matches:
        found = found.taken(ap.best_of_each_class(found.classes, found.scores, self._limit))
        similarity, ignored = np.zeros((len(found), len(truth))), self._ignored(truth)
        if similarity.size:
            similarity = self._similarity(found, truth)
        return ap.match(
            found.classes, found.scores, similarity, truth.classes, ignored, truth.crowd
        )

    def summary(self, records: Sequence[ap.Matches]) -> Summary:
        return ap.AveragePrecision(records)

    def other_figures(self, records: Sequence[ap.Matches]) -> dict[str, float]:
        return {f"{self.name}50": ap.AveragePrecision(records, slice(1))(np.ones(len(records)))}

    def change(self, expected: Answer, found: Answer) -> Change:
        """Of the boxes that `predict` would show."""
        before, after = self._shown(expected), self._shown(found)
        iou, none = self._overlap(after, self._as_target(before)), before.crowd
        pairs = ap.match(after.classes, after.scores, iou, before.classes, none, none)
        kept = ap.hits(pairs)
        lost, added = len(before) - kept, len(after) - kept
        # A crowd of fifty that loses two went better than a pair that loses one.
        size = (lost + added) / (kept + lost + added + 2) + 1e-6 * kept
        return Change(size, {"boxes_kept": kept, "boxes_lost": lost, "boxes_added": added})

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        """Average precision only ranks, so it misses scores that all shrink or all grow."""
        kept, lost, added = card.changes.values()
        figures = {"kept": kept, "added": added, "boxes": kept + lost}
        if lost > max(kept, _FEWEST_BOXES) or (lost >= 3 and not kept):
            yield Finding("boxes_lost", "broken", figures, excess=10 * lost / (kept + lost))
        elif added > max(2 * (kept + lost), _FEWEST_BOXES):
            yield Finding("boxes_added", "broken", figures, excess=10 * added / (kept + added))

    def _similarity(self, found: Instances, truth: Instances) -> Array:
        return self._overlap(found, truth)

    def _overlap(self, found: Instances, truth: Instances) -> Array:
        if found.rotated is not None and truth.rotated is not None:
            return rotated_overlap(found.rotated, truth.rotated)
        return box_iou(found.boxes, truth.boxes, truth.crowd)

    def _as_target(self, found: Instances) -> Instances:
        return found

    def _ignored(self, truth: Instances) -> Array:
        return truth.crowd

    def _size(self, answer: Answer) -> Size | None:
        return answer.photo

    def _all(self, answer: Answer) -> Instances:
        return self._decoded(answer, "all", tasks.FOR_MAP)

    def _shown(self, answer: Answer) -> Instances:
        return self._decoded(answer, "shown", Thresholds())

    def _decoded(self, answer: Answer, key: str, thresholds: Thresholds) -> Instances:
        if key not in answer.kept:
            answer.kept[key] = Instances.detected(answer.decode(self._size(answer), thresholds))
        found: Instances = answer.kept[key]
        return found


class CentreAP(BoxAP):
    """For FOMO, which finds centres and no sizes. A hit is a centre inside the true box."""

    name = "centre mAP"

    def other_figures(self, records: Sequence[ap.Matches]) -> dict[str, float]:
        return {}

    def _overlap(self, found: Instances, truth: Instances) -> Array:
        return centres_inside(found.boxes, truth.boxes)

    def _as_target(self, found: Instances) -> Instances:
        """A neighbouring cell counts too. The boxes are 1.5 cells wide."""
        cell = (found.boxes[:, 2:] - found.boxes[:, :2]) / 1.5
        return replace(found, boxes=found.boxes + np.hstack([-cell, cell]))


class MaskAP(BoxAP):
    name = "mask mAP"

    def truth(self, sample: Sample) -> Instances | None:
        objects, photo = sample.objects, sample.photo
        if objects is None or photo is None or not objects.has_masks:
            return None
        size = reduced((photo.width, photo.height))
        masks = [resampled(objects.mask(index), size) for index in range(len(objects))]
        return Instances.labelled(objects, _packed(masks))

    def _similarity(self, found: Instances, truth: Instances) -> Array:
        assert found.masks is not None and truth.masks is not None
        same_class = found.classes[:, None] == truth.classes
        return mask_iou(found.masks, truth.masks, truth.crowd, same_class)

    def _size(self, answer: Answer) -> Size | None:
        return reduced(answer.photo)


class KeypointAP(BoxAP):
    name = "key point AP"
    _limit = 20

    def truth(self, sample: Sample) -> Instances | None:
        if sample.objects is None or sample.objects.keypoints is None:
            return None
        return Instances.labelled(sample.objects)

    def as_truth(self, answer: Answer) -> Instances:
        found = super().as_truth(answer)
        assert found.keypoints is not None
        points, scores = found.keypoints.copy(), found.keypoints[:, :, 2]
        points[:, :, 2] = scores >= scores.max(axis=1, keepdims=True) / 2
        return replace(found, keypoints=points)

    def _similarity(self, found: Instances, truth: Instances) -> Array:
        assert found.keypoints is not None and truth.keypoints is not None
        counts = found.keypoints.shape[1], truth.keypoints.shape[1]
        if counts[0] != counts[1]:
            raise NeutronKitError(
                f"the model gives {counts[0]} key points for each object, and the labels have "
                f"{counts[1]}. Give the labels that it was trained for, or photos alone."
            )
        return keypoint_similarity(
            found.keypoints, truth.keypoints, truth.boxes, truth.areas, truth.sigmas
        )

    def _ignored(self, truth: Instances) -> Array:
        assert truth.keypoints is not None
        return np.asarray(truth.crowd | ~(truth.keypoints[:, :, 2] > 0).any(axis=1))


def _packed(masks: Sequence[Array]) -> Array:
    return np.array([np.packbits(mask) for mask in masks]) if masks else np.zeros((0, 0), np.uint8)
