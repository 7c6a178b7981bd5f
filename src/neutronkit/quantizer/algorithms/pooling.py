"""Global average pools, given a scale of their own.

AVERAGE_POOL_2D must keep its input's scale, though averages are far smaller than peaks. MEAN
computes the same, and need not.
"""

from dataclasses import replace

from neutronkit.graph import Builder, Op, windows
from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan


def rescale_pools(plan: Plan, _statistics: Statistics) -> Plan:
    axes = Builder().constant([1, 2], name="rows_and_columns")
    means = {
        op: Op("MEAN", [op.inputs[0], axes], op.outputs, {"keep_dims": True}, op.source)
        for op in plan.graph.ops
        if _is_global_pool(op) and plan.precision(op) != FLOAT
    }
    ops = [means.get(op, op) for op in plan.graph.ops]
    return replace(plan, graph=replace(plan.graph, ops=ops)) if means else plan


def _is_global_pool(op: Op) -> bool:
    if op.kind != "AVERAGE_POOL_2D" or op.activation != "NONE":
        return False
    return all(axis.outputs == 1 and axis.kernel - axis.before >= axis.size for axis in windows(op))
