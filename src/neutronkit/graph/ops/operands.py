"""An operator's inputs, by the roles that its declaration gives them."""

from neutronkit.graph.ir import ABSENT, Op, Tensor
from neutronkit.graph.ops.definition import Role, definition


def position(op: Op, role: Role) -> int:
    """The index of an input that operators of this kind are known to have."""
    index = definition(op.kind).position(role)
    if index is None:
        raise LookupError(f"{op.kind} has no {role.name.lower()} operand")
    return index


def operand(op: Op, role: Role) -> Tensor:
    """The first input with this role, or ABSENT."""
    index = definition(op.kind).position(role)
    return ABSENT if index is None else op.input(index)


def data(op: Op) -> Tensor:
    """The input whose type and quantization the output takes by default."""
    return op.input(definition(op.kind).data_position)


def weights(op: Op) -> Tensor:
    return operand(op, Role.WEIGHTS)


def bias(op: Op) -> Tensor:
    return operand(op, Role.BIAS)


def data_inputs(op: Op) -> list[Tensor]:
    """The inputs that an operator computes on, without its weights, axes, sizes and states."""
    return [op.input(index) for index in _data_positions(op)]


def parameters(op: Op) -> list[Tensor]:
    """The weights, axes and sizes, which the NPU needs to know when the model is compiled."""
    computed_on = _data_positions(op)
    return [
        tensor
        for index, tensor in enumerate(op.inputs)
        if index not in computed_on and tensor is not ABSENT and not tensor.is_variable
    ]


def _data_positions(op: Op) -> range | list[int]:
    operator = definition(op.kind)
    roles = enumerate(operator.operands)
    positions = [index for index, role in roles if role in (Role.DATA, Role.CONDITION)]
    # Where every declared input is data, so is any surplus one in a damaged file.
    only_data = operator.variadic or 1 < len(positions) == len(operator.operands)
    return range(len(op.inputs)) if only_data else positions
