"""Restoration: a picture from a picture, as in super-resolution, denoising or enhancement."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import Bounds, Change, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.frontends.image import slices
from neutronkit.frontends.resampling import Size
from neutronkit.graph import Array, Graph, Links, Tensor
from neutronkit.tasks.heads.tail import origin_of
from neutronkit.tasks.portable.decoders import channels_last
from neutronkit.tasks.portable.pictures import Restorer
from neutronkit.tasks.registry import Case, Kind, Run, heeded_if
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric
from neutronkit.tasks.segment import planes_of
from neutronkit.tasks.task import Task

_OUTPUT_SCALES = ((0.0, 255.0), (127.5, 127.5), (0.0, 1.0))  # mean and std
_LEAST_ERROR = 255**2 / 1e6  # so that equal pictures have 60 dB
_LEAST_CORRELATION = 0.5
_WINDOW = 7
_SSIM_FLOORS = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_MASK_ENDINGS = ("ARG_MAX", "SOFTMAX", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """Only super-resolution is sure: three planes of the input's size could be three classes."""
    if (task := _as_restoration(blank, graph.outputs)) is None or is_wanted:
        return task
    assert blank.image is not None
    output = graph.outputs[0]
    planes, last = planes_of(output, blank.image.size), origin_of(output, Links(graph))
    if not planes or planes.count != len(blank.image.mean) or len(graph.outputs) > 1:
        return None
    if planes.stride > 1 or last is None or last.kind in _MASK_ENDINGS:
        return None
    return replace(task, is_guess=planes.stride == 1)


def _as_restoration(blank: Task, outputs: Sequence[Tensor]) -> Task | None:
    planes = planes_of(outputs[0], blank.size) if blank.size and outputs else None
    if planes is None or planes.count not in (1, 3):
        return None
    decoder = Restorer(0, planes.channels_first)
    task = replace(blank, name="restore", is_guess=False, has_head=False, names=(), decoder=decoder)
    return settle(task, ())


def settle(task: Task, runs: Iterable[Run]) -> Task:
    """The output's scale is the input's, unless another gives much more like the photos."""
    decoder, image = task.decoder, task.image
    if not isinstance(decoder, Restorer) or image is None:
        return task
    own = (
        [(image.mean, image.std)]
        if np.ptp(image.mean) or np.ptp(image.std)
        else [(image.mean[:1], image.std[:1])]
    )
    scales = [*own, *(((mean,), (std,)) for mean, std in _OUTPUT_SCALES)]
    is_bgr = image.color == "bgr"
    readings = [
        replace(task, decoder=replace(decoder, mean=mean, std=std, is_bgr=is_bgr))
        for mean, std in scales
    ]
    errors = np.zeros(len(readings))
    for outputs, sample in runs:
        for at, reading in enumerate(readings if sample.photo else ()):
            assert sample.photo is not None
            answer = Answer(reading, outputs, sample)
            found = _pixels(answer)
            errors[at] += _squared_error(found, _fitted(sample.photo.read(), answer, found))
    errors[0] /= 2
    return readings[int(errors.argmin())]


class Quality(NamedTuple):
    psnr: float
    ssim: float
    flat_psnr: float
    """What a picture of the label's mean grey would score."""


class PSNR(DecodedMetric):
    """The mean over the pictures, in 8 bits and over all channels."""

    name = "PSNR"
    unit = "dB"
    # Rounding noise at 43 dB costs a model of 30 dB its 0.2.
    bounds = Bounds(drop=0.2, against_float=(43, 36, 22))

    def __init__(self, task: Task, reference: Task | None, enlarged: Size | None) -> None:
        super().__init__(task, reference)
        self._enlarged = enlarged

    def truth(self, sample: Sample) -> Array | None:
        """A photo that is as large as a super-resolution's output is its own label."""
        if sample.signal:
            label = np.atleast_3d(sample.signal.read())[..., :3]
            white = (
                65535
                if label.dtype == np.uint16
                else 1
                if label.dtype.kind == "f" and label.max() < 2
                else 255
            )
            return np.asarray(np.rint(label * np.float32(255 / white)).clip(0, 255), np.uint8)
        photo, size = sample.photo, self._enlarged
        is_large = photo and size and photo.width >= size[0] and photo.height >= size[1]
        return photo.read() if photo and is_large else None

    def record(self, answer: Answer, truth: Array | Answer) -> Quality:
        found = _pixels(answer)
        label = _pixels(truth) if isinstance(truth, Answer) else _fitted(truth, answer, found)
        return Quality(_psnr(found, label), ssim(found, label), _psnr(label, label.mean()))

    def summary(self, records: Sequence[Quality]) -> Summary:
        return super().summary([quality.psnr for quality in records])

    def other_figures(self, records: Sequence[Quality]) -> dict[str, float]:
        return {"SSIM x 100": 100 * float(np.mean([quality.ssim for quality in records]))}

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        if (floats := card.against_labels[0]) and sum(x.psnr - x.flat_psnr for x in floats) < 0:
            yield Finding("float_no_better_than_mean", "unknown")

    def change(self, expected: Answer, found: Answer) -> Change:
        return Change(_squared_error(_pixels(expected), _pixels(found)))


