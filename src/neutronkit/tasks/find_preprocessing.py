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
from neutronkit.tasks.layer_statistics import is_normalized, is_starved, misfits
from neutronkit.tasks.preprocessing_trial import FEWEST_FOR_LAYERS, Scores, Trial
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
# Differences of `misfits`. In 30 trained models the right form trailed by at most 0.03.
_RULED_OUT, _REFUTED = 0.07, 0.15
_BY_LAYERS = "the statistics of its first layers"
_STANDARDIZED = "its first layers suit the data's own mean and deviation, here of a few photos"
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
    search = _Search(
        task, given, Trial(model, task, samples), task.count_classes(model.main.outputs)
    )

    def run() -> Found:
        if not task.family:
            return search.by_labels(metric_of) or search.by_answers()
        found = search.by_family()
        own = Trial(model, task, samples.at_most(8)).by_labels([stated.preprocessing], metric_of)
        fails = own and own.sign > 0 and own.values[0] < _WORKING_DETECTOR
        if own and (fails or found.doubts or found.preprocessing != stated.preprocessing):
            return search.by_labels(metric_of) or found
        return found

    def inputs() -> Iterator[object]:
        yield write_model(model), task.name, task.decoder, stated.preprocessing, given.given
        yield ((sample.arrays, sample.label) for sample in search.trial.samples)

    # For a family's few photos, the key would cost more than the answer.
    is_kept = samples.label_kinds <= {"class"} and not task.family
    return remembered("preprocessing", inputs(), run) if is_kept else run()


