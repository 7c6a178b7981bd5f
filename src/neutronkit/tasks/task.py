"""How to feed one model, and how to read its outputs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Shape
from neutronkit.tasks import sensitivity
from neutronkit.tasks.image_input import image_format, image_size
from neutronkit.tasks.portable.decoders import Decoder, Undecoded
from neutronkit.tasks.portable.detector import Detector, Thresholds
from neutronkit.tasks.portable.fields import Quantization, Tensors
from neutronkit.tasks.portable.preprocess import ImageFormat, Placement
from neutronkit.tasks.portable.results import Result, Size
from neutronkit.tflite import Session

TASKS = ("classify", "detect", "segment", "pose", "embed")
FOR_MAP = Thresholds(confidence=0.001, iou=0.7, limit=100, multi_label=True)
_USUAL = Thresholds()
_tail_lock = threading.Lock()  # an interpreter serves one thread at a time


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str = "unknown"
    """One of TASKS, or "unknown"."""
    family: str = ""
    is_guess: bool = False
    """Whether only shapes speak for it."""
    has_head: bool = False
    """Whether the graph still holds decoding that `cut` would take out."""
    names: tuple[str, ...] = ()
    has_assumed_names: bool = field(default=False, compare=False)
    """Whether they are COCO's only because the model has as many classes."""
    image_shape: Shape | None = None
    """Of the input that takes a picture."""
    preprocessing: Preprocessing | None = None
    folded: Preprocessing | None = None
    """What the model took before it was changed to take a camera's bytes."""
    decoder: Decoder = field(default_factory=Undecoded, repr=False)
    tail: bytes = field(default=b"", repr=False)
    """A float TFLite model that runs between the model and the decoder."""
    output_count: int = 1
    assumptions: tuple[str, ...] = field(default=(), compare=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told was assumed."""
        naming = "the model names no classes, so they are taken for COCO's. --labels names others."
        return (*self.assumptions, naming) if self.has_assumed_names else self.assumptions

    @cached_property
    def size(self) -> Size | None:
        return None if self.image_shape is None else image_size(self.image_shape)

    @cached_property
    def image(self) -> ImageFormat | None:
        if self.image_shape is None:
            return None
        return image_format(self.image_shape, self.preprocessing or Preprocessing())

    @property
    def gives(self) -> type:
        """The class of what `decode` returns."""
        return self.decoder.gives

    @property
    def outputs_read(self) -> tuple[int, ...]:
        if self.tail or isinstance(self.decoder, Undecoded):
            return tuple(range(self.output_count))
        if isinstance(self.decoder, Detector):
            return tuple(sorted(self.decoder.outputs))
        return (self.decoder.output,)

    def decode(
        self,
        outputs: Sequence[Array],
        photo: Size | None = None,
        quant: Sequence[Quantization] | None = None,
        thresholds: Thresholds = _USUAL,
    ) -> Result:
        """What one sample's outputs mean, in the pixels of a photo of that size or of the input.

        The outputs are real values, or integers with their `quant`.
        """
        if len(outputs) != self.output_count:
            raise NeutronKitError(
                f"the task was found in a model with {self.output_count} outputs, "
                f"and this one has {len(outputs)}."
            )
        tensors = Tensors(outputs, quant)
        if self.tail:
            with _tail_lock:
                tensors = Tensors(self._tail_session.run(tensors.all_real()), None)
        image = self.image
        placement = image.place(photo) if image and photo else Placement.whole(self.size or (1, 1))
        return self.decoder.decode(tensors, placement, thresholds)

    def useful_ranges(self) -> dict[int, tuple[float, float]]:
        """For some outputs, by position, the bounds beyond which values change no result."""
        detector = self._detector
        return sensitivity.useful_ranges(detector) if detector else {}

    def importance(self, outputs: Sequence[Array]) -> list[Array]:
        """For each element of the float outputs, the weight of its squared error."""
        if detector := self._detector:
            return sensitivity.importance(detector, Tensors(outputs, None))
        return [np.ones(output.shape, np.float32) for output in outputs]

    @property
    def _detector(self) -> Detector | None:
        """The decoder, if it finds boxes straight in the model's outputs."""
        return self.decoder if isinstance(self.decoder, Detector) and not self.tail else None

    @cached_property
    def _tail_session(self) -> Session:
        return Session(self.tail, "builtin", name="the model's head")
