"""Running a model on photos, video, sound, text or a signal, and decoding what it finds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

from neutronkit import tasks
from neutronkit.api.loading import load
from neutronkit.api.predict_inputs import Given, as_sample, checked_sound, listed, run_item
from neutronkit.api.predict_outputs import saving
from neutronkit.datasets import Labels, Preprocessing
from neutronkit.datasets.media.images import Unreadable
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, Source, protects_inputs
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.progress import task, track
from neutronkit.tasks.portable.pipeline import Pipeline
from neutronkit.tasks.portable.prediction import json_entry
from neutronkit.tasks.portable.recordings import run_contents
from neutronkit.tasks.predictions import PredictResult

Keep = Literal["arrays", "json", "descriptions"]


class Predictor:
    """A model that is loaded once, to run on many inputs. It serves one thread at a time.

    Args:
        model: A float, INT8 or compiled TFLite model.
        confidence: The least score of a detection. By default 0.25, or its family's own.
        iou: The most that two boxes of one class may overlap.
        labels, preprocessing: These replace what the model states.
        decoder: The file of a model that was built with a decoder of its own.
        then: A second model, which runs on each detection's crop.
    """

    @task("Loading the model")
    def __init__(
        self,
        model: Source,
        *,
        confidence: float | None = None,
        iou: float = 0.45,
        labels: Labels | None = None,
        preprocessing: Preprocessing | None = None,
        decoder: PathLike | None = None,
        then: "Source | Predictor | None" = None,
    ) -> None:
        for name, value in (("confidence", confidence), ("iou", iou)):
            if value is not None and not 0 <= value <= 1:
                raise NeutronKitError(f"{name} must be a number from 0 to 1, not {value}.")
        if then is not None and not isinstance(then, Predictor):
            then = Predictor(then, confidence=confidence, iou=iou)
        thresholds = tasks.Thresholds.asked(confidence, iou)
        second = then._pipeline if then else None
        self._model = load(model, thresholds, labels, preprocessing, decoder, second)
        self._pipeline: Pipeline = self._model.pipeline
        self._files: list[Source] = [model, *(then._files if then else ())]
        self.task, self.names = self._pipeline.task.task, self._pipeline.task.names
        notes = self._model.notes + self._model.picture_notes
        self.notes: tuple[str, ...] = notes + (then.notes if then else ())

    def __call__(self, sample: Any) -> tasks.Result:
        """The result for an RGB photo, a sentence, a window of readings, or a list of inputs.

        A streaming model carries its states from one call to the next.
        """
        return self._pipeline.run(as_sample(sample, self._model)).result

    def listen(self, blocks: Iterable[Any]) -> Iterator[tasks.Result]:
        """A result for each window of a sound, which comes in blocks at the model's own rate."""
        features = self._pipeline.task.front_end
        if not isinstance(features, AudioFeatures):
            raise NeutronKitError(f"{self._model.name} does not take sound.")
        windows = features.inputs(map(checked_sound, blocks))
        return (sample.result for sample in run_contents(self._pipeline, windows, ""))

    def reset(self) -> None:
        """Begin a new recording: a streaming model's states start from zero."""
        self._pipeline.restart()

    @protects_inputs
    def predict(
        self,
        inputs: Given | Sequence[Given],
        *,
        output: PathLike | None = None,
        keep: Keep = "arrays",
    ) -> PredictResult:
        """As `neutronkit.predict`. Each file is a recording of its own."""
        if keep not in get_args(Keep):
            raise NeutronKitError(f"keep must be one of {', '.join(get_args(Keep))}, not {keep!r}.")
        items = listed(inputs, self._model)
        found: list[tuple[dict[str, Any], str, tasks.Result | None]] = []
        skipped: list[Unreadable] = []
        self.reset()
        with saving(output, items, self._model, self._files) as save:
            for item in track(items, "Predicting"):
                try:
                    for sample in run_item(item, self._model):
                        is_whole = keep != "descriptions" or not found
                        entry = json_entry(sample, self._pipeline, is_whole)
                        kept = sample.result if keep == "arrays" else None
                        found.append((entry, sample.result.describe(self.names), kept))
                        save.add(item, sample)
                except Unreadable as damage:
                    skipped.append(damage)
            if len(skipped) == len(items):
                raise skipped[-1]
        found.sort(key=lambda row: "width" not in row[0])
        images = tuple(entry for entry, _, _ in found if "width" in entry)
        warnings = [f"skipped {damage.path}: {damage.reason}." for damage in skipped]
        if output is not None and not save.written:
            warnings.append(f"{output} gets no file, as only pictures and cleaned sound go there.")
        return PredictResult(
            self.task,
            images,
            tuple(entry for entry, _, _ in found[len(images) :]),
            tuple(result for _, _, result in found if result is not None),
            tuple(description for _, description, _ in found),
            self.names,
            tuple(save.written),
            self.notes if images else self._model.notes,
            tuple(warnings),
        )


@task("Predicting")
@protects_inputs
def predict(
    model: Source,
    inputs: Given | Sequence[Given],
    *,
    confidence: float | None = None,
    iou: float = 0.45,
    output: PathLike | None = None,
    labels: Labels | None = None,
    preprocessing: Preprocessing | None = None,
    decoder: PathLike | None = None,
    then: Source | Predictor | None = None,
    keep: Keep = "arrays",
) -> PredictResult:
    """Run a model from `build`, and decode what it finds. A `Predictor` loads the model only once.

    Args:
        inputs: Files, folders or arrays: photos, videos, sound, text, tables or tensors.
        output: A folder for the pictures with the results drawn, or for cleaned sound.
        keep: A long video's masks or maps take much memory. With "json", `results` stays empty.
            With "descriptions", only the first of `images` or `samples` has the task's keys, too.

    The other arguments are `Predictor`'s.
    """
    predictor = Predictor(
        model,
        confidence=confidence,
        iou=iou,
        labels=labels,
        preprocessing=preprocessing,
        decoder=decoder,
        then=then,
    )
    return predictor.predict(inputs, output=output, keep=keep)
