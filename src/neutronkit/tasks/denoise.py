"""Noise suppression: sound in, and cleaner sound out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Frame, Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Bounds, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.graph import Array, Graph
from neutronkit.tasks.portable.denoise import Denoiser
from neutronkit.tasks.registry import Case, Kind
from neutronkit.tasks.scoring.streams import Run, frame_of, stretches
from neutronkit.tasks.task import Task

_HIGHEST_DB = 100.0
_BLOCK_SECONDS = 0.25

Heard = tuple[Array, Array]
"""The stretch of sound behind a frame, and the model's output for it."""


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """The graph does not show that it takes sound. Only the user or the samples do."""
    sizes = {tensor.size for tensor in graph.inputs}
    alike = [at for at, output in enumerate(graph.outputs) if output.size in sizes]
    if not is_wanted or not alike:
        return None
    # The others are states.
    output = next((at for at in alike if graph.outputs[at].size == graph.inputs[0].size), alike[0])
    return replace(blank, name="denoise", names=(), decoder=Denoiser(output))


class SISNR(Metric):
    """The scale-invariant signal-to-noise ratio of each recording, averaged."""

    task = "denoise"
    name = "SI-SNR"
    unit = "dB"
    bounds = Bounds(drop=0.5, chance=None, against_float=(25, 18, 8))

    def __init__(self, how: AudioFeatures, output: int) -> None:
        self._how, self._output = how, output
        self.outputs_read = (output,)

    def answer(self, outputs: Outputs, sample: Sample) -> tuple[Frame, Heard]:
        assert sample.sound is not None
        return frame_of(sample), (
            sample.sound,
            outputs[self._output],
        )

    def truth(self, sample: Sample) -> Array | None:
        return None if sample.signal is None else sample.signal.read()

    def as_truth(self, answer: tuple[Frame, Heard]) -> Heard:
        return answer[1]

    def record(self, answer: tuple[Frame, Heard], truth: Array | Heard) -> Run:
        return Run(*answer, truth)

    def summary(self, records: Sequence[Run]) -> Summary:
        recordings = [self._sums(records, stretch) for stretch in stretches(records)]

        def mean(counts: Array) -> float:
            figures = [_si_snr(*(counts[starts] @ sums)) for starts, sums in recordings]
            heard = [figure for figure in figures if not math.isnan(figure)]
            return float(np.mean(heard)) if heard else math.nan

        return mean

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        if card.records is card.against_labels and card.figures(card.records)[0] < 0:
            yield Finding("float_misses_targets", "unknown")

    def _sums(self, records: Sequence[Run], stretch: range) -> tuple[Array, Array]:
        """For the bootstrap: each block's first frame, and the inner products over that block."""
        runs = records[stretch.start : stretch.stop]
        found, truths = self._sound([run.answer for run in runs]), [run.truth for run in runs]
        clean = self._sound(truths) if isinstance(truths[0], tuple) else np.concatenate(truths)
        step = self._how.stride * self._how.hop
        # The last frames reach beyond this stretch of sound.
        length = min(len(found), len(clean)) - (self._how.span - self._how.hop)
        starts = np.arange(0, max(length, 1) / step, math.ceil(_BLOCK_SECONDS / self._how.seconds))
        a, b = (np.ravel(x)[: max(length, 1)].astype(np.float64) for x in (clean, found))
        a, b = a - a.mean(), np.nan_to_num(b - b.mean())
        sums = np.add.reduceat(np.c_[a * a, a * b, b * b], starts.astype(np.intp) * step)
        return stretch.start + starts.astype(np.intp), sums

    def _sound(self, heard: Sequence[Heard]) -> Array:
        sounds, outputs = zip(*heard, strict=True)
        return self._how.restore(np.concatenate(sounds), outputs)


def _si_snr(clean: float, shared: float, found: float) -> float:
    """From the inner products of the clean sound and the model's. NaN for silence."""
    if clean <= 0:
        return math.nan
    signal = shared**2 / clean
    floor = 10 ** (-_HIGHEST_DB / 10)
    return 10 * math.log10(max(signal / max(found - signal, floor * signal, 1e-300), floor))


def metric(case: Case) -> Metric:
    if found := metric_from_labels(case):
        return found
    raise NeutronKitError(
        "--task denoise is judged on sound. Give --dataset recordings, and --features the model's "
        "stft or waveform, with inputs that follow each other without overlap."
    )


def metric_from_labels(case: Case) -> Metric | None:
    """Sound goes in, and as many values come out."""
    how = case.task.front_end
    if not isinstance(how, AudioFeatures) or how.features not in ("stft", "waveform"):
        return None
    states = {state.output for state in case.samples.states}
    sizes = {at: output.size for at, output in enumerate(case.outputs) if at not in states}
    alike = [at for at, size in sizes.items() if size == how.positions.size]
    is_autoencoder = case.task.name == "anomaly" and not states
    if not alike or how.stride != how.frames or is_autoencoder or case.samples[0].sound is None:
        return None
    return SISNR(how, alike[0])


KIND = Kind(recognise, metric, metric_from_labels, target="signal")
