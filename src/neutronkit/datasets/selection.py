"""Choosing some samples to stand for all."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

RARE = 30
"""So many samples of a class show its recall to about a tenth."""


def spread(total: int, count: int) -> list[int]:
    """At most `count` indices below `total`, evenly spaced."""
    count = min(count, total)
    return [(2 * i + 1) * total // (2 * count) for i in range(count)]


def pick(classes: Sequence[object], count: int, *, least: int = 1, seed: int = 0) -> list[int]:
    """At most `count` rising indices: of each class its share, and `least` if there is room.

    Each comes at random from its own stretch of the class, so neither sorted nor periodic data
    can bias the choice.
    """
    if count >= len(classes) or count < 1:
        return list(range(min(count, len(classes))))
    members = defaultdict(list)
    for index, name in enumerate(classes):
        members[name].append(index)
    sizes = np.array([len(indices) for indices in members.values()])
    room = max(count // (2 * len(sizes)), int(len(sizes) <= count))
    quotas = np.minimum(sizes, min(least, room))
    wanted = np.cumsum(np.maximum(sizes * count / len(classes) - quotas, 0))
    ends = np.floor(wanted * (count - quotas.sum()) / max(wanted[-1], 1e-9) + 0.5)
    quotas += np.diff(ends, prepend=0).astype(int)
    rng, chosen = np.random.default_rng(seed), []
    for indices, quota in zip(members.values(), np.minimum(quotas, sizes), strict=True):
        edges = np.arange(quota + 1) * len(indices) // max(quota, 1)
        chosen += [indices[at] for at in rng.integers(edges[:-1], edges[1:])]
    return sorted(chosen)
