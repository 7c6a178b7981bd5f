"""Describing a finished plan to the user."""

from neutronkit.quantizer.float_model import computes_in_float
from neutronkit.quantizer.options import type_name
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import OtherPrecision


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
