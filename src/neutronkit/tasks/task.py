"""How to feed one model, and how to read its outputs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from neutronkit.datasets.image_input import image_format
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.base import FrontEnd, Quantization
from neutronkit.frontends.image import ImageFormat, Placement
from neutronkit.graph import Array, Shape, Tensor
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks import sensitivity
from neutronkit.tasks.exporter_metadata import Stated
from neutronkit.tasks.portable.custom import BadDecoder
from neutronkit.tasks.portable.decoder import Decoder
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.portable.detector import Detector, Thresholds
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.results import Result, Size
from neutronkit.tflite import Session

FOR_MAP = Thresholds(confidence=0.001, iou=0.7, limit=100, multi_label=True)
_USUAL = Thresholds()
_tail_lock = threading.Lock()  # an interpreter serves one thread at a time


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str = "unknown"
    """One of TASKS, or "unknown"."""
    family: str = ""
    is_guess: bool = False
    """Inferred from shapes only."""
    is_unconfirmed: bool = field(default=False, compare=False)
    """Whether the samples neither bear out nor refute an assumed reading of the outputs."""
    has_head: bool = False
    """Whether the graph still holds decoding that `cut` would take out."""
    names: tuple[str, ...] = ()
    has_assumed_names: bool = field(default=False, compare=False)
    """Whether they are COCO's only because the model has as many classes."""
    image_shape: Shape | None = None
    """Of the input that takes a picture."""
    preprocessing: Preprocessing | None = None
    preprocessing_source: str = field(default="", compare=False)
    """What states the scale of the pixels, if anything does."""
    preprocessing_doubts: tuple[str, ...] = ()
    """If it is a guess: the flags of each plausible form, the one in use first."""
    folded: Preprocessing | None = None
    """What the model took before it was changed to take a camera's bytes."""
    front_end: FrontEnd | None = field(default=None, repr=False)
    """For a model that takes sound, text or a signal. `image` is a picture's."""
    decoder: Decoder = field(default_factory=Undecoded, repr=False)
    tail: bytes = field(default=b"", repr=False)
    """A float TFLite model that runs between the model and the decoder."""
    output_count: int = 1
    assumptions: tuple[str, ...] = field(default=(), compare=False)
    stated: Stated = field(default=Stated(), compare=False, repr=False)
    anchors: tuple[float, ...] = field(default=(), compare=False)
    """The user's, for a head that has none in its graph."""

    def __post_init__(self) -> None:
        if self.front_end is not None:  # a spectrogram is shaped like a grey picture
            vars(self).update(image_shape=None, preprocessing=None)

    @property
    def is_decoded(self) -> bool:
        return not isinstance(self.decoder, Undecoded)

    @property
    def is_sure(self) -> bool:
        """Whether the graph, the metadata or the user leaves no doubt. `build` then applies it."""
        return self.is_decoded and not self.is_guess

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told was assumed."""
        naming = "the model names no classes, so they are taken for COCO's. --labels names others."
        return (*self.assumptions, naming) if self.has_assumed_names else self.assumptions

    @cached_property
    def size(self) -> Size | None:
        return None if self.image is None else self.image.size

    @cached_property
    def image(self) -> ImageFormat | None:
        if self.image_shape is None:
            return None
        how = replace(self.preprocessing or Preprocessing(), layout=None)
        return image_format(self.image_shape, how)

    @property
    def takes_colour(self) -> bool:
        return self.image is not None and len(self.image.mean) == 3

    @property
    def gives(self) -> type:
        """The class of what `decode` returns."""
        return self.decoder.gives

    @property
    def outputs_read(self) -> tuple[int, ...]:
        read = None if self.tail else self.decoder.outputs
        return tuple(range(self.output_count) if read is None else sorted(read))

    def count_classes(self, outputs: Sequence[Tensor]) -> int | None:
        """None if the model's outputs do not show how many classes there are."""
        shown = self._tail_session.outputs if self.tail else outputs
        return self.decoder.count_classes([tensor.shape for tensor in shown])

    def decode(
        self,
        outputs: Sequence[Array],
        photo: Size | None = None,
        quant: Sequence[Quantization] | None = None,
        thresholds: Thresholds = _USUAL,
        inputs: Sequence[Array] = (),
    ) -> Result:
        """What one sample's outputs mean, in the pixels of a photo of that size or of the input.

        The outputs are real values, or integers with their `quant`. `inputs` are real values.
        """
        if len(outputs) != self.output_count:
            raise NeutronKitError(
                f"the task was found in a model with {self.output_count} outputs, "
                f"and this one has {len(outputs)}."
            )
        tensors = self._past_tail(Tensors(outputs, quant, inputs))
        image = self.image
        placement = image.place(photo) if image and photo else Placement.whole(self.size or (1, 1))
        try:
            return self.decoder.decode(tensors, placement, thresholds)
        except BadDecoder as error:
            raise NeutronKitError(f"--decoder: {error}.") from error

    def logits(self, outputs: Sequence[Array]) -> Array | None:
        """Of one sample's real outputs: a row for each choice of a class that the model makes."""
        return self.decoder.logits(self._past_tail(Tensors(outputs, None)))

    def _past_tail(self, tensors: Tensors) -> Tensors:
        if not self.tail:
            return tensors
        with _tail_lock:
            return Tensors(self._tail_session.run(tensors.all_real()), None, tensors.inputs)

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
