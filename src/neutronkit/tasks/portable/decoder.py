"""What every decoder does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from neutronkit.frontends.stored import Stored

if TYPE_CHECKING:
    from neutronkit.frontends.image import Placement

    from .detector import Thresholds
    from .fields import Tensors
    from .results import Array, Result

Shapes = Sequence[tuple[int, ...]]


class Decoder(Stored):
    """A frozen dataclass in this folder, stored in a model's task. It reads the outputs."""

    gives: ClassVar[type]
    """The class of its results."""

    @abstractmethod
    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Result:
        """What one sample's outputs mean."""

    @property
    def outputs(self) -> Collection[int] | None:
        """Those that it reads, if not all."""
        return None

    def count_classes(self, shapes: Shapes) -> int | None:
        """How many classes it tells apart, if the outputs' shapes show that."""
        return None

    def logits(self, tensors: Tensors) -> Array | None:
        """A row for each choice of a class that the model makes, if it makes any."""
        return None

    def own_names(self, names: Sequence[str]) -> Sequence[str]:
        """A list of classes, without any line that is not one of its own."""
        return names


@dataclass(frozen=True)
class OneOutput(Decoder):
    """A decoder that reads one output."""

    output: int

    @property
    def outputs(self) -> Collection[int]:
        return (self.output,)
