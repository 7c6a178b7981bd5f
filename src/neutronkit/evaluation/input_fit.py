"""Whether samples suit the range that a quantized model's inputs were calibrated for."""

from neutronkit.datasets import Dataset, input_ranges
from neutronkit.evaluation.pair import matching_order
from neutronkit.evaluation.results import Remedy
from neutronkit.graph import Tensor

_MOST_CLIPPED = 0.3  # of the samples' range
_LEAST_USED = 1 / 8  # of the model's


def input_misfit(samples: Dataset, fed: list[Tensor], inputs: list[Tensor]) -> Remedy | None:
    """The first of `inputs` that the samples, which were read for `fed`, overflow or hardly use."""
    order = matching_order(inputs, fed)
    if order is None or not any(tensor.is_quantized for tensor in inputs):
        return None
    ranges = input_ranges(samples, fed)
    for tensor, seen in zip(inputs, (ranges[at] for at in order), strict=True):
        if tensor.quant is None or tensor.is_float or not 0 < seen.max - seen.min < 1e4:
            continue  # a wider range is that of a mask, which is clipped on purpose
        low, high = tensor.quant.span(tensor.dtype)
        shared = min(high, seen.max) - max(low, seen.min)
        if shared < max((1 - _MOST_CLIPPED) * (seen.max - seen.min), _LEAST_USED * (high - low)):
            return Remedy("same_preprocessing", {"seen": str(seen), "low": low, "high": high})
    return None
