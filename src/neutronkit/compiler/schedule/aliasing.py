"""Turning copies into addressing.

A copy that fills a whole tensor (a reshape, a slice) vanishes if that tensor's readers can read
the source instead. A copy of a whole tensor (into a concatenation, into an output) vanishes if the
tensor can live at the destination from the start.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from neutronkit.compiler.layers import Copy, Kernel, Layer, Network, View, dense_strides
from neutronkit.graph import Tensor


@dataclass(eq=False)
class Use:
    """An operand of a layer. Its view changes as its tensor is aliased to others."""

    layer: Layer
    view: View
    writes: bool


def remove_copies(layers: Sequence[Layer], network: Network) -> dict[Layer, list[Use]]:
    """The layers that remain, each with its inputs and then its outputs."""
    aliases = _Aliases(layers, network)
    copies = [layer for layer in layers if isinstance(layer, Copy)]
    # Reshapes go first, since they never stand in the way of another alias.
    for copy in copies:
        if all(_covers_tensor(use.view) and _is_flat(use.view) for use in aliases.operands[copy]):
            aliases.read_through(copy)
    for remove in (aliases.write_through, aliases.read_through):
        for copy in copies:
            if copy in aliases.operands:
                remove(copy)
    # What is left may be the halves of a split on their way into one concatenation.
    for copy in aliases.join_neighbours():
        aliases.write_through(copy)
    return aliases.operands


class _Aliases:
    def __init__(self, layers: Sequence[Layer], network: Network) -> None:
        self.operands = {layer: _uses(layer) for layer in layers}
        self.states = set(network.states)
        self.pinned = {*network.inputs, *network.outputs, *network.states}
        self.uses: dict[Tensor, dict[Use, None]] = defaultdict(dict)
        for operands in self.operands.values():
            for use in operands:
                self.uses[use.view.tensor][use] = None

    def read_through(self, copy: Copy) -> None:
        source, destination = self.operands[copy]
        self._merge(copy, destination, source)

    def write_through(self, copy: Copy) -> None:
        source, destination = self.operands[copy]
        self._merge(copy, source, destination)

    def join_neighbours(self) -> list[Copy]:
        """Merge consecutive copies of adjacent regions, and return the merged copies."""
        merged: dict[Copy, None] = {}
        previous: Layer | None = None
        for layer, uses in list(self.operands.items()):
            if isinstance(layer, Copy) and isinstance(previous, Copy):
                kept = self.operands[previous]
                if views := _joined([use.view for use in kept], [use.view for use in uses]):
                    for use, removed, view in zip(kept, uses, views, strict=True):
                        use.view = view
                        del self.uses[view.tensor][removed]
                    del self.operands[layer]
                    merged[previous] = None
                    continue
            previous = layer
        return list(merged)

    def _merge(self, copy: Copy, removed: Use, kept: Use) -> None:
        """Drop `copy` by storing `removed` inside `kept`, if its users can address it there."""
        tensor, owner = removed.view.tensor, kept.view.tensor
        if tensor in self.pinned or tensor.is_constant or owner in self.states or tensor is owner:
            return
        if not _covers_tensor(removed.view):
            return
        storage = _in_storage_order(kept.view, removed.view)
        others = [use for use in self.uses[tensor] if use is not removed]
        moved = [_relocated(use, storage) for use in others]
        views = [view for view in moved if view is not None]
        if len(views) < len(others):
            return
        for use, view in zip(others, views, strict=True):
            use.view = view
            self.uses[owner][use] = None
        del self.uses[tensor], self.uses[owner][kept], self.operands[copy]


def _uses(layer: Layer) -> list[Use]:
    if isinstance(layer, Copy):
        return [Use(layer, layer.source, False), Use(layer, layer.destination, True)]
    return [
        *(Use(layer, operand.view, False) for operand in layer.inputs),
        *(Use(layer, operand.view, True) for operand in layer.outputs),
    ]


def _joined(firsts: list[View], seconds: list[View]) -> list[View] | None:
    """The source and destination of one copy that does both, or None if they are not adjacent."""
    if firsts[0].tensor is firsts[1].tensor or len(firsts[0].shape) != len(seconds[0].shape):
        return None
    for axis, (size, more) in enumerate(zip(firsts[0].shape, seconds[0].shape, strict=True)):
        if [view.cut(axis, size, more) for view in firsts] == seconds:
            return [view.cut(axis, 0, size + more) for view in firsts]
    return None


def merge_axes(*views: View) -> list[View]:
    """Merge the axes that are contiguous in all of these views, which have one shape."""
    sizes: list[int] = []
    steps: list[list[int]] = []
    for size, *strides in zip(views[0].shape, *(view.strides for view in views), strict=True):
        if size == 1:
            continue
        if sizes and steps[-1] == [stride * size for stride in strides]:
            sizes[-1] *= size
            steps[-1] = strides
        else:
            sizes.append(size)
            steps.append(strides)
    return [
        View(view.tensor, tuple(sizes), tuple(strides[index] for strides in steps), view.offset)
        for index, view in enumerate(views)
    ]


def _in_storage_order(view: View, like: View) -> View:
    """Permute `view` so that it visits elements in the order in which `like` is stored."""
    order = sorted(range(len(like.shape)), key=lambda axis: -like.strides[axis])
    return merge_axes(view.permute(order))[0]


def _is_flat(view: View) -> bool:
    return merge_axes(view)[0].strides in ((), (1,))


def _covers_tensor(view: View) -> bool:
    """Whether the view holds each element of its tensor once."""
    return math.prod(view.shape) == view.tensor.size and _is_flat(_in_storage_order(view, view))


def _relocated(use: Use, storage: View) -> View | None:
    """The use's view once its tensor is stored in `storage`, or None if the layer cannot use it."""
    view = _compose(use.view, storage)
    if view is None or not isinstance(use.layer, Kernel):
        return view
    same_channels = view.strides[-1] == use.view.strides[-1] or view.shape[-1] == 1
    same_directions = all(
        (new > 0, new < 0) == (old > 0, old < 0)
        for new, old in zip(view.strides, use.view.strides, strict=True)
    )
    return view if same_channels and same_directions else None


def _compose(view: View, storage: View) -> View | None:
    """Restate `view` inside `storage`. None if one of its axes spans several of `storage`."""
    if not storage.shape:
        return View(storage.tensor, view.shape, view.strides, storage.offset)
    units = dense_strides(storage.shape)
    start = [view.offset // unit % size for unit, size in zip(units, storage.shape, strict=True)]
    lowest, highest = list(start), list(start)
    strides = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        axis = next((axis for axis, unit in enumerate(units) if unit <= abs(stride)), -1)
        step, rest = divmod(stride, units[axis])
        if size == 1:
            # Any stride will do, but the true one lets a single row join a rolling buffer.
            strides.append(step * storage.strides[axis] if not rest and abs(stride) > 1 else stride)
            continue
        if rest:
            return None
        (highest if step > 0 else lowest)[axis] += step * (size - 1)
        strides.append(step * storage.strides[axis])
    if min(lowest) < 0 or any(
        last >= size for last, size in zip(highest, storage.shape, strict=True)
    ):
        return None
    offset = sum(index * stride for index, stride in zip(start, storage.strides, strict=True))
    return View(storage.tensor, view.shape, tuple(strides), storage.offset + offset)
