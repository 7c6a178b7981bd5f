"""Metrics for models that listen without a break: keywords, and voice detection."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from neutronkit.datasets import Frame, Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding, Grade
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.frontends.audio import AudioFeatures, keywords
from neutronkit.graph import Array
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.portable.results import Classes
from neutronkit.tasks.registry import Case
from neutronkit.tasks.scoring.auc import AUC, Scored
from neutronkit.tasks.task import Task

_EARLY, _LATE = 0.5, 1.0  # the seconds by which a detection may lie outside its word
_FEWEST_WORDS, _FEWEST_IF_CLOSE, _CLOSE = 100, 8, 0.1
_KEYWORD_PRESETS = ("mlperf-kws", "mlperf-sww", "micro-speech", "microwakeword")
_VOICE = re.compile(r"speech|voice|talk", re.IGNORECASE)


class Run(NamedTuple):
    """One frame's answer, and what it should be."""

    frame: Frame
    answer: Any
    truth: Any


def frame_of(sample: Sample) -> Frame:
    """A clip among recordings is a recording of one frame."""
    return sample.frame or Frame(hash(sample.name), 0, ())


def stretches(runs: Sequence[Run]) -> Iterator[range]:
    """The indices of each series of consecutive frames."""
    start = 0
    keys = ((run.frame.recording, run.frame.number - at) for at, run in enumerate(runs))
    for _, group in groupby(keys):
        yield range(start, start := start + len(list(group)))


class _Events(NamedTuple):
    places: Array
    """The index of each word's first frame."""
    missed: Array
    false_accepts: int


class Keywords(Metric):
    """The share of the words that the firmware's smoothing and threshold would miss."""

    task = "classify"
    name = "missed words"
    unit = POINTS
    higher_is_better = False
    bounds = Bounds(drop=2, chance=100, against_float=(5, 15, 50), needs_clean_outputs=True)

    def __init__(self, task: Task, how: AudioFeatures, names: Sequence[str]) -> None:
        self._task, self._how, self._names = task, how, names
        self.outputs_read = task.outputs_read

    def answer(self, outputs: Outputs, sample: Sample) -> tuple[Frame, Array]:
        return frame_of(sample), _probabilities(self._task, outputs)

    def as_truth(self, answer: tuple[Frame, Array]) -> Array:
        return answer[1]

    def record(self, answer: tuple[Frame, Array], truth: int | Array) -> Run:
        return Run(*answer, truth)

    def summary(self, records: Sequence[Run]) -> Summary:
        places, missed, _ = self._events(records)
        return lambda n: (
            100 * (n[places] @ missed) / n[places].sum() if n[places].any() else math.nan
        )

    def other_figures(self, records: Sequence[Run]) -> dict[str, float]:
        hours = len(records) * self._how.seconds / 3600
        return {"false accepts per hour": self._events(records).false_accepts / hours}

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        before, after = map(self._events, card.records)
        added = after.false_accepts - before.false_accepts
        if added > max(1, before.false_accepts / 4):
            is_sure = added > 2 * math.sqrt(after.false_accepts + before.false_accepts)
            grade: Grade = "degraded" if is_sure else "unknown"
            figures = {"before": before.false_accepts, "after": after.false_accepts}
            figures["seconds"] = round(len(card.records[0]) * self._how.seconds)
            yield Finding("false_accepts", grade, figures, excess=added)
        ours, theirs = (np.array([run.answer for run in side]) for side in card.records)
        is_close = np.quantile(np.abs(ours - theirs).max(1), 0.99) < _CLOSE
        if (words := len(before.places)) < (
            fewest := _FEWEST_IF_CLOSE if is_close else _FEWEST_WORDS
        ):
            yield Finding("too_few_words", "unknown", {"words": words, "fewest": fewest})

    def _events(self, records: Sequence[Run]) -> _Events:
        places, missed, false_accepts = [], [], 0
        early, late = (math.ceil(seconds / self._how.seconds) for seconds in (_EARLY, _LATE))
        for stretch in stretches(records):
            runs = records[stretch.start : stretch.stop]
            fired = keywords.detect(self._how, np.array([run.answer for run in runs]), self._names)
            for first, last, word in self._words([run.truth for run in runs]):
                hits = [
                    (at, c) for at, c in fired if c == word and first - early <= at <= last + late
                ]
                fired = [event for event in fired if event not in hits[:1]]
                places.append(stretch.start + first)
                missed.append(not hits)
            false_accepts += len(fired)
        return _Events(np.array(places, np.intp), np.array(missed, float), false_accepts)

    def _words(self, truths: Sequence[Any]) -> Iterator[tuple[int, int, int]]:
        """Each word's first and last frame, and its class. The truths are labels or scores."""
        if isinstance(truths[0], np.ndarray):
            fired = keywords.detect(self._how, np.array(truths), self._names)
            yield from ((at, at, word) for at, word in fired)
            return
        for word, group in groupby(range(len(truths)), truths.__getitem__):
            if word >= len(self._names) or keywords.is_keyword(self._names[word]):
                frames = list(group)
                yield frames[0], frames[-1], word


class VoiceAUC(AUC):
    task = "classify"

    def __init__(self, task: Task, how: AudioFeatures, *, has_labels: bool) -> None:
        super().__init__(lambda x, _: _probabilities(task, x)[1], has_labels=has_labels)
        self._block = math.ceil(1 / how.seconds)
        self.outputs_read = task.outputs_read

    def summary(self, records: Sequence[Scored]) -> Summary:
        # Neighbouring frames are alike, so in a bootstrap each counts as its block's first does.
        area, starts = (
            super().summary(records),
            np.arange(len(records)) // self._block * self._block,
        )
        return lambda counts: area(counts[starts])


def stream_metric(case: Case) -> Metric | None:
    """For a classifier whose samples are the consecutive frames of recordings of sound."""
    task, how, samples = case.task, case.task.front_end, case.samples
    if not isinstance(how, AudioFeatures) or "numbers" in samples.label_kinds:
        return None
    scalars = [at for at, output in enumerate(case.outputs) if output.size == 1]
    if scalars and not task.is_decoded:
        task = replace(task, decoder=Classifier(scalars[0], "none"))
    is_long = len(samples) >= 2 * keywords.averaged_runs(how) * len(samples.recordings())
    if not isinstance(task.decoder, Classifier) or not is_long or samples[0].frame is None:
        return None
    is_spotter, names = how.origin in _KEYWORD_PRESETS, task.names
    if case.outputs[task.decoder.output].size <= 2:
        names = names or ("background", "word" if is_spotter else "voice")
        if _VOICE.search(names[-1]):
            return VoiceAUC(task, how, has_labels=len(set(samples.labels) - {None}) > 1)
    has_background = not all(map(keywords.is_keyword, names))
    return Keywords(task, how, names) if is_spotter or has_background else None


def _probabilities(task: Task, outputs: Outputs) -> Array:
    result = task.decode(outputs)
    assert isinstance(result, Classes)
    return result.scores
