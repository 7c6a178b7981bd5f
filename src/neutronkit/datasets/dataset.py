"""Samples that are read only when they are asked for."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from neutronkit.datasets.annotations import ClassMask, Objects, Photo, Signal
from neutronkit.datasets.selection import pick
from neutronkit.frontends.base import FrontEnd
from neutronkit.graph import Array
from neutronkit.graph.states import State
from neutronkit.parallel import map_in_order, worker_count
from neutronkit.preprocessing import Preprocessing

R = TypeVar("R")

LabelKind = Literal[
    "class", "numbers", "text", "signal", "boxes", "instance_masks", "keypoints", "class_mask"
]
Target = Literal["class", "anomaly", "numbers", "text", "signal"]
"""How a task wants labels read. With "class", those that cannot be classes are numbers."""
Part = Literal["train", "val"]

_DECODING_EFFORT, _PHOTO_BYTES = 1e6, 150_000_000  # of the smallest photo, and of a large one
_RUN = 16  # frames that stay together in a part of a stream, so that errors can build up


class Frame(NamedTuple):
    """Where a sample stands in its recording, and which of its arrays are states."""

    recording: int
    number: int
    states: tuple[State, ...]


@dataclass(frozen=True)
class Sample:
    name: str
    arrays: tuple[Array, ...]
    """One for each input of the model, in that input's shape and type."""
    label: int | None = None
    photo: Photo | None = None
    objects: Objects | None = None
    mask: ClassMask | None = None
    frame: Frame | None = None
    numbers: Array | None = None
    """A regression's target, as a vector."""
    text: str | None = None
    """A transcript."""
    signal: Signal | None = None
    sound: Array | None = None
    """The waveform that a frame adds to those before it. A clean `signal` is aligned with it."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a sample stands in its data set. This is known without reading the sample."""

    recording: str = ""
    """Consecutive samples that share this name are the frames of one recording."""
    part: Part | None = None
    classes: tuple[Hashable, ...] = ()
    """Its class or those of its objects, as the data set names them."""
    clip: str = ""
    """The sound, video or log that it was cut from. Such samples are too alike to be split up."""
    label: int | None = None
    is_sound: bool = False
    """Whether it is one of a sound's consecutive frames."""
    undecoded: Callable[[], Sample] | None = field(default=None, compare=False, repr=False)
    """If its inputs are picture files of their own: the sample, with their bytes as its arrays."""


@dataclass(frozen=True)
class Dataset:
    """Sized, indexable and iterable any number of times. It holds no sample in memory."""

    loaders: Sequence[Callable[[], Sample]]
    notes: tuple[str, ...] = ()
    """How the files were understood, such as the preprocessing of images."""
    warnings: tuple[str, ...] = ()
    is_random: bool = False
    class_names: tuple[str, ...] = ()
    """In the model's order, where they are known."""
    label_kinds: frozenset[LabelKind] = frozenset()
    preprocessing: Preprocessing | None = None
    """How its pictures are prepared. None if the samples are taken as they are."""
    front_end: FrontEnd | None = None
    """What made its samples of text, tables or sound."""
    assumes_waveform: bool = False
    """Whether sound is fed raw only because no front end was named."""
    origins: Sequence[Origin] = ()
    """One for each sample, or none at all."""
    states: tuple[State, ...] = ()
    """If there are any, the samples are frames that run in closed loop."""
    lacks_states: bool = False
    """Whether every frame still holds the states with which its recording starts."""

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, index: int) -> Sample:
        return self.loaders[index]()

    def __iter__(self) -> Iterator[Sample]:
        return (load() for load in self.loaders)

    def summaries(self, summarize: Callable[[Sample], R]) -> Iterator[R]:
        """One for each sample, in order. Photos are decoded side by side."""
        are_photos = self.origins and all(origin.undecoded for origin in self.origins)
        count = worker_count(_DECODING_EFFORT * len(self), _PHOTO_BYTES) if are_photos else 1
        return map_in_order([lambda load: summarize(load())] * count, self.loaders)

    def undecoded(self) -> Dataset:
        """Quick to read, and as good for telling whether anything has changed."""
        files = [origin.undecoded for origin in self.origins if origin.undecoded]
        return replace(self, loaders=files) if len(files) == len(self) else self

    @property
    def labels(self) -> list[int | None]:
        """Each sample's class, without reading the samples."""
        return [origin.label for origin in self.origins] or [sample.label for sample in self]

    def subset(self, indices: Iterable[int]) -> Dataset:
        """Rising indices are fastest: a compressed file can only be read forwards."""
        chosen = list(indices)
        origins = [self.origins[index] for index in chosen] if self.origins else ()
        return replace(self, loaders=[self.loaders[index] for index in chosen], origins=origins)

    def at_most(self, count: int) -> Dataset:
        return self.subset(self.spread(count))

    def spread(self, count: int) -> list[int]:
        """At most `count` indices, of every class. A stream's are runs of consecutive frames."""
        runs = min(count, len(self)) // _RUN
        if not self.states or runs < 2 or count >= len(self):
            return pick([origin.classes[:1] for origin in self.origins] or [()] * len(self), count)
        starts = pick([()] * (len(self) // _RUN), runs)
        return [start * _RUN + at for start in starts for at in range(_RUN)]

    def split(self, held_out: int) -> tuple[Dataset, Dataset]:
        """The rest, and `held_out` samples from all over."""
        taken = self.spread(held_out)
        return self.subset(sorted(set(range(len(self))) - set(taken))), self.subset(taken)

    def for_calibration(self) -> Dataset:
        """The training part if there is one, or else all."""
        return self._part("train")

    def for_evaluation(self) -> Dataset:
        """The validation part if there is one, or else all."""
        return self._part("val")

    def _part(self, part: Part) -> Dataset:
        chosen = [i for i, origin in enumerate(self.origins) if origin.part in (part, None)]
        if len(chosen) in (0, len(self)):
            return self
        note = f"using the {len(chosen):,} samples of the data set's {part} part."
        return replace(self.subset(chosen), notes=(*self.notes, note))

    def recordings(self) -> list[Dataset]:
        """The runs of consecutive samples that are frames of one file, array or folder."""
        if not self.origins:
            return [self]
        runs = groupby(range(len(self)), lambda index: self.origins[index].recording)
        return [self.subset(indices) for _, indices in runs]

    def mapped(self, change: Callable[[Sample], Sample]) -> Dataset:
        def changed(load: Callable[[], Sample]) -> Callable[[], Sample]:
            return lambda: change(load())

        return replace(self, loaders=[changed(load) for load in self.loaders])


def hash_arrays(arrays: Iterable[Array]) -> str:
    """Of their bytes alone, one array after the other."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
