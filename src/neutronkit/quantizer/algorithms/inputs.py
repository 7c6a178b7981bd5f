"""Model inputs whose features are in different units."""

from dataclasses import replace

import numpy as np

from neutronkit.graph import Array, Builder, Links, Op, Tensor, kinds
from neutronkit.quantizer.algorithms.channels import absorbed_input
from neutronkit.quantizer.algorithms.matrices import by_column, from_matrices, weight_matrices
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.emit.weights import bias_of, has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override
from neutronkit.tflite.quant_rules import QUANT_RULES

_UNEVEN = 8.0  # times as wide as one of its features: an input like that wastes 3 bits
_HEADROOM = 2.0  # an alarm is raised by a value that calibration has hardly seen
_SCALING = Override(FLOAT, "it brings the input's features to one size")


def standardize_inputs(plan: Plan, statistics: Statistics) -> Plan:
    """Scale each feature in float, ahead of INT8. The first layers undo that in their weights."""
    for at, x in enumerate(plan.graph.inputs):
        is_free = plan.options.input_type is None and not any(x in pair for pair in plan.tied)
        path = _path_to_layers(plan, x) if is_free and x not in plan.pinned else []
        if not path:
            continue
        rows = (sample.arrays[at].reshape(-1, x.shape[-1]) for sample in statistics.samples)
        ends = np.array([(row.min(0), row.max(0)) for row in rows])
        low, high = ends[:, 0].min(0), ends[:, 1].max(0)
        # Padding stands for 0, which a shift would change.
        pads = any(op.kind == "PAD" or op.options.get("padding") == "SAME" for op in path)
        centre = np.zeros_like(low) if pads else (low + high) / 2
        reach = np.maximum(high - centre, centre - low)
        if reach.any() and plan.ranges[x].width > _UNEVEN * 2 * reach[reach > 0].min():
            plan = _standardized(plan, x, path, centre, np.where(reach > 0, reach, reach.max()))
    return plan


def _path_to_layers(plan: Plan, x: Tensor) -> list[Op]:
    """The layers that read an input, and the operators between. Empty if anything else reads it."""
    links, path, copies = Links(plan.graph), [], computed([x])
    for copy in copies:
        for op in links.users(copy):
            moves = op.kind in (*kinds.RESHAPES, "PAD") and op.output.shape[-1:] == x.shape[-1:]
            absorbs = has_weights(op) and absorbed_input(op) is copy and op.kind != "TRANSPOSE_CONV"
            if not (moves or absorbs) or plan.precision(op) == FLOAT or not x.rank:
                return []
            path.append(op)
            copies += op.outputs * moves
    return [] if any(map(links.is_output, copies)) else path


def _standardized(plan: Plan, x: Tensor, path: list[Op], centre: Array, reach: Array) -> Plan:
    b = Builder()
    centred = b.op("SUB", [x, b.constant(centre)], name=f"{x.name}/centred") if centre.any() else x
    scaled = b.op("MUL", [centred, b.constant(1 / reach)], name=f"{x.name}/scaled")
    floats = {op.output: _SCALING for op in b.graph.ops}
    moved = [op.output for op in path if not has_weights(op)]
    twins = {x: scaled} | {t: replace(t, name=f"{t.name}/scaled") for t in moved}
    for op in plan.graph.ops:
        if op in path:
            inputs = _absorbing(op, centre, reach) if has_weights(op) else op.inputs
            inputs, outputs = ([twins.get(t, t) for t in side] for side in (inputs, op.outputs))
            op = replace(op, inputs=inputs, outputs=outputs)
        b.append(op)
    observed = {tensor: span for tensor, span in plan.observed.items() if tensor not in moved}
    observed |= {centred: observed[x]} | dict.fromkeys(twins.values(), Range(-_HEADROOM, _HEADROOM))
    plan = replace(plan, graph=replace(plan.graph, ops=b.graph.ops), observed=observed)
    return plan.with_overrides(floats, {x})


def _absorbing(op: Op, centre: Array, reach: Array) -> list[Tensor]:
    """The inputs of a layer that reads (x - centre) / reach in place of x."""
    weights, matrices = QUANT_RULES[op.kind].weights_of(op), weight_matrices(op)
    scaled = from_matrices(op, matrices * by_column(op, reach))
    shift = (matrices * by_column(op, centre.astype(np.float64))).sum(-1).reshape(-1)
    bias = (bias_of(op) + shift).astype(FLOAT)
    bias_tensor = Tensor(f"{op.output.name}/bias", bias.shape, FLOAT, data=bias)
    return [op.inputs[0], replace(weights, data=scaled, grid=None), bias_tensor]
