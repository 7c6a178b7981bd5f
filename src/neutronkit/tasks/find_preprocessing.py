"""Choosing a picture's preprocessing: from what is stated, or else from a trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Model
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.image_input import CENTRED, IMAGENET, RAW, UNIT, image_input
from neutronkit.tasks.preprocessing_trial import Scores, Trial
from neutronkit.tasks.task import Task

_CAFFE = Preprocessing(mean=(103.939, 116.779, 123.68), std=1, color="bgr")
_SMALL_FORMS, _LARGE_FORMS = (UNIT, CENTRED, IMAGENET), (RAW, _CAFFE)
_RGB, _BGR = Preprocessing(color="rgb"), Preprocessing(color="bgr")
_CENTRE = Preprocessing(resize="crop", crop=0.875)
# By the number of classes: PyTorch's and TensorFlow's habits for ImageNet.
_CONVENTIONS = {1000: IMAGENET, 1001: CENTRED}
_RESIZES = (
    Preprocessing(),
    *(Preprocessing(resize=resize, crop=1) for resize in ("stretch", "crop", "letterbox", "line")),
)
_LIKELY, _SURE = 0.68, 0.95  # confidence levels
_WORKING_DETECTOR = 15  # mAP
_OVERSHOOT, _FILLED = 0.1, 0.55  # of a form's range, by arrays that were prepared in it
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
    if (
        task.image is None
        or samples.is_random
        or task.preprocessing_source
        or given.given & {"mean", "std"}
    ):
        return stated
    if samples[0].photo is None:
        return _from_arrays(model, task, given, samples)
    usual, channels = task.preprocessing or Preprocessing(), len(task.image.mean)
    convention = _CONVENTIONS.get(task.count_classes(model.main.outputs) or 0)
    if convention and channels == 3 and not task.family:
        usual = _CENTRE.filled_from(convention.filled_from(usual))

    def forms_of(changes: Sequence[Preprocessing], base: Preprocessing) -> list[Preprocessing]:
        """Each once, and `base` first if it is among them."""
        fitting = [c for c in changes if channels == 3 or not (np.ndim(c.mean) or c.color)]
        forms = [given.filled_from(change.filled_from(base)) for change in fitting]
        return sorted(dict.fromkeys(forms), key=lambda form: form != given.filled_from(base))

    trial = Trial(model, task, samples)
    if task.family:  # only labels overrule it, and only if it fails them
        own = trial.by_labels([stated.preprocessing], metric_of)
        if own is None or own.values[0] >= _WORKING_DETECTOR:
            return stated
    is_starved = trial.is_starved(forms_of([CENTRED], usual)[0])
    sizes = (_LARGE_FORMS, _SMALL_FORMS) if is_starved else (_SMALL_FORMS, _LARGE_FORMS)
    likely, others = (forms_of(scales, usual) for scales in sizes)
    plain = [stated.preprocessing] * bool(task.family) + likely
    swapped = [x for f in likely for x in forms_of([_RGB if f.color == "bgr" else _BGR], f)]
    forms = [*plain, *(form for form in (*swapped, *others) if form not in plain)]
    scores = trial.by_labels(forms, metric_of)
    if scores and scores.beats(scores.ranking[0], scores.ranking[-1], _SURE):
        best = forms[
            _best(
                scores,
                _SURE,
                usual=_best(scores, _SURE if task.family else _LIKELY, among=len(plain)),
            )
        ]
        forms = list(
            {replace(task, preprocessing=f).image: f for f in forms_of(_RESIZES, best)}.values()
        )
        scores = trial.by_labels(forms, metric_of) or scores
        at = _best(scores, _SURE)
        figure = f"{scores.name} {scores.values[at]:.3g} on {scores.samples} samples"
        return Found(forms[at], f"the best of the usual forms on the labels ({figure})")
    if task.family:
        return stated
    # Larger pixels make a model sure and wrong, so its answers only choose among one size.
    return _from_answers(trial.by_answers(likely), likely, others, is_starved, bool(convention))


def _from_answers(
    scores: Scores | None,
    forms: Sequence[Preprocessing],
    others: Sequence[Preprocessing],
    is_starved: bool,
    is_convention: bool,
) -> Found:
    if scores is None or max(scores.values) < _LEAST_INFORMATION:
        if is_starved:
            return Found(forms[0], "as the first layer's weights suit pixels up to 255")
        doubts = tuple(map(as_flags, [*forms, others[0]]))
        return Found(
            forms[0], "a guess, as nothing states it and the samples do not show it", doubts
        )
    best = _best(scores, _SURE)
    # The more usual a form is, the less evidence it needs.
    needed = _SURE if best else 0.0 if is_convention else _LIKELY
    rivals = [
        forms[at]
        for at in scores.ranking
        if not (scores.beats(best, at, needed) or scores.agree(best, at) >= _SAME_ANSWERS)
    ]
    if rivals:
        doubts = tuple(map(as_flags, [forms[best], *rivals]))
        return Found(
            forms[best], "a guess, as other forms tell the photos apart about as well", doubts
        )
    return Found(forms[best], "the usual form whose answers tell the photos apart best")


def _from_arrays(model: Model, task: Task, given: Preprocessing, samples: Dataset) -> Found:
    """Prepared arrays are fed as they are, but `predict` and the app must prepare photos alike."""
    picture, usual = image_input(model.main), given.filled_from(task.preprocessing or UNIT)
    assert picture is not None
    arrays = [sample.arrays[model.main.inputs.index(picture)] for sample in samples.at_most(32)]
    low, high = np.min(arrays), np.max(arrays)
    scales = [s for s in (*_SMALL_FORMS, RAW) if 3 in picture.shape or not np.ndim(s.mean)]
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


def as_flags(form: Preprocessing) -> str:
    mean, std = (",".join(f"{x:g}" for x in np.ravel(v)) for v in (form.mean, form.std))
    color = " --color bgr" if form.color == "bgr" else ""
    return f"--mean {mean} " * (mean != "0") + f"--std {std}{color}"
