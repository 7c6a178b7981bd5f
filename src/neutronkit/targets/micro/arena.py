"""The tensor arena that TFLite Micro needs for a model, on a 32-bit core with CMSIS-NN.

The sizes of its records were measured with NXP's build, on an emulated Cortex-M33.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Graph, Op, Tensor
from neutronkit.graph.ops import operands

_ALIGNMENT = 16
_BASE, _PER_PORT, _PER_TENSOR, _PER_OP, _PER_CHANNEL, _PER_VARIABLE = 160, 56, 12, 32, 8, 32
_PLANNER_PER_TENSOR, _PLANNER_PER_BUFFER, _WHILE_PREPARING = 24, 40, 600
_USUAL_KERNEL_BYTES = 40
_KINDS_BY_KERNEL_BYTES = {
    8: "CALL_ONCE READ_VARIABLE ASSIGN_VARIABLE SLICE SPLIT SPLIT_V TRANSPOSE UNPACK",
    72: "ADD CONCATENATION FULLY_CONNECTED MEAN PAD PADV2 SUB SUM",
    96: "AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D REDUCE_MAX SOFTMAX",
    128: "SQUARED_DIFFERENCE STRIDED_SLICE TRANSPOSE_CONV",
    272: "ELU",
    976: "UNIDIRECTIONAL_SEQUENCE_LSTM",
}
_KERNEL_BYTES = {k: size for size, kinds in _KINDS_BY_KERNEL_BYTES.items() for k in kinds.split()}
_INT16_SOFTMAX_TABLES = 2052
_RESERVE_SHARE, _RESERVE_BYTES = 0.25, 1024


@dataclass(frozen=True)
class _Buffer:
    size: int
    first: int
    last: int


def tensor_arena_bytes(graphs: Sequence[Graph]) -> int:
    """The least in which the model loads. While it loads, the tensors' room is a workspace."""
    buffers = list(_buffers(graphs))
    planner = _PLANNER_PER_TENSOR * _tensor_count(graphs) + _PLANNER_PER_BUFFER * len(buffers)
    channels = max((_channels(op) for graph in graphs for op in graph.ops), default=0)
    room = max(_span(buffers), planner, _WHILE_PREPARING + _PER_CHANNEL * channels)
    return room + _state_bytes(graphs) + _record_bytes(graphs)


def planned_bytes(graphs: Sequence[Graph]) -> int:
    """For tensors, state and scratch, which are alike in every build of TFLite Micro."""
    return _span(list(_buffers(graphs))) + _state_bytes(graphs)


def reserved_bytes(graphs: Sequence[Graph]) -> int:
    """With room for the larger records of other builds."""
    arena = tensor_arena_bytes(graphs)
    return _aligned(arena + int(_RESERVE_SHARE * (arena - planned_bytes(graphs))) + _RESERVE_BYTES)


def bytes_in_use(graphs: Sequence[Graph]) -> list[tuple[Op, int]]:
    """For each operator of the main graph, those of the arena while it runs."""
    steps: dict[Op, int] = {}
    buffers = list(_buffers(graphs, steps))
    changes = np.zeros(len(steps) + 2, int)
    for buffer in buffers:
        changes[[buffer.first, buffer.last + 1]] += (buffer.size, -buffer.size)
    live = changes.cumsum()
    return [(op, int(live[steps[op]])) for op in graphs[0].ops]


def resource_variables(graphs: Sequence[Graph]) -> dict[object, int]:
    """The bytes of each, by its name."""
    ops = [op for graph in graphs for op in graph.ops]
    names = {
        op.output: (op.options.get("container"), op.options.get("shared_name"))
        for op in ops
        if op.kind == "VAR_HANDLE"
    }
    writes = (op.inputs for op in ops if op.kind == "ASSIGN_VARIABLE" and op.inputs[0] in names)
    return {names[handle]: value.nbytes for handle, value in writes}


def _tensor_count(graphs: Sequence[Graph]) -> int:
    return sum(len(graph.tensors()) for graph in graphs)


def _state_bytes(graphs: Sequence[Graph]) -> int:
    sizes = [t.nbytes for graph in graphs for t in graph.tensors() if t.is_variable]
    sizes += (size + _PER_VARIABLE for size in resource_variables(graphs).values())
    return sum(map(_aligned, sizes))


def _record_bytes(graphs: Sequence[Graph]) -> int:
    ports = len(graphs[0].inputs) + len(graphs[0].outputs)
    kernels = sum(_kernel_bytes(op) for graph in graphs for op in graph.ops)
    return _BASE + _PER_PORT * ports + _PER_TENSOR * _tensor_count(graphs) + kernels


def _kernel_bytes(op: Op) -> int:
    """What a kernel keeps: its parameters, a multiplier for each channel, and any table or copy."""
    size = _PER_OP + _KERNEL_BYTES.get(op.kind, _USUAL_KERNEL_BYTES) + _PER_CHANNEL * _channels(op)
    if op.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM" and not op.output.is_float:
        size += 8 * 4 * op.output.shape[-1]  # a bias for each of its matrices
    if op.kind == "SOFTMAX" and op.inputs[0].dtype == np.int16:
        size += _INT16_SOFTMAX_TABLES
    if op.kind == "BATCH_MATMUL":
        is_transposed = (op.options["adj_x"], not op.options["adj_y"])
        size += sum(t.nbytes + 64 for t in itertools.compress(op.inputs, is_transposed))
    return size


def _channels(op: Op) -> int:
    """How many multipliers its kernel has."""
    quant = operands.weights(op).quant
    if op.kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        return op.output.shape[-1]
    return len(quant.scales) if quant and quant.per_channel else 0


def _buffers(graphs: Sequence[Graph], steps: dict[Op, int] | None = None) -> Iterator[_Buffer]:
    """No operator works in place there, not even a RESHAPE. A loop's body runs within the loop."""
    first: dict[Tensor, int] = {}
    last: dict[Tensor, int] = {}
    steps = {} if steps is None else steps
    entered = set()

    def use(tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            first.setdefault(tensor, len(steps))
            last[tensor] = len(steps)

    def walk(index: int) -> None:
        entered.add(index)
        use(graphs[index].inputs)
        for op in graphs[index].ops:
            steps[op] = len(steps) + 1
            use([*op.inputs, *op.outputs])
            for key in ("init", "cond", "body", "then", "else"):
                called = op.options.get(f"{key}_subgraph_index", 0)
                if called not in entered and called < len(graphs):
                    walk(called)
                    use([*op.inputs, *op.outputs])
        use(graphs[index].outputs)

    walk(0)
    for op, step in steps.items():
        if scratch := _scratch_bytes(op):
            yield _Buffer(_aligned(scratch), step, step)
    for tensor, step in first.items():
        if not (tensor.is_constant or tensor.is_variable):
            yield _Buffer(_aligned(tensor.nbytes), step, last[tensor])


def _scratch_bytes(op: Op) -> int:
    is_integer = bool(op.outputs) and not op.output.is_float
    match op.kind:
        case "CONV_2D" if is_integer and op.inputs[1].shape[1:3] != (1, 1):
            return 4 * math.prod(op.inputs[1].shape[1:])  # two patches in 16 bits
        case "DEPTHWISE_CONV_2D" if is_integer and op.inputs[1].shape[1:3] != (3, 3):
            return 2 * op.inputs[1].size if op.inputs[0].shape[3] == op.output.shape[3] else 0
        case "AVERAGE_POOL_2D" if is_integer:
            return 4 * op.output.shape[-1]
        case "TRANSPOSE_CONV" | "MEAN" | "SUM" if is_integer:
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
