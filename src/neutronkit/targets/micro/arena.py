"""The tensor arena that TFLite Micro needs for a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.graph.ops import operands

_ALIGNMENT = 16
# The interpreter's own records, fitted from above to a 64-bit host. An MCU's are smaller.
_BASE, _PER_OP, _PER_TENSOR, _PER_CHANNEL = 2048, 208, 64, 8
_TABLES = {"ELU": 256, "SOFTMAX": 2112}


@dataclass(frozen=True)
class _Buffer:
    size: int
    first: int
    last: int


def tensor_arena_bytes(graphs: Sequence[Graph]) -> int:
    """With its reference kernels. Optimized ones, as CMSIS-NN's, add scratch of their own."""
    return planned_bytes(graphs) + record_bytes(graphs)


def planned_bytes(graphs: Sequence[Graph]) -> int:
    """For tensors, state and scratch."""
    state = (t for graph in graphs for t in graph.tensors() if t.is_variable)
    planned = (_span(list(_buffers(graph))) for graph in graphs)
    return sum(planned) + sum(_aligned(tensor.nbytes) for tensor in state)


def record_bytes(graphs: Sequence[Graph]) -> int:
    """For the interpreter and its kernels."""
    tensors = sum(len(graph.tensors()) for graph in graphs)
    kernels = sum(_kernel_bytes(op) for graph in graphs for op in graph.ops)
    return _BASE + _PER_TENSOR * tensors + kernels


def _kernel_bytes(op: Op) -> int:
    """What a kernel keeps: its parameters, a multiplier for each channel, and any table."""
    weights, y = operands.weights(op), op.output if op.outputs else None
    channels = y.shape[-1] if weights.size and y and y.shape else 0
    if op.kind == "FULLY_CONNECTED" and not (weights.quant and weights.quant.per_channel):
        channels = 0
    table = _TABLES.get(op.kind, 0) if op.kind != "SOFTMAX" or (y and y.dtype.itemsize == 2) else 0
    copies = sum(t.nbytes for t in op.inputs) if op.kind == "BATCH_MATMUL" else 0
    gates = 1024 if op.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM" else 0
    return _PER_OP + _PER_CHANNEL * channels + table + copies + gates


def _buffers(graph: Graph) -> Iterator[_Buffer]:
    """No operator works in place there, not even a RESHAPE."""
    first: dict[Tensor, int] = dict.fromkeys(graph.inputs, 0)
    last = dict(first)
    for step, op in enumerate(graph.ops, 1):
        for tensor in (*op.inputs, *op.outputs):
            first.setdefault(tensor, step)
            last[tensor] = step
        if scratch := _scratch_bytes(op):
            yield _Buffer(_aligned(scratch), step, step)
    last |= dict.fromkeys(graph.outputs, len(graph.ops))
    for tensor, step in first.items():
        if not (tensor.is_constant or tensor.is_variable):
            yield _Buffer(_aligned(tensor.nbytes), step, last[tensor])


def _scratch_bytes(op: Op) -> int:
    match op.kind:
        case "TRANSPOSE_CONV" | "MEAN" | "SUM" if not op.output.is_float:
            return 4 * op.output.nbytes + 64  # a wide sum for each result
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return 4 * _aligned(op.input(19).nbytes)  # as large as the cell state, for each gate
        case "SVDF":
            return 4 * (op.inputs[0].shape[0] * op.inputs[1].shape[0] + op.output.size)
        case "CUSTOM" if op.custom_code == "TFLite_Detection_PostProcess":
            return 4 * sum(tensor.size for tensor in op.inputs) + 64 * op.inputs[2].shape[0]
    return 0


def _span(buffers: list[_Buffer]) -> int:
    """As its greedy planner does: the largest first, each in the lowest gap that is free."""
    placed: list[tuple[int, _Buffer]] = []
    for buffer in sorted(buffers, key=lambda each: each.size)[::-1]:
        rivals = [
            (start, start + other.size)
            for start, other in placed
            if other.first <= buffer.last and buffer.first <= other.last
        ]
        offset = 0
        for start, end in sorted(rivals):
            if start - offset >= buffer.size:
                break
            offset = max(offset, end)
        placed.append((offset, buffer))
    return max((offset + buffer.size for offset, buffer in placed), default=0)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
