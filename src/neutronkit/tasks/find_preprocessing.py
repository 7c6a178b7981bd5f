"""Choosing a picture's preprocessing: from what is stated, or else from a trial."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neutronkit.cache import remembered
from neutronkit.datasets import Dataset
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Model
from neutronkit.options import options_of
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.image_input import CENTRED, IMAGENET, RAW, UNIT, image_input
from neutronkit.tasks.preprocessing_trial import Scores, Trial
from neutronkit.tasks.registry import target_of
from neutronkit.tasks.task import Task
from neutronkit.tflite import write_model

_CAFFE = Preprocessing(mean=(103.939, 116.779, 123.68), std=1, color="bgr")
_SMALL_FORMS, _LARGE_FORMS = (UNIT, CENTRED, IMAGENET), (RAW, _CAFFE)
_RGB, _BGR = Preprocessing(color="rgb"), Preprocessing(color="bgr")
_CENTRE = Preprocessing(resize="crop", crop=0.875)
# By the number of classes: PyTorch's and TensorFlow's habits for ImageNet.
_CONVENTIONS = {1000: IMAGENET, 1001: CENTRED}
_RESIZES = tuple(Preprocessing(resize=x) for x in ("stretch", "crop", "letterbox", "line"))
_FEWEST_PHOTOS, _MANY_CLASSES = 16, 100
_LIKELY, _SURE = 0.68, 0.95  # confidence levels
_WORKING_DETECTOR = 15  # mAP
_OVERSHOOT, _FILLED = 0.1, 0.55  # of a form's range, by arrays that were prepared in it
# Fewer and surer boxes agree a little better in any form, so a family's yields only to a wide lead.
_CLOSER, _MOST_DISAGREEMENT = 0.7, 0.5
_SAME_ANSWERS = 0.95
_LEAST_INFORMATION = 0.12  # nats; below it, the model says the same of every photo


@dataclass(frozen=True)
class Found:
    preprocessing: Preprocessing
    """The user's options, with the rest filled in."""
    reason: str = ""
    """Why, as the end of a sentence. Empty if the user said all that matters."""
    doubts: tuple[str, ...] = ()
    """If the evidence is unclear: the flags of each plausible form, the chosen one first."""


def stated_preprocessing(task: Task, given: Preprocessing) -> Found:
    """Without running the model. A reason is given only if the scale of the pixels is stated."""
    usual = task.preprocessing
    if usual is None:
        return Found(given)
    filled = given.filled_from(usual)
    if given.given & {"mean", "std"}:
        return Found(filled)
    if task.preprocessing_source:
        return Found(filled, f"from {task.preprocessing_source}", task.preprocessing_doubts)
    return Found(filled, f"as is usual for {task.family}" if task.family else "")


def find_preprocessing(
    model: Model,
    task: Task,
    given: Preprocessing,
    samples: Dataset,
    metric_of: Callable[[Task], Metric | None],
) -> Found:
    """`samples` were opened with what `stated_preprocessing` gave."""
    stated = stated_preprocessing(task, given)
    is_known = task.preprocessing_source or given.given & {"mean", "std"}
    if task.image is None or samples.is_random or is_known:
        return stated
    if samples[0].photo is None:
        return _from_arrays(model, task, given, samples)
    if task.family and not _may_overrule(model, task, stated, samples, metric_of):
        return stated
    search = _Search(
        task, given, Trial(model, task, samples), task.count_classes(model.main.outputs)
    )

    def run() -> Found:
        found = search.by_labels(metric_of)
        return found or (search.by_boxes() if task.family else search.by_answers()) or stated

    def inputs() -> Iterator[object]:
        yield write_model(model), task.name, task.decoder, stated.preprocessing, given.given
        yield ((sample.arrays, sample.label) for sample in search.trial.samples)

    return remembered("preprocessing", inputs(), run) if samples.label_kinds <= {"class"} else run()


