"""Choosing a picture's preprocessing: from what is stated, or else from a trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Model
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.image_input import CENTRED, IMAGENET, RAW, UNIT, form_of_range, image_input
from neutronkit.tasks.preprocessing_trial import Scores, Trial
from neutronkit.tasks.task import Task

_CAFFE = Preprocessing(mean=(103.939, 116.779, 123.68), std=1, color="bgr")
_SMALL_FORMS, _LARGE_FORMS = (UNIT, CENTRED, IMAGENET), (RAW, _CAFFE)
_CENTRE = Preprocessing(resize="crop", crop=0.875)
# By the number of classes: PyTorch's and TensorFlow's habits for ImageNet.
_CONVENTIONS = {1000: IMAGENET, 1001: CENTRED}
_VARIATIONS = (
    *(Preprocessing(color=color) for color in ("rgb", "bgr")),
    *(Preprocessing(resize=resize, crop=1) for resize in ("stretch", "crop", "letterbox")),
)
_LIKELY, _SURE = 0.68, 0.95  # confidence levels
_SAME_ANSWERS = 0.95
_LEAST_INFORMATION = 0.05  # nats; below it, the model says the same of every photo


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
        return Found(filled, f"as {task.preprocessing_source} states")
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
    if task.image is None or stated.reason or given.given & {"mean", "std"}:
        return stated
    if samples[0].photo is None:
        return _from_arrays(model, stated, samples)
    usual = task.preprocessing or Preprocessing()
    convention = _CONVENTIONS.get(task.count_classes(model.main.outputs) or 0)
    usual = _CENTRE.filled_from(convention.filled_from(usual)) if convention else usual

    def forms_of(scales: Sequence[Preprocessing]) -> list[Preprocessing]:
        fitting = [s for s in scales if np.size(s.mean) in (1, channels)]
        forms = [given.filled_from(scale.filled_from(usual)) for scale in fitting]
        return sorted(dict.fromkeys(forms), key=lambda form: form != given.filled_from(usual))

    channels, trial = len(task.image.mean), Trial(model, task, samples)
    is_starved = trial.is_starved(forms_of([CENTRED])[0])
    likely, others = map(forms_of, (_SMALL_FORMS, _LARGE_FORMS)[:: -1 if is_starved else 1])
    forms = [*likely, *others]
    scores = trial.by_labels(forms, metric_of)
    if scores and scores.beats(scores.ranking[0], scores.ranking[-1], _SURE):
        best = _best(scores, _LIKELY)
        changes = [given.filled_from(change.filled_from(forms[best])) for change in _VARIATIONS]
        changes = [form for form in changes if channels == 3 or form.color == forms[best].color]
        forms = list(
            {replace(task, preprocessing=f).image: f for f in [forms[best], *changes]}.values()
        )
        final = trial.by_labels(forms, metric_of) or scores
        at = _best(final, _SURE)
        figure = f"{final.name} {final.values[at]:.3g} on {final.samples} samples"
        return Found(forms[at], f"which suits the labels best of the usual forms: {figure}")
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
        return Found(forms[0], "a guess: nothing states it, and the samples do not show it", doubts)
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
        return Found(forms[best], "a guess: other forms give as telling answers", doubts)
    return Found(forms[best], "which gives the most telling answers of the usual forms")


def _from_arrays(model: Model, stated: Found, samples: Dataset) -> Found:
    """Prepared arrays are fed as they are, but `predict` and the app must prepare photos alike."""
    picture = image_input(model.main)
    assert picture is not None
    arrays = [sample.arrays[model.main.inputs.index(picture)] for sample in samples.at_most(32)]
    form = form_of_range(float(np.min(arrays)), float(np.max(arrays)))
    if form is None or (np.ndim(form.mean) and 3 not in picture.shape):
        return stated
    return Found(form.filled_from(stated.preprocessing))


def _best(scores: Scores, confidence: float) -> int:
    """The first form is the usual one, and stays unless another beats it."""
    best = scores.ranking[0]
    return best if scores.beats(best, 0, confidence) else 0


def as_flags(form: Preprocessing) -> str:
    mean, std = (",".join(f"{x:g}" for x in np.ravel(v)) for v in (form.mean, form.std))
    color = " --color bgr" if form.color == "bgr" else ""
    return f"--mean {mean} " * (mean != "0") + f"--std {std}{color}"
