"""From a stream of scores to the moments at which a word was said, as the firmware decides it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from ..base import Array
from .features import AudioFeatures

_BACKGROUND = re.compile(r"silence|unknown|noise|background|other|none|negative|non?|not")


def averaged_runs(how: AudioFeatures) -> int:
    return max(1, round(how.smooth / how.seconds))


def deaf_runs(how: AudioFeatures) -> int:
    return math.ceil(how.refractory / how.seconds - 1e-9)


def is_keyword(name: str) -> bool:
    """Not so `_silence_`, `unknown word` or `not_alexa`."""
    words = re.findall(r"[^\W_]+", name.lower())
    return words == ["no"] or not (words and _BACKGROUND.fullmatch(words[0]))


def can_fire(count: int, names: Sequence[str]) -> list[bool]:
    """For each class. Of two without names, the first is taken for the absence of the second."""
    if count == 2 and not names:
        return [False, True]
    return [at >= len(names) or is_keyword(names[at]) for at in range(count)]


def detect(how: AudioFeatures, scores: Array, names: Sequence[str] = ()) -> list[tuple[int, int]]:
    """Each run at which a keyword fires, and its class. `scores` has probabilities for each run.

    The best class fires when its mean over the last runs is above the threshold, with runs before
    the first counted as 0. Nothing then fires until the refractory time is over, nor that class
    until it has lost its lead: a word stays in the model's window for longer than it lasts.
    """
    count = averaged_runs(how)
    padded = np.pad(np.reshape(scores, (len(scores), -1)), ((count - 1, 0), (0, 0)))
    means = np.lib.stride_tricks.sliding_window_view(padded, count, axis=0).mean(axis=-1)
    is_word = can_fire(means.shape[1], names)
    leaders = np.where(means.max(axis=1) > how.threshold, means.argmax(axis=1), -1)
    found: list[tuple[int, int]] = []
    has_fired = False
    for run, (before, leader) in enumerate(itertools.pairwise([-1, *leaders.tolist()])):
        has_fired &= leader == before
        is_deaf = bool(found) and run - found[-1][0] <= deaf_runs(how)
        if leader >= 0 and is_word[leader] and not (has_fired or is_deaf):
            found.append((run, leader))
            has_fired = True
    return found