def _may_overrule(
    model: Model,
    task: Task,
    stated: Found,
    samples: Dataset,
    metric_of: Callable[[Task], Metric | None],
) -> bool:
    """A family's form is doubted if it fails the labels, or if only shapes show the family."""
    own = Trial(model, task, samples.at_most(8)).by_labels([stated.preprocessing], metric_of)
    if own is None:
        return bool(task.assumptions)
    return own.sign > 0 and own.values[0] < _WORKING_DETECTOR


class _Search:
    """The usual forms for one model. The first of `likely` is the one to beat."""

    def __init__(self, task: Task, given: Preprocessing, trial: Trial, classes: int | None) -> None:
        self._task, self._given, self.trial = task, given, trial
        self._classes = classes or 0
        self._convention = _CONVENTIONS.get(self._classes) if task.takes_colour else None
        self._usual = task.preprocessing or Preprocessing()
        if self._convention and not task.family:
            self._usual = _CENTRE.filled_from(self._convention.filled_from(self._usual))

    @cached_property
    def _is_starved(self) -> bool:
        return self.trial.is_starved(self._forms([CENTRED], self._usual)[0])

    def _scales(self, *, likely: bool) -> list[Preprocessing]:
        return self._forms(
            _LARGE_FORMS if self._is_starved == likely else _SMALL_FORMS, self._usual
        )

    def _forms(self, changes: Sequence[Preprocessing], base: Preprocessing) -> list[Preprocessing]:
        """`base` with each change that the model and the flags allow. Unchanged, it leads."""
        fitting = [
            c for c in changes if self._task.takes_colour or not (np.ndim(c.mean) or c.color)
        ]
        forms = [self._given.filled_from(change.filled_from(base)) for change in fitting]
        return sorted(dict.fromkeys(forms), key=lambda form: form != self._given.filled_from(base))

    def by_labels(self, metric_of: Callable[[Task], Metric | None]) -> Found | None:
        """None if there are none, or if they favour no form."""
        family = self._forms([Preprocessing()], self._usual) if self._task.family else []
        likely = list(dict.fromkeys([*family, *self._scales(likely=True)]))
        swapped = [x for f in likely for x in self._forms([_RGB if f.color == "bgr" else _BGR], f)]
        forms = list(dict.fromkeys([*likely, *swapped, *self._scales(likely=False)]))
        scores = self.trial.by_labels(forms, metric_of)
        if scores is None or not scores.beats(scores.ranking[0], scores.ranking[-1], _SURE):
            return None
        best = _best(scores, _SURE if family else _LIKELY, among=len(likely))
        best = _best(scores, _SURE, usual=best)
        # A rival matters if the labels leave open that it is noticeably better.
        rivals = [
            form
            for at, form in enumerate(likely)
            if at != best and not scores.beats(best, at, _SURE, slack=2 * scores.drop)
        ]
        if rivals and not (best == 0 and (family or self._convention)):
            doubts = tuple(map(as_flags, [forms[best], *rivals]))
            return Found(forms[best], "a guess: other forms suit the labels too", doubts)
        # Where the label is a picture, a crop would be scored on another and easier part of it.
        if not self._convention and target_of(self._task) != "signal":
            forms = self._forms(_RESIZES, forms[best])
            scores = self.trial.by_labels(forms, metric_of) or scores
            best = _best(scores, _SURE)
        figure = f"{scores.name} {scores.values[best]:.3g} on {scores.samples} samples"
        return Found(forms[best], f"as no usual form does clearly better on the labels ({figure})")

    def by_boxes(self) -> Found | None:
        """None if the family's own form stands. A right form makes neighbouring cells agree."""
        own = self._given.filled_from(self._usual)
        forms = list(dict.fromkeys([own, *self._scales(likely=True)]))
        scores = self.trial.by_boxes(forms)
        if scores.samples < _FEWEST_PHOTOS:
            return None
        best, values = _best(scores, _SURE), scores.values
        if values[best] > min(_CLOSER * values[0], _MOST_DISAGREEMENT):
            return None
        reason = f"whose boxes agree better than with {self._task.family}'s usual form"
        rivals = [
            f for at, f in enumerate(forms) if at != best and not scores.beats(best, at, _SURE)
        ]
        return Found(
            forms[best], reason, tuple(map(as_flags, [forms[best], *rivals])) * bool(rivals)
        )

    def by_answers(self) -> Found:
        """Larger pixels make a model sure and wrong, so its answers only choose among one size."""
        forms = self._scales(likely=True)
        scores = self.trial.by_answers(forms) if len(self.trial.samples) >= _FEWEST_PHOTOS else None
        if scores is None or max(scores.values) < _LEAST_INFORMATION:
            if self._is_starved:
                return Found(forms[0], "as the first layer's weights suit pixels up to 255")
            doubts = tuple(map(as_flags, [*forms, self._scales(likely=False)[0]]))
            return Found(
                forms[0], "a guess: nothing states it, and the samples cannot tell", doubts
            )
        # With few classes, the photos may truly be all of one, and a wrong form tells them apart.
        best = _best(scores, _SURE) if self._classes >= _MANY_CLASSES else 0
        # The more usual a form is, the less evidence it needs.
        needed = _SURE if best else 0.0 if self._convention else _LIKELY
        rivals = [
            forms[at]
            for at in scores.ranking
            if not (scores.beats(best, at, needed) or scores.agree(best, at) >= _SAME_ANSWERS)
        ]
        if rivals:
            doubts = tuple(map(as_flags, [forms[best], *rivals]))
            return Found(forms[best], "a guess: other forms suit the photos too", doubts)
        return Found(forms[best], "the usual form whose answers tell the photos apart best")


