"""Reading mask images as class indices."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from neutronkit.datasets.annotations import IGNORED, ClassMask
from neutronkit.datasets.class_matching import Unmatched
from neutronkit.datasets.media.images import open_mask
from neutronkit.datasets.objects import Size, resized_mask
from neutronkit.datasets.selection import spread
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array

_MASKS_SEEN = 32
_VOID = 255


class MaskReader:
    """Decides once, for all masks, whether white is the foreground or has no label."""

    def __init__(
        self, paths: Sequence[Path], class_count: int | None, mapping: Mapping[int, int]
    ) -> None:
        """`mapping` has the classes of those stored values that are not their own."""
        self._table = np.arange(1 << 16, dtype=np.int32)
        for value in filter(range(1 << 16).__contains__, mapping):
            self._table[value] = mapping[value]
        # A model with one output channel tells the foreground from the background.
        self._class_count = class_count and max(class_count, 2)
        seen = (self._values(paths[index]) for index in spread(len(paths), _MASKS_SEEN))
        counts: dict[int, int] = {}
        for mask in seen:
            for value, count in zip(*np.unique(mask, return_counts=True), strict=True):
                counts[int(value)] = counts.get(int(value), 0) + int(count)
        self._is_binary = len(mapping) < 3 and _is_black_and_white(counts)
        if self._is_binary and (self._class_count or 2) > 2:
            raise Unmatched(
                f"the masks are black and white, and the model has {class_count} classes. "
                "Give each pixel its class's index."
            )
        if not self._is_binary:
            self._check_classes(np.array(list(counts)), "the masks have")

    def mask(self, path: Path, size: Size) -> ClassMask:
        return ClassMask(path, partial(self._read, path, size))

    def _read(self, path: Path, size: Size) -> Array:
        try:
            mask = resized_mask(self._values(path), size)
            if self._is_binary:
                return (mask >= 128).astype(np.int32)
            self._check_classes(mask, "it has")
        except Unmatched as error:
            raise NeutronKitError(f"{path}: {error}") from None
        return np.where(self._is_void(mask), IGNORED, mask).astype(np.int32)

    def _values(self, path: Path) -> Array:
        stored = _stored(path)
        return np.where(stored < 0, IGNORED, self._table.take(stored, mode="clip"))

    def _is_void(self, values: Array) -> Array:
        void = 65535 if (self._class_count or 0) > _VOID else _VOID
        return np.asarray((values == void) | (values == 65535) | (values < 0))

    def _check_classes(self, values: Array, subject: str) -> None:
        highest = values[~self._is_void(values)].max(initial=0)
        if self._class_count and highest >= self._class_count:
            raise Unmatched(
                f"{subject} the value {highest}, and the model's classes are 0 to "
                f"{self._class_count - 1}. Give each pixel its class's index, or {_VOID} for none."
            )


def _is_black_and_white(counts: dict[int, int]) -> bool:
    """Also with the many greys that JPEG or smoothing leaves along the edges."""
    if _VOID not in counts or max(counts) > _VOID:
        return False
    extremes = sum(count for value, count in counts.items() if not 8 < value < _VOID - 8)
    is_blurred = len(counts) > 32 and sum(value > 200 for value in counts) > 8
    return counts.keys() <= {0, _VOID} or (is_blurred and extremes > 0.5 * sum(counts.values()))


def _stored(path: Path) -> Array:
    """A mask's values: palette indices, greys, or the classes of Pascal VOC's colours."""
    pixels = open_mask(path).read().astype(np.int32)
    if pixels.shape[2] == 1 or np.ptp(pixels, axis=2).max() == 0:
        return pixels[..., 0]
    # VOC deals a class's bits out to red, green and blue in turn, from their top bits down.
    classes = np.zeros(pixels.shape[:2], np.int32)
    for bit in range(8):
        classes |= (pixels[..., bit % 3] >> (7 - bit // 3) & 1) << bit
    if (pixels & [0x1F, 0x1F, 0x3F]).any():
        raise Unmatched(
            f"{path.name} is in colours that name no classes. Save masks as grey or palette "
            "images whose values are class indices."
        )
    return classes
