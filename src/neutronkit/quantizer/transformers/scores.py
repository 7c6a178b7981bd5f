"""One head's scores, from the product of queries and keys to their distance below the largest."""

from collections.abc import Mapping

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.graph.elements import without_repeats
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.patterns.mask_paths import MILDEST_MASK
from neutronkit.quantizer.patterns.masks import is_masked
from neutronkit.quantizer.transformers.attention import Addend, Attention
from neutronkit.quantizer.transformers.draft import Draft
from neutronkit.quantizer.transformers.measure import Measurements

_HIDDEN = -1e4  # what a mask adds in float
# In INT8 it adds this, which takes any score to the bottom of its range. ADD accepts the scale.
_MASK_RANGE = Range(-250.0, 0.0)
_HEADROOM = 0.05


class Scorer:
    """Makes each bias and mask once, for all the heads and layers that share it."""

    def __init__(self, draft: Draft, measured: Measurements) -> None:
        self._draft, self._measured = draft, measured
        self._whole: dict[tuple[Tensor, float, bool | None], Tensor] = {}
        self._parts: dict[tuple[object, ...], Tensor] = {}

    def distances(
        self, attention: Attention, operands: dict[int, tuple[Tensor, Tensor]], depth: float
    ) -> Tensor:
        """Each score minus the largest in its row, for these heads' queries and keys.

        More than `depth` below is as good as masked.
        """
        d, span = self._draft, Range(-depth, 0.0)
        distances, masks = [], []
        for head, (queries, keys) in operands.items():
            found = [x for each in attention.addends for x in self._of_head(attention, each, head)]
            masks.append([tensor for tensor, is_mask in found if is_mask])
            biases = [tensor for tensor, is_mask in found if not is_mask]
            scores, largest = self._scores(queries, keys, biases, masks[-1], depth)
            distances.append(d.pinned(d.apply("SUB", scores, largest), span))
        # The masks come once more, so that what they hide is at the very bottom of the range.
        if all(each == masks[0] for each in masks):
            distances, masks = [d.concatenation(distances, 1)], masks[:1]
        for at, own in enumerate(masks):
            for mask in own:
                distances[at] = d.pinned(d.apply("ADD", distances[at], mask), span)
        return d.concatenation(distances, 1)

    def _scores(
        self, queries: Tensor, keys: Tensor, biases: list[Tensor], masks: list[Tensor], depth: float
    ) -> tuple[Tensor, Tensor]:
        """One head's scores, and the largest in each row that is not masked."""
        d = self._draft
        scores = d.op("BATCH_MATMUL", [queries, keys], adj_y=True)
        for bias in biases:
            scores = d.apply("ADD", d.unclipped(scores), bias)
        steps = [scores]
        for mask in masks:
            steps.append(d.apply("ADD", steps[-1], mask))
        largest = d.reduce("REDUCE_MAX", steps[-1])

        def span(seen: Mapping[Tensor, Range]) -> Range:
            low, high = seen[largest].within(seen[scores])  # a row may be all masked
            room = _HEADROOM * (high - low)
            return Range(max(low - depth, seen[scores].low) - room, high + room)

        for tensor in (*steps, largest):
            d.pinned(tensor, span)
        return scores, largest

    def _of_head(
        self, attention: Attention, addend: Addend, head: int
    ) -> list[tuple[Tensor, bool]]:
        """What an addend adds to one head's scores, each with whether it is a mask."""
        tensor = addend.tensor
        if not tensor.is_constant:
            places = _of_head(np.arange(tensor.size).reshape(tensor.shape), attention, addend, head)
            return [(self._cut(self._computed(addend), places), self._masks(addend))]
        value = _of_head(tensor.value, attention, addend, head)
        if addend.hides_where is not None:
            value = np.where(value == addend.hides_where, _HIDDEN, 0.0)
        value = value.astype(np.float64) * addend.factor
        hidden = value <= -MILDEST_MASK
        parts = ((np.where(hidden, 0.0, value), False), (hidden * _MASK_RANGE.low, True))
        return [
            (self._constant(without_repeats(part)), masks) for part, masks in parts if part.any()
        ]

    def _constant(self, value: Array) -> Tensor:
        key = (value.shape, value.tobytes())
        if key not in self._parts:
            self._parts[key] = self._draft.floats(value)
        return self._parts[key]

    def _masks(self, addend: Addend) -> bool:
        if addend.hides_where is not None:
            return True
        lows, highs = self._measured.extremes[addend.tensor]
        ends = np.concatenate([lows, highs], dtype=np.float64) * addend.factor
        # Samples without padding show a mask as all zeros.
        return bool(is_masked(ends).any() or not ends.any())

    def _computed(self, addend: Addend) -> Tensor:
        d = self._draft
        x = d.links.before_reshapes(addend.tensor)
        key = (x, addend.factor, addend.hides_where)
        if key in self._whole:
            return self._whole[key]
        if addend.hides_where is not None:
            branches = [d.floats(_HIDDEN), d.floats(0.0)][:: 1 if addend.hides_where else -1]
            x = d.pinned(d.op("SELECT_V2", [x, *branches]), _MASK_RANGE)
        elif self._masks(addend):
            x = d.pinned(self._bounded(x, is_subtracted=addend.factor < 0), _MASK_RANGE)
        elif addend.factor != 1:
            x = d.apply("MUL", x, addend.factor)
        self._whole[key] = x
        return x

    def _bounded(self, mask: Tensor, is_subtracted: bool) -> Tensor:
        """A mask that is -inf, or a switch times the lowest float, with values that INT8 holds."""
        d, span = self._draft, Range(0.0, -_MASK_RANGE.low) if is_subtracted else _MASK_RANGE
        if op := d.links.made_by(mask, "MUL"):
            inputs = [
                d.floats(np.clip(t.value, _HIDDEN, -_HIDDEN)) if t.is_constant else t
                for t in op.inputs
            ]
            mask = d.pinned(d.like(op, inputs), span)
        if is_subtracted:
            return d.apply("MUL", d.pinned(d.apply("MINIMUM", mask, -_HIDDEN), span), -1.0)
        return d.apply("MAXIMUM", mask, _HIDDEN)

    def _cut(self, x: Tensor, places: Array) -> Tensor:
        d, key = self._draft, (x, places.shape, places.tobytes())
        if key not in self._parts:
            first, part = int(places.min()), x
            if not np.array_equal(places.ravel(), np.arange(first, first + places.size)):
                part = d.op("GATHER", [d.reshape(x, (x.size,)), d.ints(places)])
            elif places.size < x.size:
                part = d.slice(d.reshape(x, (x.size,)), 0, first, first + places.size)
            self._parts[key] = d.reshape(part, places.shape)
        return self._parts[key]


def _of_head(value: Array, attention: Attention, addend: Addend, head: int) -> Array:
    """As [window, 1, query, key], without the axes along which it only repeats."""
    size = attention.queries.rows.shape[1], attention.keys.rows.shape[1]
    whole = np.broadcast_to(value, addend.shape).reshape(-1, 1, *size)
    return without_repeats(whole[attention.heads[head]])
