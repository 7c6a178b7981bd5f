"""Refusing calibration data that no real use of the model could give."""

from collections.abc import Mapping

import numpy as np

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import HUGE, Range
from neutronkit.quantizer.calibrate.saturation import selects
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.arithmetic import as_affine
from neutronkit.quantizer.patterns.mask_paths import may_hold_masks
from neutronkit.quantizer.patterns.tolerance import LAYERS

_LEAST_SCALE = 1e-12
_SETTING_SIZE = 4  # an input this small is a setting, such as a rate or a picture's size
_LEAST_PIXELS = 16
_CHECK = "Check the files and their preprocessing"
_USES_MASK = {"CAST", "LOG", "SHAPE", *kinds.COMPARISONS, *kinds.REDUCTIONS}


def check_ranges(graph: Graph, histograms: Mapping[Tensor, Histogram]) -> None:
    """A constant is fine as a mask or a setting, beside an input that varies."""
    links, masks = Links(graph), may_hold_masks(graph)
    inputs = {
        t: Range(histograms[t].low, histograms[t].high)
        for t in computed(graph.inputs)
        if t.size and t in histograms
    }
    constant = [tensor for tensor, seen in inputs.items() if seen.low == seen.high]
    for tensor, seen in inputs.items():
        name = f"calibration cannot be real: input {tensor.name!r}"
        is_alone = len(constant) == len(graph.inputs)
        if tensor in constant and (
            is_alone or not _may_be_constant(tensor, seen.low, links, masks)
        ):
            others = (
                ". If it never changes, fix it with --set-input-value. If it is a streaming "
                "model's state, name it with --state INPUT:OUTPUT"
            )
            raise NeutronKitError(
                f"{name} is {seen.low:g} throughout every sample. {_CHECK}"
                f"{others * (len(graph.inputs) > 1)}."
            )
        if tensor not in constant and _is_one_colour(tensor, histograms[tensor]):
            raise NeutronKitError(f"{name} is one flat colour in every sample. {_CHECK}.")
        if 0 < seen.width / 255 < _LEAST_SCALE:
            raise NeutronKitError(
                f"{name} spans only {seen}, which would need a scale of {seen.width / 255:.1g}. "
                f"{_CHECK}: integers that are read as float32 look like this."
            )
        if seen.magnitude >= HUGE and any(op.kind in LAYERS for op in _readers(tensor, links)):
            raise NeutronKitError(
                f"{name} spans {seen}. {_CHECK}: bytes of another type that are read as float32 "
                "look like this."
            )


def check_samples(graph: Graph, dataset: Dataset) -> None:
    """A profile cannot show that the samples are blank pictures with a mean for each channel."""
    largest = max(range(len(graph.inputs)), key=lambda at: graph.inputs[at].size)
    tensor, axis = graph.inputs[largest], _colour_axis(graph.inputs[largest])
    if axis is not None and all(_is_flat(sample.arrays[largest], axis) for sample in dataset):
        first = dataset[0]
        if all(np.array_equal(s.arrays[largest], first.arrays[largest]) for s in dataset):
            raise NeutronKitError(
                f"calibration cannot be real: input {tensor.name!r} is the same blank picture in "
                f"every sample, such as {first.name}. {_CHECK}."
            )


def _colour_axis(tensor: Tensor) -> int | None:
    axes = [axis for axis in (3, 1) if tensor.rank == 4 and tensor.shape[axis] == 3]
    return axes[0] if axes and tensor.size >= 3 * _LEAST_PIXELS else None


def _is_flat(picture: Array, axis: int) -> bool:
    """Whether it has one colour, or two with a letterbox's bars."""
    return all(len(np.unique(plane)) <= 2 for plane in np.moveaxis(picture, axis, 0))


def _is_one_colour(tensor: Tensor, seen: Histogram) -> bool:
    """Three values, each in a third of the places, are one colour after normalization."""
    counts = seen.counts[seen.counts > 0]
    is_picture = _colour_axis(tensor) is not None and len(seen.counts) > 3
    return is_picture and len(counts) == 3 and bool(np.ptp(counts) < 1e-3 * counts.max())


def _may_be_constant(tensor: Tensor, value: float, links: Links, masks: set[Tensor]) -> bool:
    """Samples without padding have a mask of ones, and single sentences token types of zero."""
    if tensor.size <= _SETTING_SIZE or not links.users(tensor):
        return True
    if value not in (0, 1):
        return False
    return tensor in masks or all(
        op.kind in (*_USES_MASK, "MUL", "DIV") or op.output in masks
        for op in _readers(tensor, links)
    )


def _readers(tensor: Tensor, links: Links) -> list[Op]:
    """The first operators that do more with it than move or rescale it."""
    tensors, readers = [tensor], dict[Op, None]()
    for x in tensors:
        for op in links.users(x):
            if selects(op) or as_affine(op):
                tensors += (result for result in op.outputs if result not in tensors)
            elif op.outputs:
                readers[op] = None
    return list(readers)
