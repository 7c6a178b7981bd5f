"""Finding which axis of an input or output holds channels, from the operators around it."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.tensors import static_shape

_SPATIAL = frozenset({
    "AveragePool", "BatchNormalization", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace",
    "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "GridSample", "GroupNormalization",
    "InstanceNormalization", "LpPool", "LRN", "MaxPool", "QLinearAveragePool", "QLinearConv",
    "QLinearGlobalAveragePool", "SpaceToDepth", "DeformConv", "FusedConv", "RoiAlign",
})  # fmt: skip
"""Axis 1 of their first input and output holds channels."""
_KEEP_AXES = frozenset({
    "Abs", "Add", "Cast", "Ceil", "Celu", "Clip", "Concat", "Cos", "DequantizeLinear", "Div",
    "Dropout", "Elu", "Erf", "Exp", "Floor", "Gelu", "Greater", "HardSigmoid", "HardSwish",
    "Identity", "LeakyRelu", "Less", "Log", "LogSoftmax", "LpNormalization", "Max", "Mean", "Min",
    "Mish", "Mul", "Neg", "Pad", "Pow", "PRelu", "QLinearAdd", "QLinearConcat", "QLinearLeakyRelu",
    "QLinearMul", "QLinearSigmoid", "QuantizeLinear", "Reciprocal", "Relu", "Resize", "Round",
    "Selu", "Sigmoid", "Sign", "Sin", "Slice", "Softmax", "Softplus", "Softsign", "Split", "Sqrt",
    "Sub", "Sum", "Swish", "Tanh", "Tile", "Upsample", "Where", "FastGelu", "QuickGelu",
    "DynamicQuantizeLinear",
})  # fmt: skip


class Channels(NamedTuple):
    axis: int
    rank: int | None
    """The rank for which `axis` holds, if it is known. Operands that broadcast have a lower one."""


def find_channels(model: OnnxModel) -> dict[str, Channels]:
    """For inputs by the operators after them, and for outputs by those before them."""
    found = _spread(model, _spread(model, {}, forwards=True), forwards=False)
    inputs = {info.name: found[info.name] for info in model.inputs if info.name in found}
    return _spread(model, inputs, forwards=True)


def _spread(
    model: OnnxModel, known: Mapping[str, Channels], *, forwards: bool
) -> dict[str, Channels]:
    found = dict(known)
    for node in model.nodes if forwards else reversed(model.nodes):
        sources, targets = (node.input, node.output) if forwards else (node.output, node.input)
        channels = next((found[name] for name in sources if name in found), None)
        if node.op_type in _SPATIAL:
            rank = _rank_of(node, model) or (channels and channels.rank)
            found.update(dict.fromkeys(targets[:1], Channels(1, rank)))
        elif channels is None and node.op_type in ("Resize", "Upsample"):
            if _resizes_rows_and_columns(node, model):
                found.update(dict.fromkeys(targets[:1], Channels(1, 4)))
        elif channels and (axis := _axis_across(node, channels.axis, forwards)) is not None:
            for name in filter(None, targets):
                if name not in model.constants:
                    found.setdefault(name, Channels(axis, channels.rank))
    return found


def _rank_of(node: onnx.NodeProto, model: OnnxModel) -> int | None:
    has_weights = node.op_type.startswith(("Conv", "DeformConv", "FusedConv"))
    if has_weights and node.input[1:] and node.input[1] in model.constants:
        return model.constants[node.input[1]].ndim
    kernel = _ints(node, "kernel_shape")
    return len(kernel) + 2 if kernel else None


def _resizes_rows_and_columns(node: onnx.NodeProto, model: OnnxModel) -> bool:
    """Whether it is known to leave the first two of four axes alone."""
    target = model.constants.get(node.input[-1]) if node.input else None
    if target is None or target.shape != (4,):
        return False
    if target.dtype.kind == "f":  # scales
        return bool((target[:2] == 1).all())
    shapes = (static_shape(info.type) for info in model.inputs if info.name == node.input[0])
    return any(shape and list(shape[:2]) == target[:2].tolist() for shape in shapes)


def _axis_across(node: onnx.NodeProto, axis: int, forwards: bool) -> int | None:
    if node.op_type == "Transpose":
        order = _ints(node, "perm")
        if axis not in order or not 0 <= axis < len(order):
            return None
        return order.index(axis) if forwards else order[axis]
    if not forwards and node.op_type in ("Gather", "Unsqueeze"):  # x[:, c].unsqueeze(1)
        picks_a_channel = any(a.name == "axis" and a.i == axis for a in node.attribute)
        return axis if picks_a_channel or node.op_type == "Unsqueeze" else None
    if node.op_type.startswith("Reduce"):
        return axis if all(a.i for a in node.attribute if a.name == "keepdims") else None
    return axis if node.op_type in _KEEP_AXES else None


def _ints(node: onnx.NodeProto, name: str) -> list[int]:
    return [n for attribute in node.attribute if attribute.name == name for n in attribute.ints]