class _Search:
    """The usual forms for one model. In each list of them, the first is the one to beat."""

    def __init__(self, task: Task, given: Preprocessing, trial: Trial, classes: int | None) -> None:
        self._task, self._given, self.trial = task, given, trial
        self._classes = classes or 0
        self._convention = _CONVENTIONS.get(self._classes) if task.takes_colour else None
        self._usual = task.preprocessing or Preprocessing()
        if self._convention and not task.family:
            self._usual = _CENTRE.filled_from(self._convention.filled_from(self._usual))

    @cached_property
    def _is_starved(self) -> bool:
        return is_starved(self.trial.moments(self._forms([CENTRED], self._usual)[0]))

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

    @cached_property
    def _likely(self) -> list[Preprocessing]:
        """A family's own form, and the others whose values are of the size that the model takes."""
        scales = self._scales(likely=True)
        if not self._task.family:
            return scales
        own = self._given.filled_from(self._usual)
        return [own, *(form for form in scales if not self._are_alike(form, own))]

    def _are_alike(self, *forms: Preprocessing) -> bool:
        first, second = (self.trial.image(form) for form in forms)
        shift = (np.mean(first.mean) - np.mean(second.mean)) / np.mean(second.std)
        return bool(abs(shift) < 0.05 and abs(np.mean(first.std) / np.mean(second.std) - 1) < 0.05)

    @cached_property
    def _misfits(self) -> dict[Preprocessing, float]:
        """How much worse than the best each form suits the first layers. All 0 if unknown."""
        forms, moments = self._likely, self.trial.moments
        unknown = dict.fromkeys(forms, 0.0)
        if len(self.trial.samples) < FEWEST_FOR_LAYERS:
            return unknown
        if not (self._task.family or self._convention or self._is_starved):
            # Much training standardizes by its own data. Only a wide lead may suggest that.
            own = self._given.filled_from(self.trial.standardized(forms[0]))
            *others, figure = misfits([moments(form) for form in (*forms, own)])
            forms = [*forms, own] if figure + _REFUTED <= min(others) else forms
        figures = misfits([moments(form) for form in forms])
        if np.ptp(figures) < _RULED_OUT:
            return unknown
        best = self.trial.image(form := forms[int(figures.argmin())])
        halved = Preprocessing(mean=best.mean, std=tuple(2 * std for std in best.std))
        # ImageNet's form has beaten half its size already, as that is about -1 to 1.
        is_largest = self._task.takes_colour and self._are_alike(form, IMAGENET)
        if not (is_largest or is_normalized(moments(form), moments(halved.filled_from(form)))):
            return unknown
        return dict(zip(forms, (figures - figures.min()).tolist(), strict=True))

    @cached_property
    def _plausible(self) -> list[Preprocessing]:
        """The likely forms that the first layers leave open. The usual one leads if it is one."""
        usual, misfit = self._likely[0], self._misfits
        ranked = sorted(misfit, key=lambda form: (form != usual, misfit[form]))
        return [form for form in ranked if misfit[form] < _RULED_OUT]

    def _swapped(self, form: Preprocessing) -> list[Preprocessing]:
        """With the other order of the colours, if the model and the flags allow it."""
        forms = self._forms([_RGB if form.color == "bgr" else _BGR], form)
        return [other for other in forms if other != form]

    def by_labels(self, metric_of: Callable[[Task], Metric | None]) -> Found | None:
        """None if there are none, or if they favour no form."""
        plausible = self._plausible
        swapped = [other for form in plausible for other in self._swapped(form)]
        forms = [*plausible, *swapped, *self._likely, *self._scales(likely=False)]
        forms = list(dict.fromkeys(forms))
        scores = self.trial.by_labels(forms, metric_of)
        if scores is None or not scores.beats(scores.ranking[0], scores.ranking[-1], _SURE):
            return None
        is_usual = plausible[0] == self._likely[0]
        is_habit = is_usual and bool(self._task.family or self._convention)
        best = _best(scores, _SURE if is_usual and self._task.family else _LIKELY, len(plausible))
        best = _best(scores, _SURE, usual=best)
        # A rival matters if the labels leave open that it is noticeably better.
        rivals = [
            form
            for at, form in enumerate(plausible)
            if at != best and not scores.beats(best, at, _SURE, slack=2 * scores.drop)
        ]
        if rivals and not (best == 0 and is_habit):
            return _guess(forms[best], rivals, "other forms suit the labels too")
        support = f"as {_BY_LAYERS} show, and" if best == 0 and len(plausible) == 1 else "as"
        if best == 0 and plausible[0] not in self._likely:
            support = f"as {_STANDARDIZED}, and"
        # Where the label is a picture, a crop would be scored on another and easier part of it.
        if not self._convention and target_of(self._task) != "signal":
            forms = self._forms(_RESIZES, forms[best])
            scores = self.trial.by_labels(forms, metric_of) or scores
            best = _best(scores, _SURE)
        figure = f"{scores.name} {scores.values[best]:.3g} on {scores.samples} samples"
        reason = f"{support} no usual form does clearly better on the labels ({figure})"
        return Found(forms[best], reason)

    def by_family(self) -> Found:
        """A family's form is a habit. Whoever trains such a head anew may feed it otherwise."""
        own, family = self._likely[0], self._task.family
        rivals = [form for form in self._plausible if form != own]
        if self._misfits[own] >= _REFUTED:
            reason = f"{_BY_LAYERS} do not suit {family}'s usual form"
            if rivals[1:]:
                return _guess(rivals[0], rivals[1:], reason)
            return Found(rivals[0], f"as {_BY_LAYERS} show, though it is not usual for {family}")
        if own not in self._plausible:
            return _guess(own, rivals, f"it is usual for {family}, but {_BY_LAYERS} suit others")
        if not rivals:
            return Found(own, f"as is usual for {family}, and as {_BY_LAYERS} show")
        # Shapes alone say little of the code that trained a head, and most code divides by 255.
        plain = self._forms([RAW if self._is_starved else UNIT], self._usual)[0]
        if self._task.assumptions and plain in rivals:
            return _guess(own, rivals, f"it is usual for {family}, but nothing confirms it")
        advice = "If it was trained on other pixel values, give --mean and --std"
        return Found(own, f"as is usual for {family}, though nothing confirms it. {advice}")

    def by_answers(self) -> Found:
        """Larger pixels make a model sure and wrong, so its answers only choose among one size."""
        forms = self._plausible
        swapped = self._swapped(forms[0]) if self._classes >= _MANY_CLASSES else []
        scores = self._answers([*forms, *swapped])
        if scores and swapped and scores.beats(len(forms), 0, _SURE):
            forms = [self._swapped(form)[0] for form in forms]
            found = self._by_scale(forms, self._answers(forms))
            return replace(found, reason=f"{found.reason}. Its answers show the colours' order")
        found = self._by_scale(forms, scores)
        if scores and swapped and scores.beats(0, len(forms), _SURE):
            return found
        for other in self._swapped(found.preprocessing):
            advice = f"if it was trained on {str(other.color).upper()}, add --color {other.color}"
            reason = f"{found.reason}. Nothing shows the colours' order: {advice}"
            found = replace(found, reason=reason)
        return found

    def _answers(self, forms: Sequence[Preprocessing]) -> Scores | None:
        """None if there is nothing to choose, or the answers cannot tell."""
        if len(forms) == 1 or len(self.trial.samples) < _FEWEST_PHOTOS:
            return None
        scores = self.trial.by_answers(forms)
        return scores if scores and max(scores.values) >= _LEAST_INFORMATION else None

    def _by_scale(self, forms: Sequence[Preprocessing], scores: Scores | None) -> Found:
        if self._plausible[0] not in self._likely:
            return _guess(forms[0], self._likely, _STANDARDIZED)
        if len(forms) == 1:
            return Found(forms[0], f"as {_BY_LAYERS} show")
        if scores is None and self._is_starved:
            return Found(forms[0], "as the first layer's weights suit pixels up to 255")
        if scores is None:
            rivals = [*forms[1:], self._scales(likely=False)[0]]
            return _guess(forms[0], rivals, "nothing states it, and the samples cannot tell")
        # With few classes, the photos may truly be all of one, and a wrong form tells them apart.
        best = _best(scores, _SURE, len(forms)) if self._classes >= _MANY_CLASSES else 0
        # The more usual a form is, the less evidence it needs.
        is_usual = self._plausible[best] == self._likely[0]
        needed = _SURE if not is_usual else 0.0 if self._convention else _LIKELY
        rivals = [
            forms[at]
            for at in scores.ranking
            if at < len(forms)
            and not (scores.beats(best, at, needed) or scores.agree(best, at) >= _SAME_ANSWERS)
        ]
        if rivals:
            return _guess(forms[best], rivals, "other forms suit the photos too")
        return Found(forms[best], "the usual form whose answers tell the photos apart best")


def _guess(form: Preprocessing, rivals: Sequence[Preprocessing], reason: str) -> Found:
    return Found(form, f"a guess: {reason}", tuple(map(as_flags, [form, *rivals])))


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


def _best(scores: Scores, confidence: float, among: int | None = None, usual: int = 0) -> int:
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