def _pixels(answer: Answer) -> Array:
    if "pixels" not in answer.kept:
        answer.kept["pixels"] = answer.decode(answer.photo).pixels
    return np.asarray(answer.kept["pixels"])


def _fitted(label: Array, answer: Answer, found: Array) -> Array:
    """The part of the label that the model saw, at the output's size and in its colours."""
    image = answer.task.image
    assert image is not None
    seen = label[slices(image.place((label.shape[1], label.shape[0])).source)]
    size, channels = (found.shape[1], found.shape[0]), found.shape[2]
    color = "grey" if channels == 1 else "rgb"
    plain = replace(image, size=size, mean=(0,) * channels, color=color, resize="stretch", crop=1)
    return plain.fit(seen)


def _psnr(first: Array, second: Array) -> float:
    return 10 * math.log10(255**2 / _squared_error(first, second))


def _squared_error(first: Array, second: Array) -> float:
    return max(float(np.square(first - second.astype(np.float32)).mean()), _LEAST_ERROR)


def ssim(first: Array, second: Array) -> float:
    """Structural similarity, in uniform windows of 7x7 as scikit-image has it by default."""
    window = min(_WINDOW, *first.shape[:2])

    def local_mean(values: Array) -> Array:
        for _ in range(2):  # whole numbers, so the sums are exact
            rows = len(values) - window + 1
            values = np.swapaxes(sum(values[at : at + rows] for at in range(window)), 0, 1)
        return values / np.float32(window**2)

    x, y = first.astype(np.int32), second.astype(np.int32)
    mx, my, squares, products = map(local_mean, (x, y, x * x + y * y, x * y))
    unbiased, (c1, c2) = window**2 / max(window**2 - 1, 1), _SSIM_FLOORS
    variances, covariance = unbiased * (squares - mx**2 - my**2), unbiased * (products - mx * my)
    brightness = (2 * mx * my + c1) / (mx**2 + my**2 + c1)
    return float(np.mean(brightness * (2 * covariance + c2) / (variances + c2)))


def metric(case: Case) -> Metric:
    size, enlarged = case.task.size, None
    if size and (planes := planes_of(case.outputs[0], size)) and planes.stride < 1:
        enlarged = round(size[0] / planes.stride), round(size[1] / planes.stride)
    return heeded_if(case.is_trusted, PSNR(case.task, case.reference, enlarged))


def metric_from_labels(case: Case) -> Metric | None:
    has_pairs = "signal" in case.samples.label_kinds
    task = _as_restoration(case.task, case.outputs) if has_pairs else None
    return metric(replace(case, task=task, is_trusted=True)) if task else None


def resembles_input(task: Task, outputs: Outputs, sample: Sample) -> bool:
    """Three planes of the input's size could also be normals, or classes."""
    assert isinstance(task.decoder, Restorer) and task.image is not None
    fed = next(array for array in sample.arrays if array.shape == task.image_shape)
    before = channels_last(fed, task.image.layout == "nchw").mean(axis=-1)
    after = channels_last(outputs[0], task.decoder.channels_first).mean(axis=-1)
    if before.shape != after.shape or not (before.std() and after.std()):
        return False
    return bool(np.corrcoef(before.ravel(), after.ravel())[0, 1] > _LEAST_CORRELATION)


KIND = Kind(
    recognise, metric, metric_from_labels, target="signal", settle=settle, evidence=resembles_input
)