def _from_arrays(model: Model, task: Task, given: Preprocessing, samples: Dataset) -> Found:
    """Prepared arrays are fed as they are, but `predict` and the app must prepare photos alike."""
    picture, usual = image_input(model.main), given.filled_from(task.preprocessing or UNIT)
    assert picture is not None
    arrays = [sample.arrays[model.main.inputs.index(picture)] for sample in samples.at_most(32)]
    low, high = np.min(arrays), np.max(arrays)
    scales = [s for s in (*_SMALL_FORMS, RAW) if task.takes_colour or not np.ndim(s.mean)]
    for form in (usual, *(scale.filled_from(usual) for scale in scales)):
        image = replace(task, preprocessing=form).image
        assert image is not None
        ends = (np.array([[0], [255]]) - image.mean) / image.std
        black, white = ends.min(), ends.max()
        slack = _OVERSHOOT * (white - black)
        if (
            black - slack <= low
            and high <= white + slack
            and high - low > _FILLED * (white - black)
        ):
            return Found(form, "" if form is usual else "as the range of the samples shows")
    return Found(usual)


def _best(scores: Scores, confidence: float, usual: int = 0, among: int | None = None) -> int:
    """The usual form stays, unless the best of the first `among` beats it."""
    best = next(at for at in scores.ranking if among is None or at < among)
    return best if scores.beats(best, usual, confidence) else usual


def spelled_out(form: Preprocessing) -> dict[str, Any]:
    """The options that give this form, whatever the model's own would be."""
    changed = (o.name for o in options_of(form) if getattr(form, o.name) != o.default)
    names = {"std", *changed, *form.given}
    return {o.name: getattr(form, o.name) for o in options_of(form) if o.name in names}


def as_flags(form: Preprocessing) -> str:
    options = spelled_out(form)
    words = {
        name: value if isinstance(value, str) else ",".join(f"{x:g}" for x in np.ravel(value))
        for name, value in options.items()
        if name in Preprocessing(**options).image_options
    }
    return " ".join(f"--{name.replace('_', '-')} {word}" for name, word in words.items())
