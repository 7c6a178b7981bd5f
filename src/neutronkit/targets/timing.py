"""Estimates of an operator's time that need no schedule."""

import math

from neutronkit.graph import Links, Op, kinds
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.targets.rules.npu import MOVERS
from neutronkit.targets.rules.operands import CONVOLUTIONS, POOLS, WEIGHTED
from neutronkit.targets.target import Target

# A profile of YOLOv8n-pose on an i.MX 95 has 55 elements a microsecond in its SOFTMAX and 660 in
# its largest SLICE, against the target's 240 (github.com/duydev294/IMX95_benchmark).
_RELATIVE_CPU_COST = {"SOFTMAX": 4.4, "SLICE": 0.36, "STRIDED_SLICE": 0.36}
_SHARES_MEMORY = ("CONCATENATION", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE")


def cpu_ms(op: Op, target: Target) -> float:
    """A rough figure, from the chip's two CPU speeds. Only a loop that we rolled is counted."""
    if op.unrolled:
        return sum(cpu_ms(step, target) for step in op.unrolled)
    if op.kind in kinds.RESHAPES or op.kind == "SHAPE":
        return 0.0
    if macs := multiply_accumulates(op):
        macs *= op.output.dtype.itemsize  # a vector holds fewer of the wider numbers
        elements = float(op.output.size)
    else:
        elements = _largest_activation(op) * _RELATIVE_CPU_COST.get(op.kind, 1)
    return (macs / target.cpu_macs_per_us + elements / target.cpu_elements_per_us) / 1000


def npu_ms(op: Op, links: Links, target: Target) -> float:
    """The scheduler's cycle model in closed form: the slower of a layer's cores and its DMA."""
    if op.kind in kinds.RESHAPES or _is_fused(op, links):
        return 0.0
    if target.has_tcm and op.kind in MOVERS:
        moved = sum(tensor.nbytes for tensor in op.outputs)
        copying = 0 if op.kind in _SHARES_MEMORY else moved / target.dram_bytes_per_cycle
        return target.milliseconds(target.dma_overhead_cycles + copying)
    busy = _passes(op, target) / (target.cores * target.pipes * target.mac_efficiency)
    busy += op.output.size * target.cycles_per_result / target.cores
    setup = target.layer_overhead_cycles + target.job_overhead_cycles
    return target.milliseconds(max(setup + busy, _dram_cycles(op, target)))


def _largest_activation(op: Op) -> int:
    return max((t.size for t in (*op.inputs, *op.outputs) if not t.is_constant), default=0)


def _is_fused(op: Op, links: Links) -> bool:
    """Whether it is a layer's padding, or a layer's activation, SiLU included."""
    if op.kind == "PAD":
        users = links.users(op.output)
        return bool(users) and all(user.kind in (*CONVOLUTIONS, *POOLS) for user in users)
    if op.kind in kinds.UNARY or op.kind in ("QUANTIZE", "DEQUANTIZE"):
        return op.inputs[0].is_float or links.made_by(op.inputs[0], *WEIGHTED, "ADD") is not None
    gates = (links.made_by(tensor, "LOGISTIC") for tensor in op.inputs)
    return op.kind == "MUL" and any(gate and gate.inputs[0] in op.inputs for gate in gates)


def _passes(op: Op, target: Target) -> float:
    """How many dot products of one pipe the operator takes."""
    outputs = op.output.size
    if op.kind in POOLS:
        return float(outputs * op.options["filter_height"] * op.options["filter_width"])
    macs = multiply_accumulates(op)
    if not macs:
        return _largest_activation(op)
    # A last, partial set of filters leaves pipes idle, and a partial dot product leaves lanes idle.
    filters = op.output.shape[-1]
    depth = op.inputs[1].shape[-1] if op.kind in WEIGHTED else macs // outputs
    if op.kind == "DEPTHWISE_CONV_2D":
        depth = 1
    if op.kind in ("CONV_2D", "DEPTHWISE_CONV_2D") and target.has_tcm:
        depth *= op.inputs[1].shape[2]  # a row of the kernel is one run in the TCM
    idle_pipes = math.ceil(filters / target.pipes) * target.pipes / filters
    return macs / depth * math.ceil(depth / target.macs_per_pipe) * idle_pipes


def _dram_cycles(op: Op, target: Target) -> float:
    """Weights always come from DRAM, and activations do if they overflow the TCM."""
    if not target.has_tcm:
        return 0.0
    tensors = (*op.inputs, *op.outputs)
    constants = sum(tensor.nbytes for tensor in tensors if tensor.is_constant)
    activations = sum(tensor.nbytes for tensor in tensors if not tensor.is_constant)
    spilled = activations if activations > target.tcm_bytes else 0
    return (constants + spilled) / target.dram_bytes_per_cycle
