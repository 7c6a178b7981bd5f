"""Cutting each detection out of its photo, in the way that a second model was trained on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.frontends.image import ImageFormat
from neutronkit.frontends.resampling import library

from .boxes import from_polygons, polygons
from .description import Description
from .results import Array, Detections, Result, Size

# Where face recognition has the eyes, the nose and the mouth's corners, as x + iy in a unit square.
_ARCFACE = (
    np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299])
    + np.array([51.6963, 51.5014, 71.7366, 92.3655, 92.2041]) * 1j
) / 112
_FACE_TEMPLATES = {5: _ARCFACE, 6: np.append(_ARCFACE[:3], _ARCFACE[3:].mean())}
"""By the number of key points. BlazeFace's six have the mouth's centre, and then the ears."""
_PALM_POINTS = 7
# The sides of the crops that landmark models are trained on, as multiples of the box's.
_FACE_MARGIN, _HAND_MARGIN, _BODY_MARGIN = 1.5, 2.6, 1.25
_VERTICAL_LINE = 1.5  # the height over the width


@dataclass(frozen=True, eq=False)
class Crop:
    corners: Array
    """In the photo, clockwise from the crop's top left."""
    size: Size

    def of(self, photo: Array) -> Array:
        """Its pixels. Those outside the photo are black."""
        left, top = self.corners[0].astype(int)
        part = photo[max(top, 0) : top + self.size[1], max(left, 0) : left + self.size[0]]
        is_aligned = (self.corners == _rectangle(self.size) + np.array([left, top])).all()
        if is_aligned and part.shape[1::-1] == self.size:
            return part
        if cv2 := library("cv2"):
            half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # its pixels are points
            matrix = np.linalg.inv(half) @ self._matrix() @ half
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return np.asarray(cv2.warpPerspective(photo, matrix, self.size, flags=flags))
        pillow, values = library("PIL.Image"), self._matrix().ravel()[:8].tolist()
        method, bilinear = pillow.Transform.PERSPECTIVE, pillow.Resampling.BILINEAR
        return np.asarray(pillow.fromarray(photo).transform(self.size, method, values, bilinear))

    def in_photo(self, result: Result) -> Result:
        """A result in the crop's pixels, with its boxes and key points moved to the photo's."""
        if not isinstance(result, Detections):
            return result
        corners = self._to_photo(_corners(result))
        boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        rotated = None if result.rotated is None else from_polygons(corners)
        if (points := result.keypoints) is not None:
            points = np.concatenate([self._to_photo(points[..., :2]), points[..., 2:]], axis=-1)
        return replace(result, boxes=boxes, rotated=rotated, keypoints=points)

    def _to_photo(self, points: Array) -> Array:
        matrix = self._matrix()
        moved = points @ matrix[:, :2].T + matrix[:, 2]
        return np.asarray(moved[..., :2] / moved[..., 2:], np.float32)

    def _matrix(self) -> Array:
        """The homography from the crop to the photo."""
        rows = []
        for (x, y), (u, v) in zip(_rectangle(self.size), self.corners, strict=True):
            rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
        values = np.linalg.lstsq(np.array(rows), self.corners.ravel(), rcond=None)[0]
        return np.append(values, 1).reshape(3, 3)


def crops_of(found: Detections, second: Description, photo: Size) -> list[Crop]:
    """One for each detection. It keeps the photo's detail, and the front end then resizes it."""
    image = second.front_end
    assert isinstance(image, ImageFormat)
    crops = []
    for at, box in enumerate(np.nan_to_num(_corners(found))):
        points = np.empty((0, 2)) if found.keypoints is None else found.keypoints[at, :, :2]
        corners = _aligned(box, np.nan_to_num(points), second.task, image.size)
        if corners is None and found.rotated is None:
            low = np.clip(np.rint(box[0]), 0, np.subtract(photo, 1))
            corners = low + _rectangle(np.clip(np.rint(box[2]), low + 1, photo) - low)
        corners = box if corners is None else corners
        corners = _as_read(corners) if second.task == "ocr" else corners
        width, height = np.clip(np.rint(from_polygons(corners[None])[0, 2:4]), 1, 2 * max(photo))
        crops.append(Crop(corners.astype(np.float64), (int(width), int(height))))
    return crops


def _aligned(box: Array, points: Array, task: str, size: Size) -> Array | None:
    """The corners that the key points, or a landmark model's margin, call for."""
    places = points @ np.array([1, 1j])
    centre, sides = complex(*box.mean(axis=0)), from_polygons(box[None])[0, 2:]
    if len(places) in _FACE_TEMPLATES and task in ("embed", "classify"):
        # The turn, scale and shift that fit the template to the points best.
        template = _FACE_TEMPLATES[len(places)]
        places, spread = places[: len(template)], template - template.mean()
        side = np.vdot(spread, places) / np.vdot(spread, spread)
        return _around(places.mean() + side * (0.5 + 0.5j - template.mean()), side, size)
    if len(places) in _FACE_TEMPLATES:
        across = _direction(places[1] - places[0])
        return _around(centre, _FACE_MARGIN * sides[:2].max() * across, size)
    if len(places) == _PALM_POINTS:
        up = _direction(places[2] - places[0])  # from the wrist to the middle finger
        return _around(centre + up * sides[1] / 2, _HAND_MARGIN * sides[:2].max() * up * 1j, size)
    if len(places) == 4 and (outline := _outline(places, sides[0] * sides[1])) is not None:
        return outline
    if task == "pose":
        height = _BODY_MARGIN * max(sides[1], sides[0] * size[1] / size[0])
        return _around(centre, height * np.exp(1j * sides[2]), size)
    return None


def _around(centre: complex, across: complex, size: Size) -> Array:
    """A rectangle with the proportions of `size`. `across` is its x axis, as long as it is high."""
    height, angle = abs(across), np.angle(across)
    rotated = [centre.real, centre.imag, height * size[0] / size[1], height, angle]
    return np.asarray(polygons(np.array([rotated]))[0])


def _outline(places: Array, box_area: float) -> Array | None:
    """Four points in order from the top left, if they are corners, such as a number plate's."""
    places = places[np.argsort(np.angle(places - places.mean()))]
    area = np.vdot(places, np.roll(places, -1)).imag / 2
    return np.column_stack([places.real, places.imag]) if area > box_area / 4 else None


def _as_read(corners: Array) -> Array:
    """A line of text runs to the right, or downwards if it is much higher than wide."""
    edges = np.roll(corners, -1, axis=0) - corners
    lengths = np.hypot(*edges.T)
    first = int(np.argmax(edges[:, 0] / np.maximum(lengths, 1e-9)))
    is_vertical = lengths[(first + 1) % 4] >= _VERTICAL_LINE * lengths[first]
    return np.roll(corners, -first - is_vertical, axis=0)


def _direction(step: complex) -> complex:
    angle = math.atan2(step.imag, step.real)
    return complex(math.cos(angle), math.sin(angle))


def _corners(found: Detections) -> Array:
    if found.rotated is not None:
        return polygons(found.rotated)
    return np.asarray(found.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])


def _rectangle(size: Size | Array) -> Array:
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float64) * size
