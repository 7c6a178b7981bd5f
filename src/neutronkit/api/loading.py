"""Loading a model with its task, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from neutronkit import tasks
from neutronkit.datasets import Labels, Preprocessing, read_class_names
from neutronkit.datasets.input_types import as_input
from neutronkit.datasets.sources import choose_front_end
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.probe import fast_session
from neutronkit.files import PathLike, Source, read_source
from neutronkit.graph import Array, Tensor
from neutronkit.graph.states import states_of
from neutronkit.model_kind import model_kind
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.tasks.metadata import describe
from neutronkit.tasks.own_decoder import restored
from neutronkit.tasks.portable.custom import BadDecoder
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.pipeline import Pipeline, Sample
from neutronkit.tasks.registry import settled
from neutronkit.tflite import Session
from neutronkit.wording import counted


@dataclass(frozen=True)
class LoadedModel:
    name: str
    pipeline: Pipeline
    inputs: Sequence[Tensor]
    """Those that are not states."""
    is_stream: bool
    preprocessing: Preprocessing | None
    notes: tuple[str, ...]
    picture_notes: tuple[str, ...]
    """Those that hold only if it is given pictures."""


class _Network:
    """The pipeline's view of a model in LiteRT."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self.has_variables = "VAR_HANDLE" in file.model.main.type_counts()
        self.session = self._load()
        self.inputs = [as_input(tensor) for tensor in self.session.inputs]
        self._quant = [as_input(tensor).quant for tensor in self.session.outputs]

    def run(self, inputs: Sequence[Array]) -> Tensors:
        self.session.reset()
        return Tensors(self.session.run(inputs), self._quant)

    def restart(self) -> None:
        if self.has_variables:
            self.session = self._load()

    def _load(self) -> Session:
        file = self._file
        return DelegatedSession(file) if file.graphs else fast_session(file.data, file.name)


class _Pipeline(Pipeline):
    def decode(self, sample: Sample) -> None:
        try:
            super().decode(sample)
        except BadDecoder as error:
            raise NeutronKitError(
                f"the decoder fails on {sample.file or 'a sample'}: {error}."
            ) from error


def load(
    model: Source,
    thresholds: tasks.Thresholds,
    labels: Labels | None = None,
    preprocessing: Preprocessing | None = None,
    decoder: PathLike | None = None,
    then: Pipeline | None = None,
) -> LoadedModel:
    if model_kind(model) not in ("tflite", "unknown"):
        raise NeutronKitError(
            "predict takes a TFLite model, and this is another kind. Run `neutronkit build` on it, "
            "and give predict one of the .tflite files that it writes."
        )
    file = open_model(read_source(model))
    file.refuse_if_nxp()
    network, states, how = _Network(file), states_of(file.model), preprocessing or Preprocessing()
    inputs = [t for at, t in enumerate(network.session.inputs) if at not in dict(states)]
    is_stream = bool(states) or network.has_variables
    try:
        stored = tasks.read_task(file.model)
        own = stored.front_end if stored else None
        front_end = choose_front_end(how, inputs, own, file.file.path, is_stream)
        task = stored or tasks.recognise(file.model, path=file.file.path, front_end=front_end)
        task = restored(replace(task, front_end=front_end), decoder)
    except NeutronKitError as error:
        raise NeutronKitError(f"{file.name}: {error}") from error
    if len(inputs) > 1:  # a photo fills only one
        task = replace(task, image_shape=None)
    if task.preprocessing is not None:
        task = replace(task, preprocessing=how.filled_from(task.preprocessing))
    task = _named(task, file, labels)
    tail = _Network(open_model(task.tail)) if task.tail else None
    try:
        pipeline = _Pipeline(describe(file.model, task), network, tail, states, thresholds, then)
    except ValueError as error:
        raise NeutronKitError(f"--then: {error}.") from error
    doubts = _preprocessing_notes(task, stored, file.name)
    return LoadedModel(
        file.name, pipeline, inputs, is_stream, task.preprocessing or how, task.notes, doubts
    )


def _named(task: tasks.Task, file: ModelFile, labels: Labels | None) -> tasks.Task:
    if labels is None:
        return settled(file.model, task)
    task = settled(file.model, tasks.with_names(task, read_class_names(labels)))
    if (count := task.count_classes(file.model.main.outputs)) not in (None, len(task.names)):
        raise NeutronKitError(
            f"the labels have {counted(len(task.names), 'name')}, and {file.name} has "
            f"{count:,} classes. Give one line for each, in the model's order."
        )
    return task


def _preprocessing_notes(task: tasks.Task, stored: tasks.Task | None, name: str) -> tuple[str, ...]:
    if task.image is not None and stored is None:
        return (
            f"{name} does not state its preprocessing, as a model from `build` does. "
            f"It is given {task.image}; the image flags change that.",
        )
    if stored and stored.preprocessing_doubts and task.image == stored.image:
        return (
            f"the preprocessing of {name} is a guess: {task.image}. If it was trained "
            "otherwise, build it again with the image flags.",
        )
    return ()
