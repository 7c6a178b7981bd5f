"""Trying the usual forms of preprocessing on the float model, when nothing states its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.datasets.input_types import as_input
from neutronkit.evaluation.bootstrap import interval
from neutronkit.evaluation.metric import Metric, Outputs, Summary
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import real_values
from neutronkit.evaluation.workload import affordable
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Array, Model
from neutronkit.preprocessing import Preprocessing
from neutronkit.progress import track
from neutronkit.tasks.image_input import image_input
from neutronkit.tasks.layer_statistics import FirstLayers, Moments
from neutronkit.tasks.portable.fields import softmax
from neutronkit.tasks.task import Task
from neutronkit.tflite import Session, write_model

_FEWEST_SAMPLES, _MOST_SAMPLES = 24, 200
_MOST_LOGITS = 1 << 16  # of one sample
FEWEST_FOR_LAYERS, _MOST_FOR_LAYERS = 4, 8


class Trial:
    """Runs one model on a few photos, in any form."""

    def __init__(self, model: Model, task: Task, samples: Dataset) -> None:
        self._model, self._task = model, task
        count = min(max(affordable(model.main) // 4, _FEWEST_SAMPLES), _MOST_SAMPLES)
        self.samples = samples.at_most(count)
        picture = image_input(model.main)
        assert picture is not None
        self._port = as_input(picture)
        self._at = model.main.inputs.index(picture)
        self._moments: dict[Preprocessing, list[Moments]] = {}

    @cached_property
    def _first_layers(self) -> FirstLayers:
        return FirstLayers(self._model)

    @cached_property
    def _few(self) -> "list[tuple[Sample, _Fitted]]":
        count = min(affordable(self._model.main, 16 * FEWEST_FOR_LAYERS) // 16, _MOST_FOR_LAYERS)
        return [(sample, _Fitted(sample)) for sample in self.samples.at_most(count)]

    @cached_property
    def _session(self) -> Session:
        return fast_session(write_model(self._model))

    def runs(self, forms: Sequence[Preprocessing]) -> Iterator[list[tuple[Outputs, Sample]]]:
        """For each photo, the real outputs in each form."""
        images = [self.image(form) for form in forms]
        for sample in track(self.samples, "Trying preprocessings"):
            fitted = _Fitted(sample)
            inputs = (self._fed(sample, image, fitted) for image in images)
            yield [(self._run(fed), fed) for fed in inputs]

    def moments(self, form: Preprocessing) -> list[Moments]:
        """Of the model's first layers, on a few of the photos."""
        if form not in self._moments:
            fed = (self._fed(sample, self.image(form), fitted) for sample, fitted in self._few)
            self._moments[form] = self._first_layers.moments(sample.arrays for sample in fed)
        return self._moments[form]

    def standardized(self, form: Preprocessing) -> Preprocessing:
        """The form with the photos' own mean and deviation, in whole pixel values."""
        pixels = np.array([fitted.to(self.image(form)) for _, fitted in self._few])
        mean, std = round(float(pixels.mean())), max(round(float(pixels.std())), 1)
        return Preprocessing(mean=mean, std=std).filled_from(form)

    def by_labels(
        self, forms: Sequence[Preprocessing], metric_of: Callable[[Task], Metric | None]
    ) -> "Scores | None":
        """None without labels."""
        metrics = [m for f in forms if (m := metric_of(replace(self._task, preprocessing=f)))]
        if not metrics or all(metrics[0].truth(sample) is None for sample in self.samples):
            return None
        records = [
            [m.record(m.answer(*run), truth) for m, run in zip(metrics, runs, strict=True)]
            for runs in self.runs(forms)
            if (truth := metrics[0].truth(runs[0][1])) is not None
        ]
        by_form = zip(metrics, zip(*records, strict=True), strict=True)
        sign = 1 if metrics[0].higher_is_better else -1
        summaries, first = [m.summary(each) for m, each in by_form], metrics[0]
        return Scores(summaries, len(records), first.name, sign, drop=first.bounds.drop or 0)

    def by_answers(self, forms: Sequence[Preprocessing]) -> "Scores | None":
        """The mutual information of photo and class. None if the model gives no classes.

        Larger inputs make a shallow model surer, right or wrong, so all get one temperature.
        """
        by_form: list[list[Array]] = [[] for _ in forms]
        for runs in self.runs(forms):
            for kept, (outputs, _) in zip(by_form, runs, strict=True):
                if (rows := self._task.logits(outputs)) is None:
                    return None
                rows = rows[:: 1 + rows.size // _MOST_LOGITS] if len(rows) > 1 else rows
                kept.append(np.nan_to_num(rows, posinf=0, neginf=0).astype(np.float32))
        logits = [np.stack(kept) for kept in by_form]
        spreads = [np.sqrt(each.var(axis=-1).mean(dtype=np.float64)) + 1e-9 for each in logits]
        common = np.median(spreads)
        gains = [_information(x * (common / s)) for x, s in zip(logits, spreads, strict=True)]
        answers = [each.argmax(axis=-1) for each in logits]
        return Scores([*map(_mean_of, gains)], len(gains[0]), "information", answers=answers)

    def image(self, form: Preprocessing) -> ImageFormat:
        image = replace(self._task, preprocessing=form).image
        assert image is not None
        return image

    def _fed(self, sample: Sample, image: ImageFormat, fitted: "_Fitted") -> Sample:
        arrays = list(sample.arrays)
        arrays[self._at] = image.values(fitted.to(image), self._port)
        return replace(sample, arrays=tuple(arrays))

    def _run(self, sample: Sample) -> Outputs:
        self._session.reset()
        pairs = zip(self._session.outputs, self._session.run(sample.arrays), strict=True)
        return [real_values(*pair) for pair in pairs]


class _Fitted:
    """A photo that is decoded once, and resized once for all the forms that resize alike."""

    def __init__(self, sample: Sample) -> None:
        assert sample.photo is not None
        self._photo, self._fitted = sample.photo.read(), dict[object, Array]()

    def to(self, image: ImageFormat) -> Array:
        if (key := (image.color, image.resize, image.crop)) not in self._fitted:
            self._fitted[key] = image.fit(self._photo)
        return self._fitted[key]


@dataclass(frozen=True)
class Scores:
    """Of each form, on the same samples."""

    summaries: Sequence[Summary]
    samples: int
    name: str
    sign: int = 1
    answers: Sequence[Array] = ()
    drop: float = 0
    """What a good model may lose of this figure."""

    @cached_property
    def values(self) -> list[float]:
        return [summary(np.ones(self.samples)) for summary in self.summaries]

    @property
    def ranking(self) -> list[int]:
        """The best first. Of two that tie, the more usual."""
        return sorted(range(len(self.values)), key=lambda at: -self.sign * self.values[at])

    def beats(self, one: int, other: int, confidence: float, slack: float = 0) -> bool:
        """With `slack`, it may also be that much worse."""

        def lead(counts: Array) -> float:
            return self.sign * (self.summaries[one](counts) - self.summaries[other](counts))

        return interval(lead, self.samples, confidence)[0] > -slack

    def agree(self, one: int, other: int) -> float:
        """The share of the answers that are the same, but for a background that both find."""
        first, second = self.answers[one], self.answers[other]
        background = np.bincount(first.ravel()).argmax() if first.shape[1] > 1 else -1
        counted = (first != background) | (second != background)
        return float(np.mean((first == second)[counted])) if counted.any() else 1.0


def _information(logits: Array) -> Array:
    """For each sample, how far its answers are from the mean answer, in nats."""
    chances = softmax(logits) + 1e-12
    return np.asarray((chances * np.log(chances / chances.mean(axis=(0, 1)))).sum(-1).mean(-1))


def _mean_of(values: Array) -> Summary:
    return lambda counts: float(counts @ values / counts.sum())
