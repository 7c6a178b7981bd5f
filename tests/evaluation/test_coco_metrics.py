"""Box, mask and key point AP, against pycocotools on random scenes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from neutronkit.datasets import Objects, Photo, Sample
from neutronkit.tasks import Detections
from neutronkit.tasks.scoring.detections import BoxAP, CentreAP, KeypointAP, MaskAP

SIDE = 48
PHOTO = Photo(None, SIDE, SIDE, (SIDE, SIDE), (1, 1), (0, 0), None)
METRICS = {"bbox": BoxAP, "segm": MaskAP, "keypoints": KeypointAP}
# Its "outputs" are detections already.
TASK = SimpleNamespace(name="detect", outputs_read=(0,), decode=lambda outputs, **_: outputs)


def ellipse(box):
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5
    centre, radii = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    return ((x - centre[0]) / radii[0]) ** 2 + ((y - centre[1]) / radii[1]) ** 2 <= 1


def scene(rng, crowded):
    """Whole pixels and few distinct scores give the ties in which implementations differ."""
    count = rng.integers(1 if crowded else 0, 7)
    corners = rng.integers(0, 24, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(8, 24, (count, 2))]).astype(float)
    places = boxes[:, None, :2] + rng.random((count, 17, 2)) * 8
    visible = (rng.random((count, 17)) < 0.7) * (rng.random((count, 1)) < 0.8) * 2
    objects = Objects(
        boxes,
        rng.integers(0, 4, count),
        rng.random(count) < 0.2,
        (boxes[:, 2:] - boxes[:, :2]).prod(1),
        np.dstack([places, visible]),
        tuple(lambda box=box: ellipse(box) for box in boxes),
    )
    copies = rng.integers(0, count, 150 if crowded else 3 * count) if count else np.zeros(0, int)
    found = boxes[copies] + rng.integers(-2, 3, (len(copies), 4))
    classes = np.where(rng.random(len(copies)) < 0.2, 4, objects.classes[copies])
    return Sample("", (), photo=PHOTO, objects=objects), Detections(
        found,
        rng.integers(1, 20, len(copies)) / 20,
        np.full(len(copies), objects.classes[0]) if crowded else classes,
        objects.keypoints[copies] + rng.normal(0, 1, (len(copies), 17, 3)),
        np.array([ellipse(box) for box in found]).reshape(-1, SIDE, SIDE),
    )


def entry(image, box, category, points, mask):
    return {
        "image_id": image,
        "category_id": int(category),
        "bbox": [*box[:2], *(box[2:] - box[:2])],
        "keypoints": points.ravel().tolist(),
        "segmentation": rle.encode(np.asfortranarray(mask, np.uint8)),
    }


def by_pycocotools(scenes, kind, sigmas=None):
    truths, results = [], []
    for image, (sample, found) in enumerate(scenes):
        o = sample.objects
        for i in range(len(o)):
            extra = {"id": len(truths) + 1, "iscrowd": int(o.crowd[i]), "area": o.areas[i]}
            extra["num_keypoints"] = int((o.keypoints[i, :, 2] > 0).sum())
            truths.append(entry(image, o.boxes[i], o.classes[i], o.keypoints[i], o.mask(i)) | extra)
        parts = zip(found.boxes, found.classes, found.keypoints, found.masks, strict=True)
        results += [
            entry(image, *part) | {"score": s} for part, s in zip(parts, found.scores, strict=True)
        ]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": i, "width": SIDE, "height": SIDE} for i in range(len(scenes))],
        "categories": [{"id": category} for category in range(5)],
        "annotations": truths,
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(results), kind)
    if sigmas is not None:
        evaluation.params.kpt_oks_sigmas = sigmas
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[:2]


def records_of(metric, scenes):
    return [metric.record(metric.answer(found, s), metric.truth(s)) for s, found in scenes]


@pytest.mark.parametrize("kind", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_the_figures_equal_those_of_pycocotools(kind, seed):
    rng, metric = np.random.default_rng(seed), METRICS[kind](TASK)
    scenes = [scene(rng, crowded=at == 3) for at in range(16)]
    records = records_of(metric, scenes)
    ours = metric.summary(records)(np.ones(16)), *metric.other_figures(records).values()
    assert 2 < ours[0] < ours[1] < 98
    assert ours == pytest.approx(by_pycocotools(scenes, kind), abs=1e-6)


def test_a_bootstrap_draw_equals_repeating_the_photos():
    rng, metric = np.random.default_rng(0), BoxAP(TASK)
    scenes = [scene(rng, crowded=False) for _ in range(12)]
    for _, found in scenes:
        found.scores[:] = rng.random(len(found))  # copies of tied scores would interleave
    counts = rng.multinomial(12, np.full(12, 1 / 12))
    drawn = [scenes[at] for at in np.repeat(np.arange(12), counts)]
    ours = metric.summary(records_of(metric, scenes))(counts.astype(float))
    assert ours == pytest.approx(by_pycocotools(drawn, "bbox")[0], abs=1e-6)


def figure(metric, scenes):
    return metric.summary(records_of(metric, scenes))(np.ones(len(scenes)))


def test_a_data_sets_own_sigmas_are_used():
    rng, sigmas = np.random.default_rng(0), np.linspace(0.03, 0.2, 17)
    usual = [scene(rng, crowded=False) for _ in range(12)]
    own = [(replace(s, objects=replace(s.objects, keypoint_sigmas=sigmas)), f) for s, f in usual]
    ours = figure(KeypointAP(TASK), own)
    assert ours == pytest.approx(by_pycocotools(own, "keypoints", sigmas)[0], abs=1e-6)
    assert abs(ours - figure(KeypointAP(TASK), usual)) > 5


def one_object(box, corners=None):
    zero = np.zeros(1, int)
    return Sample("", (), photo=PHOTO, objects=Objects(box, zero, zero, zero + 1, corners=corners))


@pytest.mark.parametrize(("angle", "expected"), [(np.pi / 4, 100), (-np.pi / 4, 0)])
def test_rotated_boxes_with_one_upright_box_are_told_apart(angle, expected):
    box, corners = np.array([[0.0, 0, 22, 22]]), np.array([[[2.0, 0], [22, 20], [20, 22], [0, 2]]])
    rotated = np.array([[11, 11, 20 * 2**0.5, 2 * 2**0.5, angle]])
    found = Detections(box, np.ones(1), np.zeros(1, int), rotated=rotated)
    assert figure(BoxAP(TASK), [(one_object(box, corners), found)]) == pytest.approx(expected)


@pytest.mark.parametrize(("x", "expected"), [(20, 100), (31, 0)])
def test_a_centre_inside_the_true_box_is_a_hit(x, expected):
    found = Detections(np.array([[x - 3.0, 7, x + 3, 13]]), np.ones(1), np.zeros(1, int))
    scenes = [(one_object(np.array([[0.0, 0, 30, 30]])), found)]
    assert figure(CentreAP(TASK), scenes) == pytest.approx(expected)
