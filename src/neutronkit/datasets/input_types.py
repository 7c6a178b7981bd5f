"""Giving values the type of a model's input."""

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.frontends.base import Input
from neutronkit.graph import Array, Tensor


def as_input(tensor: Tensor) -> Input:
    """As a front end sees it."""
    quant = tensor.quant if tensor.is_quantized else None
    pair = (quant.scale, quant.zero_point) if quant else None
    return Input(tensor.name, tensor.shape, tensor.dtype, pair)


def as_input_type(values: Array, tensor: Tensor, name: str) -> Array:
    """Values of the input's own type are taken as they are; any others as real numbers."""
    if values.dtype.kind not in "biuf":
        raise NeutronKitError(f"{name}: it holds {values.dtype}. Give an array of numbers.")
    if values.dtype != tensor.dtype and not tensor.is_float:
        if np.isnan(values).any():
            raise NeutronKitError(f"{name}: it holds NaN, which {tensor.dtype} cannot.")
        if tensor.quant and tensor.dtype.kind in "iu":
            real = np.nan_to_num(values.astype(np.float32))
            with np.errstate(all="ignore"):
                values = tensor.quant.quantize(real, tensor.dtype)
        elif not _fits(values, tensor):
            raise NeutronKitError(
                f"{name}: input {tensor.name!r} takes {tensor.dtype}, which cannot hold these "
                f"values ({values.min():g} to {values.max():g}). For pixels, use --std 1."
            )
    with np.errstate(over="ignore"):
        return np.asarray(values, tensor.dtype, order="C")


def _fits(values: Array, tensor: Tensor) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.array_equal(values.astype(tensor.dtype), values))
