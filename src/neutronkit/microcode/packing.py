"""Weights in the layout that Conv and Depthwise jobs read.

A block holds all that 16 output channels need, so any run of blocks serves a job for those
channels. It starts with four rows of 16 int32:

    bias          for int16 input, the low half of an int64
    weight sum    for int16 input, the high half of the bias
    multiplier    for FLOAT64 rounding, the low half of a float64
    shift         for FLOAT64 rounding, its high half

Steps of 64 bytes follow: 4 int8 weights for each of the 16 channels. That is the operand of x86's
VNNI and of Arm's sdot alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

BLOCK_CHANNELS = 16
STEP_DEPTH = 4

#: For FLOAT64 rounding the real factors, else (multipliers, shifts). One value or one a channel.
Scales = tuple[ArrayLike, ArrayLike] | NDArray[np.float64] | float


class PackedWeights(NamedTuple):
    #: One row of bytes for each block.
    blocks: NDArray[np.int8]
    #: The job's `weight_zero_point`. It differs from the tensor's if that was uint8.
    zero_point: int


def pack_conv(
    weights: NDArray[Any],
    bias: ArrayLike | None,
    scales: Scales,
    *,
    zero_point: int = 0,
    groups: int = 1,
    int16_input: bool = False,
) -> PackedWeights:
    """Pack int8 or uint8 weights of shape (outputs, ...), such as OHWI.

    A channel's weights keep their order. Each group starts a new block.
    """
    signed, zero_point = _signed(weights, zero_point)
    rows = _padded(signed.reshape(len(signed), -1), 1, STEP_DEPTH)
    return PackedWeights(_blocks(rows, bias, scales, groups, int16_input), zero_point)


def pack_depthwise(
    weights: NDArray[Any],
    bias: ArrayLike | None,
    scales: Scales,
    *,
    zero_point: int = 0,
    int16_input: bool = False,
) -> PackedWeights:
    """Pack int8 or uint8 weights of shape (1, height, width, outputs).

    A step holds four rows of one kernel column. Steps go by band of four rows, then by column.
    """
    signed, zero_point = _signed(weights, zero_point)
    _, _, width, channels = signed.shape
    bands = _padded(signed[0], 0, STEP_DEPTH).reshape(-1, STEP_DEPTH, width, channels)
    rows = bands.transpose(3, 0, 2, 1).reshape(channels, -1)
    return PackedWeights(_blocks(rows, bias, scales, 1, int16_input), zero_point)


def _blocks(
    rows: NDArray[np.int8], bias: ArrayLike | None, scales: Scales, groups: int, int16_input: bool
) -> NDArray[np.int8]:
    biases = np.asarray(0 if bias is None else bias, np.int64).reshape(-1)
    parameters = np.empty((len(rows), 4), "<i4")
    parameters[:, :2] = _halves(biases.astype("<i8"))
    if not int16_input:
        parameters[:, 1] = rows.sum(axis=1, dtype=np.int32)
    if isinstance(scales, tuple):
        parameters[:, 2], parameters[:, 3] = scales
    else:
        parameters[:, 2:] = _halves(np.array(scales, "<f8").reshape(-1))
    # Both are now four-byte words by channel, and a block is 16 channels of them, transposed.
    parts = [
        _by_block(words, groups) for words in (parameters, np.ascontiguousarray(rows).view("<i4"))
    ]
    blocks = np.empty((len(parts[0]), 4 + parts[1].shape[1], BLOCK_CHANNELS), "<i4")
    return np.concatenate(parts, axis=1, out=blocks).reshape(len(blocks), -1).view(np.int8)


def _by_block(words: NDArray[np.int32], groups: int) -> NDArray[np.int32]:
    by_group = _padded(words.reshape(groups, -1, words.shape[1]), 1, BLOCK_CHANNELS)
    return by_group.reshape(-1, BLOCK_CHANNELS, words.shape[1]).transpose(0, 2, 1)


def _signed(weights: NDArray[Any], zero_point: int) -> tuple[NDArray[np.int8], int]:
    if weights.dtype == np.uint8:
        return (weights ^ np.uint8(0x80)).view(np.int8), int(zero_point) - 128
    return weights.astype(np.int8, casting="safe", copy=False), int(zero_point)


def _halves(values: NDArray[Any]) -> NDArray[np.int32]:
    return values.view("<i4").reshape(-1, 2)


def _padded(array: NDArray[Any], axis: int, multiple: int) -> NDArray[Any]:
    shape = list(array.shape)
    shape[axis] = -shape[axis] % multiple
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis) if shape[axis] else array
