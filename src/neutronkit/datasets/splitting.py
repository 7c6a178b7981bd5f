"""Dividing a data set, so that a model is never judged on a sample that calibrated it."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

import numpy as np

from neutronkit.datasets.dataset import Dataset, spread
from neutronkit.errors import NeutronKitError
from neutronkit.wording import counted

_Item = TypeVar("_Item")
# A stream's frames are small and alike, so this many count as one sample.
_FRAME_BYTES = 1 << 18
_MOST_FRAMES = (50, 4)  # to calibrate, and to evaluate


@dataclass(frozen=True)
class Split:
    calibration: Dataset
    evaluation: Dataset
    notes: tuple[str, ...] = ()


def split_dataset(
    dataset: Dataset,
    most_calibration: int = 200,
    most_evaluation: int = 1000,
    *,
    held_out: float | None = None,
    by_recording: bool = False,
) -> Split:
    """Choose samples to calibrate on, and others to evaluate on. Copies of a sample count once.

    Args:
        held_out: The least share that evaluates, unless the data has its own train and val parts.
            By default a fifth, or half with boxes or masks, whose metrics need more samples.
        by_recording: Keep each recording whole and in order, for a model with state.
    """
    if len(dataset) < 2:
        raise NeutronKitError(
            "one sample cannot both calibrate and evaluate. Give at least 2, and better 250."
        )
    if held_out is None:
        held_out = 0.5 if dataset.label_kinds & {"boxes", "class_mask"} else 0.2
    if dataset.states:
        frames = _FRAME_BYTES // sum(array.nbytes for array in dataset[0].arrays)
        most_calibration *= min(max(frames, 1), _MOST_FRAMES[0])
        most_evaluation *= min(max(frames, 1), _MOST_FRAMES[1])
    splitter = _Splitter(dataset, most_calibration, most_evaluation, held_out)
    if by_recording or dataset.states:
        calibration, evaluation = splitter.by_recording()
    else:
        calibration, evaluation = splitter.by_part() or splitter.pooled()
    notes = []
    if splitter.copies:
        notes.append(
            f"left out {counted(len(splitter.copies), 'duplicate sample')}, so that calibration "
            "and evaluation share none."
        )
    return Split(dataset.subset(calibration), dataset.subset(evaluation), tuple(notes))


class _Splitter:
    """Each method returns the indices for calibration, and those for evaluation."""

    def __init__(
        self, dataset: Dataset, most_calibration: int, most_evaluation: int, held_out: float
    ) -> None:
        self._dataset, self._held_out = dataset, held_out
        self._most_calibration, self._most_evaluation = most_calibration, most_evaluation
        self._digests: dict[int, bytes] = {}
        self.copies: set[int] = set()

    def by_part(self) -> tuple[list[int], list[int]] | None:
        """The data's own train and val parts, unless train is mostly a copy of val."""
        parts = [origin.part for origin in self._dataset.origins]
        train = _at_most([i for i, p in enumerate(parts) if p == "train"], self._most_calibration)
        val = _at_most([i for i, p in enumerate(parts) if p != "train"], self._most_evaluation)
        if not train or not val:
            return None
        distinct = set(self._distinct([*val, *train]))
        calibration = [index for index in train if index in distinct]
        if 2 * len(calibration) < len(train):
            return None
        return calibration, [index for index in val if index in distinct]

    def pooled(self) -> tuple[list[int], list[int]]:
        # Only the samples that would be used are read, unless there are copies among them.
        everything = range(len(self._dataset))
        calibration, evaluation = self._divide(everything)
        used = sorted([*calibration, *evaluation])
        distinct = self._distinct(used)
        if len(distinct) == len(used):
            return calibration, evaluation
        if len(distinct) < 2:
            raise NeutronKitError(
                f"all {len(used):,} samples are the same. Check the data and its preprocessing: "
                "calibration and evaluation need different samples."
            )
        return self._divide(distinct)

    def by_recording(self) -> tuple[list[int], list[int]]:
        ends = list(accumulate(len(recording) for recording in self._dataset.recordings()))
        recordings: dict[bytes, range] = {}
        for frames in map(range, [0, *ends], ends):
            key = b"".join(map(self._digest, _at_most(frames, 16)))
            if recordings.setdefault(key, frames) is not frames:
                self.copies.update(frames)
        whole = list(recordings.values())
        if len(whole) == 1:
            cut = self._calibration_share(len(whole[0]))
            first, second = [whole[0][:cut]], [whole[0][cut:]]
        else:
            first = _at_most(whole, self._calibration_share(len(whole)))
            second = [frames for frames in whole if frames not in first]
        return _frames(first, self._most_calibration), _frames(second, self._most_evaluation)

    def _divide(self, indices: Sequence[int]) -> tuple[list[int], list[int]]:
        count = min(self._most_calibration, self._calibration_share(len(indices)))
        calibration = _at_most(indices, count)
        return calibration, _at_most(sorted({*indices} - {*calibration}), self._most_evaluation)

    def _calibration_share(self, total: int) -> int:
        return max(1, total - max(1, math.ceil(total * self._held_out - 1e-9)))

    def _distinct(self, indices: list[int]) -> list[int]:
        """The first of each group of equal samples."""
        for index in sorted(indices):  # a compressed file is best read forwards
            self._digest(index)
        first: dict[bytes, int] = {}
        self.copies = {i for i in indices if first.setdefault(self._digest(i), i) != i}
        return list(first.values())

    def _digest(self, index: int) -> bytes:
        if index not in self._digests:
            digest = hashlib.sha256()
            for array in self._dataset[index].arrays:
                digest.update(np.ascontiguousarray(array).data)
            self._digests[index] = digest.digest()
        return self._digests[index]


def _at_most(items: Sequence[_Item], count: int) -> list[_Item]:
    return [items[index] for index in spread(len(items), count)]


def _frames(recordings: Iterable[range], most: int) -> list[int]:
    """The frames of as many whole recordings as fit in `most`, or the start of one."""
    candidates = list(recordings)
    mean_length = sum(map(len, candidates)) / len(candidates)
    chosen = _at_most(candidates, max(1, int(most / max(1, mean_length))))
    return [index for frames in chosen for index in frames][:most]
