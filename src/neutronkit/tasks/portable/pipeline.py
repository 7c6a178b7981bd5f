"""From a sample to its result: the stages that `predict` and the app both run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from neutronkit.frontends.base import Array, Input
from neutronkit.frontends.image import ImageFormat, Placement

from .crops import crops_of
from .description import Description
from .detector import Thresholds
from .fields import Tensors
from .inspected import Inspected
from .results import Detections, Result


class Network(Protocol):
    """A loaded TFLite model."""

    @property
    def inputs(self) -> Sequence[Input]: ...

    def run(self, inputs: Sequence[Array]) -> Tensors: ...

    def restart(self) -> None:
        """Forget the states that it keeps in variables of its own."""


@dataclass
class Sample:
    """A photo, a sentence, or a window of a signal. Each stage fills in a further field."""

    content: Any
    """None if it comes as the model's inputs."""
    file: str = ""
    position: dict[str, Any] = field(default_factory=dict)
    """Where it is in the file, as keys for the JSON."""
    recording: object = None
    """A streaming model's states start from zero whenever this changes."""
    rate: float = 0.0
    """Of a video, in frames a second."""
    inputs: Sequence[Array] = ()
    outputs: Tensors = field(init=False)
    result: Result = field(init=False)

    def emptied(self) -> Sample:
        """Only its result, so that many fit in memory."""
        sample = Sample(None, self.file, self.position)
        sample.result = self.result
        return sample


@dataclass
class Pipeline:
    """Each stage may have a thread of its own, if it gets the samples in their order."""

    task: Description
    network: Network
    tail: Network | None = None
    states: Sequence[tuple[int, int]] = ()
    """The positions of each input and of the output that is fed back to it."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    then: Pipeline | None = None
    """A second model, for each detection's crop."""

    def __post_init__(self) -> None:
        self.thresholds = self.thresholds.for_family(self.task.family)
        fed_back = dict(self.states)
        self.inputs = [port for at, port in enumerate(self.network.inputs) if at not in fed_back]
        self._recording: object = None
        self._states: dict[int, Array] = {}
        if self.then and not (self.takes_pictures and self.task.decoder.gives is Detections):
            raise ValueError(f"the first model must find objects, and its task is {self.task.task}")
        if self.then and not self.then.takes_pictures:
            raise ValueError("the second model must take a picture")

    @property
    def takes_pictures(self) -> bool:
        return isinstance(self.task.front_end, ImageFormat)

    @property
    def stages(self) -> dict[str, Callable[[Sample], None]]:
        stages = {"preprocess": self.preprocess, "inference": self.infer, "decode": self.decode}
        return stages | ({"then": self.inspect} if self.then else {})

    def run(self, sample: Sample) -> Sample:
        for stage in self.stages.values():
            stage(sample)
        return sample

    def restart(self) -> None:
        """The states start from zero."""
        self.network.restart()
        self._states = {}

    def preprocess(self, sample: Sample) -> None:
        if self.task.front_end and not sample.inputs:
            sample.inputs = self.task.front_end.prepare(sample.content, self.inputs)

    def infer(self, sample: Sample) -> None:
        ports = self.network.inputs
        if sample.recording != self._recording:
            self.restart()
            self._recording = sample.recording
        states = {
            at: ports[at].stored(self._states.get(at, np.zeros(ports[at].shape, np.float32)))
            for at, _ in self.states
        }
        given = iter(sample.inputs)
        inputs = [states[at] if at in states else next(given) for at in range(len(ports))]
        sample.outputs = outputs = self.network.run(inputs)
        outputs.inputs = _RealValues(inputs, ports)
        self._states = {at: outputs.real(out).reshape(ports[at].shape) for at, out in self.states}
        if not all(np.isfinite(state).all() for state in self._states.values()):
            self._states = {}  # one frame with NaN must not spoil the rest

    def decode(self, sample: Sample) -> None:
        outputs, image = sample.outputs, self.task.front_end
        if self.tail:
            outputs = self.tail.run(outputs.all_real())
            outputs.inputs = sample.outputs.inputs
        placement = Placement.whole((1, 1))
        if isinstance(image, ImageFormat) and sample.content is None:
            placement = Placement.whole(image.size)
        elif isinstance(image, ImageFormat):
            placement = image.place(sample.content.shape[1::-1])
        sample.result = self.task.decoder.decode(outputs, placement, self.thresholds)

    def inspect(self, sample: Sample) -> None:
        assert self.then and isinstance(sample.result, Detections)
        crops = crops_of(sample.result, self.then.task, sample.content.shape[1::-1])
        results = [
            crop.in_photo(self.then.run(Sample(crop.of(sample.content), recording=crop)).result)
            for crop in crops
        ]
        sample.result = Inspected(
            **vars(sample.result), then=results, crops=crops, then_names=self.then.task.names
        )


class _RealValues(Sequence[Array]):
    """Few decoders read the inputs, so those are dequantized only on demand."""

    def __init__(self, arrays: Sequence[Array], ports: Sequence[Input]) -> None:
        self._tensors = Tensors(arrays, [port.quant for port in ports])

    def __len__(self) -> int:
        return len(self._tensors.arrays)

    def __getitem__(self, at: Any) -> Any:
        return self._tensors.all_real()[at]
