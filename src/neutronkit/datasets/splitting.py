"""Dividing a data set, so that a model is never judged on a sample that calibrated it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import accumulate, chain, islice

from neutronkit.datasets.dataset import Dataset, Origin, hash_arrays
from neutronkit.datasets.selection import RARE, pick, spread
from neutronkit.errors import NeutronKitError
from neutronkit.progress import track
from neutronkit.wording import counted

# A stream's frames are small and alike, so this many count as one sample.
_FRAME_BYTES = 1 << 18
_MOST_FRAMES = (50, 4)  # to calibrate, and to evaluate
_FRAMES_COMPARED = 16  # of a recording, to tell whether it is a copy

_Runs = list[range]
"""Each is one sample, or the frames of a stream's recording."""


@dataclass(frozen=True)
class Split:
    calibration: Dataset
    evaluation: Dataset
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Division:
    """The positions of a split's samples. It holds none of their values, so it may be cached."""

    calibration: list[int]
    evaluation: list[int]
    notes: tuple[str, ...]

    def of(self, dataset: Dataset) -> Split:
        return Split(dataset.subset(self.calibration), dataset.subset(self.evaluation), self.notes)


def split_dataset(
    dataset: Dataset, most_calibration: int = 200, most_evaluation: int = 1000, *, seed: int = 0
) -> Split:
    return divide(dataset, most_calibration, most_evaluation, seed).of(dataset)


def divide(
    dataset: Dataset, most_calibration: int, most_evaluation: int, seed: int = 0
) -> Division:
    """Divide each class at random, unless the data has its own train and val parts.

    Copies of a sample count once, and the frames of a recording stay on one side.
    """
    if len(dataset) < 2:
        raise NeutronKitError(
            "one sample cannot both calibrate and evaluate. Give at least 2, and better 500."
        )
    ends = list(range(1, len(dataset) + 1))
    if dataset.states or (dataset.origins and all(x.is_sound for x in dataset.origins)):
        frames = _FRAME_BYTES // sum(array.nbytes for array in dataset[0].arrays)
        most_calibration *= min(max(frames, 1), _MOST_FRAMES[0]) if dataset.states else 1
        most_evaluation *= min(max(frames, 1), _MOST_FRAMES[1])
        ends = list(accumulate(map(len, dataset.recordings())))
    splitter = _Splitter(dataset, most_calibration, most_evaluation, seed)
    runs = list(map(range, [0, *ends], ends))
    parts = splitter.by_part(runs) or splitter.pooled(runs)
    calibration, evaluation = (list(chain(*part)) for part in parts)
    copies = counted(splitter.copies, "duplicate sample")
    note = f"left out {copies}, so that calibration and evaluation share none."
    return Division(calibration, evaluation, (note,) if splitter.copies else ())


