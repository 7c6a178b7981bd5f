"""Which of a detector's output values matter, so that the quantizer can spend its steps on them."""

import numpy as np

from neutronkit.graph import Array
from neutronkit.tasks.portable.detector import Detector, Level
from neutronkit.tasks.portable.fields import Tensors, activate, logit

_MIN_SCORE = 0.0005  # half the threshold at which mAP is measured
_MAX_LOGIT = 8.0
_SATURATED_LOGIT = 6.0
_CANDIDATE_SCORE = 0.02
_EDGE_WEIGHT = 4.0  # moving an edge by 1% of the box costs about as much mAP as 0.02 of score
_FINITE_STEP = 0.01


def useful_ranges(detector: Detector) -> dict[int, tuple[float, float]]:
    """Bounds beyond which logits change no result, for outputs that hold logits of one kind."""
    scoring, bounds = detector.scoring, {}
    activations = {"objectness": scoring.objectness_activation, "scores": scoring.activation}
    for (name, activation), power in zip(activations.items(), scoring.powers, strict=True):
        if activation == "sigmoid":
            bounds[name] = (round(logit(_MIN_SCORE ** (1 / power)), 1), _MAX_LOGIT)
    if detector.coding.kind in ("sigmoid", "sigmoid-square"):
        bounds["box"] = (-_SATURATED_LOGIT, _SATURATED_LOGIT)
    if detector.angle and detector.angle.activation == "sigmoid":
        bounds["angle"] = (-_SATURATED_LOGIT, _SATURATED_LOGIT)
    contents: dict[int, set[str]] = {}
    for level in detector.levels:
        for name, field in level.fields.items():
            if field.width:
                contents.setdefault(field.output, set()).add(name)
    alone = {output: min(names) for output, names in contents.items() if len(names) == 1}
    return {output: bounds[name] for output, name in alone.items() if name in bounds}


def importance(detector: Detector, tensors: Tensors) -> list[Array]:
    """For each output value, the squared gradient of the scores and edges of likely objects."""
    weights = [np.zeros(array.shape, np.float32) for array in tensors.arrays]
    found = detector.candidates(tensors, _CANDIDATE_SCORE, every_class=False)
    start = 0
    for level in detector.levels:
        is_here = (found.rows >= start) & (found.rows < start + level.count)
        rows, scores = found.rows[is_here] - start, found.scores[is_here, None]
        for name, weight in _weights(detector, level, tensors, rows, scores).items():
            level.fields[name].view(weights, level.count)[rows] = weight
        start += level.count
    if detector.prototypes is not None:
        images = weights[detector.prototypes.field.output]
        images[...] = found.scores.sum() / images.size
    return weights


def _weights(
    detector: Detector, level: Level, tensors: Tensors, rows: Array, scores: Array
) -> dict[str, Array]:
    raw = {name: tensors.read(field, level.count, rows) for name, field in level.fields.items()}
    scoring, anchors = detector.scoring, level.anchor_table[rows]
    classes, slopes = _with_slopes(raw["scores"], scoring.activation)
    weights = {"scores": slopes**2}
    if "objectness" in raw:
        objectness, own_slopes = _with_slopes(raw["objectness"], scoring.objectness_activation)
        weights["scores"] = (slopes * objectness) ** 2
        weights["objectness"] = (own_slopes * classes.max(axis=1, keepdims=True)) ** 2
    if not level.box.width:
        return weights
    boxes = detector.coding.corners(raw["box"], anchors)
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 4)
    steps = _FINITE_STEP * np.eye(level.box.width, dtype=np.float32)
    moves = [detector.coding.corners(raw["box"] + step, anchors) - boxes for step in steps]
    shares = np.stack(moves, axis=1) / (_FINITE_STEP * np.tile(sides, 2)[:, None])
    weights["box"] = _EDGE_WEIGHT * scores**2 * (shares**2).sum(axis=2)
    if (points := detector.points) is not None:
        share = (anchors[:, 2:4] * points.scale / sides).mean(axis=1, keepdims=True)
        weights["points"] = _EDGE_WEIGHT * 4 * (scores * share) ** 2 / raw["points"].shape[1]
    if (angle := detector.angle) is not None:
        turns = angle.radians(raw["angle"] + _FINITE_STEP) - angle.radians(raw["angle"])
        # A turn moves the ends of the long sides, as a share of the short ones.
        shares = turns / _FINITE_STEP * sides.max(axis=1) / (2 * sides.min(axis=1))
        weights["angle"] = _EDGE_WEIGHT * (scores * shares[:, None]) ** 2
    if "coefficients" in raw:
        weights["coefficients"] = scores**2 / raw["coefficients"].shape[1]
    return weights


def _with_slopes(values: Array, activation: str) -> tuple[Array, Array]:
    probabilities = activate(values, activation)
    if activation == "none":
        return probabilities, (probabilities > _CANDIDATE_SCORE).astype(np.float32)
    return probabilities, probabilities * (1 - probabilities)
