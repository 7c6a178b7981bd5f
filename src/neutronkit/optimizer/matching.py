"""What the rules share: questions about operators, and ways to build changed copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neutronkit.graph import ABSENT, Array, Editor, Op, Tensor, kinds

MAX_NPU_RANK = 4
LAYERS = tuple(sorted(kinds.WEIGHTED))
MOVES = ("RESHAPE", "TRANSPOSE")
ELEMENTWISE = kinds.UNARY | kinds.BINARY | {"CAST", "QUANTIZE", "DEQUANTIZE", "SELECT_V2"}


def is_float32(*tensors: Tensor) -> bool:
    return all(tensor.dtype == np.float32 for tensor in tensors)


def same_encoding(a: Tensor, b: Tensor) -> bool:
    """Whether equal bytes mean equal values in the two tensors."""
    return a.dtype == b.dtype and (a.is_float or a.quant == b.quant)


def scalar(tensor: Tensor) -> float | None:
    """The one number that a constant holds, however often it holds it."""
    if tensor.data is None or tensor.size == 0 or not (tensor.is_float or tensor.quant is None):
        return None
    first = tensor.data.flat[0]
    if tensor.size > 1 and (tensor.data.flat[-1] != first or (tensor.data != first).any()):
        return None
    return float(first)


def per_channel(tensor: Tensor, channels: int) -> Array | None:
    """A finite float constant as one value per channel, if it varies only along its last axis."""
    if tensor.data is None or not is_float32(tensor) or tensor.size not in (1, channels):
        return None
    if any(size != 1 for size in tensor.shape[:-1]) or not np.isfinite(tensor.data).all():
        return None
    return np.broadcast_to(tensor.data.reshape(-1), channels)


def variable_inputs(op: Op) -> list[Tensor]:
    return [tensor for tensor in op.inputs if not tensor.is_constant]


def axes_of(tensor: Tensor, rank: int) -> list[int]:
    """A constant list of axes, with negative ones counted from the front."""
    return [axis % rank for axis in tensor.ints()] if rank else []


def order_of(transpose: Op) -> list[int]:
    return axes_of(transpose.inputs[1], transpose.output.rank)


def sole_producer(editor: Editor, tensor: Tensor, *wanted: str) -> Op | None:
    """The tensor's producer, if it is of these kinds and the tensor has only one user."""
    return editor.made_by(tensor, *wanted) if editor.only_user(tensor) else None


def plain_producer(editor: Editor, tensor: Tensor, *wanted: str) -> Op | None:
    """As `sole_producer`, for a producer without a fused activation."""
    op = sole_producer(editor, tensor, *wanted)
    return op if op is not None and op.activation == "NONE" else None


def rebuild_all(editor: Editor, op: Op, inputs: Sequence[Tensor], **options: Any) -> list[Tensor]:
    """A copy of `op` on other inputs. It keeps its source and its outputs' types."""
    matched, editor.source = editor.source, op.name
    outputs = editor.multi_op(op.kind, inputs, **(op.options | options))
    editor.source = matched
    for new, old in zip(outputs, op.outputs, strict=True):
        new.dtype, new.quant = old.dtype, old.quant
    return outputs


def rebuild(editor: Editor, op: Op, inputs: Sequence[Tensor], **options: Any) -> Tensor:
    return rebuild_all(editor, op, inputs, **options)[0]


def like(editor: Editor, constant: Tensor, data: Array) -> Tensor:
    """A new constant in place of another, which other operators may still read."""
    name = "" if constant is ABSENT else constant.name
    dtype = np.float32 if constant is ABSENT else constant.dtype
    return editor.constant(data, dtype, constant.quant, name)


def reshaped(editor: Editor, x: Tensor, shape: Sequence[int]) -> Tensor:
    """Like `Editor.reshape`, but a constant stays a constant."""
    if x.data is None or x.shape == tuple(shape):
        return editor.reshape(x, shape)
    return like(editor, x, x.data.reshape(shape))


def padded_shape(tensor: Tensor, rank: int) -> tuple[int, ...]:
    """The shape that broadcasting gives a tensor among others of this rank."""
    return (1,) * (rank - tensor.rank) + tensor.shape


def is_byte_quantized(tensor: Tensor) -> bool:
    return tensor.quant is not None and tensor.dtype.itemsize == 1