class _Splitter:
    """`by_part` and `pooled` return the runs for calibration, and those for evaluation."""

    def __init__(
        self, dataset: Dataset, most_calibration: int, most_evaluation: int, seed: int
    ) -> None:
        self._dataset, self._seed = dataset, seed
        self._most_calibration, self._most_evaluation = most_calibration, most_evaluation
        # Half, unless calibration wants more, as a stream's does to see how far its states go.
        self._held_out = min(max(most_evaluation / (most_evaluation + most_calibration), 0.2), 0.5)
        self._origins = dataset.origins or [Origin()] * len(dataset)
        self._frequency = Counter(name for origin in self._origins for name in origin.classes)
        self._digests: dict[range, str] = {}
        self.copies = 0

    def by_part(self, runs: _Runs) -> tuple[_Runs, _Runs] | None:
        """The data's own train and val parts, unless train is mostly a copy of val."""
        train = [run for run in runs if self._origins[run.start].part == "train"]
        val = [run for run in runs if self._origins[run.start].part != "train"]
        if not train or not val:
            return None
        train, val = self._limited(train, val)
        distinct = set(self._distinct([*val, *train]))
        calibration = [run for run in train if run in distinct]
        if 2 * len(calibration) < len(train):
            return None
        return calibration, [run for run in val if run in distinct]

    def pooled(self, runs: _Runs) -> tuple[_Runs, _Runs]:
        """Only the samples that would be used are read."""
        calibration, evaluation = self._divide(runs)
        distinct = self._distinct(_in_order([*calibration, *evaluation]))
        if sum(map(len, distinct)) < 2:
            raise NeutronKitError(
                f"all {self.copies + 1:,} samples are the same. Check the data and its "
                "preprocessing: calibration and evaluation need different samples."
            )
        return self._divide(distinct) if self.copies else (calibration, evaluation)

    def _divide(self, runs: _Runs) -> tuple[_Runs, _Runs]:
        by_clip: dict[Hashable, _Runs] = defaultdict(list)
        for run in runs:
            by_clip[self._origins[run.start].clip or run].append(run)
        groups = [(group, self._rarest_class(group)) for group in by_clip.values()]
        counts = Counter(name for _, name in groups)
        first: _Runs = []
        second: _Runs = []
        whole, classes = [], []
        for group, name in groups:
            if counts[name] == 1 and sum(map(len, group)) > 1:
                self._cut_in_time(group, first, second)
            else:
                whole.append(group)
                classes.append(name if counts[name] > 1 else None)
        count = max(int(len(whole) * self._held_out), len(set(classes)))
        rest = sorted({*range(len(whole))} - {*pick(classes, count, seed=self._seed)})
        used = pick([classes[at] for at in rest], self._most_calibration, least=RARE)
        chosen = {rest[at] for at in used}
        for at, group in enumerate(whole):
            (first if at in chosen else second).extend(group)
        return self._limited(_in_order(first), _in_order(second))

    def _cut_in_time(self, clip: _Runs, first: _Runs, second: _Runs) -> None:
        """The only recording of a class calibrates with its start, and evaluates with its end."""
        by_class = defaultdict(list)
        for run in clip:
            by_class[self._rarest_class([run])].append(run)
        for at, runs in enumerate(by_class.values()):
            if len(runs) == 1 and (middle := int(len(runs[0]) * (1 - self._held_out))):
                runs = [runs[0][:middle], runs[0][middle:]]
            count = int(len(runs) * (1 - self._held_out)) or at % 2
            first += runs[:count]
            second += runs[count:]

    def _rarest_class(self, runs: _Runs) -> Hashable:
        names = (name for run in runs for index in run for name in self._origins[index].classes)
        return min(names, key=self._frequency.__getitem__, default=None)

    def _limited(self, calibration: _Runs, evaluation: _Runs) -> tuple[_Runs, _Runs]:
        def limited(runs: _Runs, most: int) -> _Runs:
            count = max(1, most * len(runs) // sum(map(len, runs)))
            classes = [self._rarest_class([run]) for run in runs]
            chosen = [runs[at] for at in pick(classes, count, least=RARE, seed=self._seed)]
            starts = accumulate(map(len, chosen), initial=0)
            return [run[: most - at] for run, at in zip(chosen, starts, strict=False) if at < most]

        if not self._dataset.states:  # only evaluation needs frames in order
            calibration = [range(index, index + 1) for index in chain(*calibration)]
        return limited(calibration, self._most_calibration), limited(
            evaluation, self._most_evaluation
        )

    def _distinct(self, runs: _Runs) -> _Runs:
        """The first of each group of equal runs."""
        # A compressed file is best read forwards.
        unread = [run for run in _in_order(runs) if run not in self._digests]
        seen = [[run[at] for at in spread(len(run), _FRAMES_COMPARED)] for run in unread]
        digests = self._dataset.subset(chain(*seen)).summaries(lambda x: hash_arrays(x.arrays))
        rest = iter(list(track(digests, "Comparing samples", sum(map(len, seen)))))
        self._digests |= {
            r: "".join(islice(rest, len(x))) for r, x in zip(unread, seen, strict=True)
        }
        first: dict[str, range] = {}
        self.copies = sum(len(r) for r in runs if first.setdefault(self._digests[r], r) != r)
        return list(first.values())


def _in_order(runs: Iterable[range]) -> _Runs:
    return sorted(runs, key=lambda run: run.start)
