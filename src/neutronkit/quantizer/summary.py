"""Describing a finished plan to the user."""

from neutronkit.graph import Graph
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.quantizer.float_model import CONVERSIONS, computes_in_float
from neutronkit.quantizer.options import type_name
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import NpuCost, OtherPrecision
from neutronkit.targets import Target
from neutronkit.targets.rules import rule_book
from neutronkit.targets.sdk import NEWEST_SDK


def exceptions(plan: Plan) -> tuple[OtherPrecision, ...]:
    return tuple(
        OtherPrecision(op.name, op.type_name, type_name(override.dtype), override.reason)
        for op in plan.graph.ops
        if op.outputs and (override := plan.exceptions.get(op.output))
    )


def quantized_operators(plan: Plan) -> int:
    usual = plan.options.scheme.variable_type
    return sum(computes_in_float(op) and plan.precision(op) == usual for op in plan.graph.ops)


def float_port_notes(plan: Plan) -> list[str]:
    roles = {"input": plan.graph.inputs, "output": plan.graph.outputs}
    return [
        f"{role} {tensor.name!r} is FLOAT32, as one scale would lose too much of it."
        for role, tensors in roles.items()
        for tensor in tensors
        if tensor in plan.float_ports
    ]


def npu_cost(before: Graph, after: Graph, target: Target) -> NpuCost:
    book = rule_book(target, NEWEST_SDK)

    def offload(graph: Graph) -> tuple[int, int, float]:
        ops, refused = [op for op in graph.ops if op.kind not in CONVERSIONS], book.check(graph)
        mapped = [op for op in ops if op not in refused]
        share = sum(map(multiply_accumulates, mapped)) / (sum(map(multiply_accumulates, ops)) or 1)
        return len(ops), len(mapped), share

    (total, old_count, old_share), (_, count, share) = offload(before), offload(after)
    return NpuCost(target.name, total, old_count, count, old_share, share)
