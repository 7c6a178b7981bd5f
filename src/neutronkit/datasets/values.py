"""What a feed makes of a file or an array: one input's part of each sample."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from neutronkit.datasets.annotations import Photo
from neutronkit.datasets.listing import Label
from neutronkit.datasets.media.audio import Sound
from neutronkit.datasets.media.images import Unreadable
from neutronkit.graph import Array


@dataclass(frozen=True, slots=True)
class Value:
    """One input's part of a sample, not read yet."""

    name: str
    read: Callable[[], Array]
    recording: str
    photo: Photo | None = None
    is_frame: bool = False
    """Whether it was cut from a sound, a video or a stack of recordings."""
    stretch: tuple[Sound, int, int] | None = None
    """The sound, and the start and the length of what this frame adds to those before it."""


@dataclass(frozen=True)
class Values:
    """The values of one file or array. There may be millions, so each is made when it is wanted."""

    count: int
    at: Callable[[int], Value | Unreadable]
    recording_length: int = 0
    """If they are several recordings."""
    labels: Sequence[Label | None] | None = None
    """If the file has its own."""

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        starts = [0, *accumulate(part.count for part in parts)]

        def at(index: int) -> Value | Unreadable:
            part = bisect_right(starts, index) - 1
            return parts[part].at(index - starts[part])

        return parts[0] if len(parts) == 1 else cls(starts[-1], at)
