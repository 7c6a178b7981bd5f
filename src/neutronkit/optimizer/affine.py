"""Folding constant factors and offsets, such as a batch norm's, into weights and biases."""

import numpy as np

from neutronkit.graph import ABSENT, Array, Editor, Op, Replacement, Skip, Tensor, rewrites, windows
from neutronkit.graph.ops import Role, operands
from neutronkit.optimizer.matching import (
    LAYERS,
    is_float32,
    like,
    per_channel,
    plain_producer,
    rebuild,
)


def bias_index(layer: Op) -> int:
    return operands.position(layer, Role.BIAS)


def parameters(layer: Op) -> tuple[Array, Array] | None:
    """A layer's weights and bias, if both are float constants."""
    weights, bias = operands.weights(layer), operands.bias(layer)
    if weights.data is None or bias.data is None or not is_float32(weights, layer.output):
        return None
    if bias is ABSENT:
        return weights.data, np.zeros(layer.output.shape[-1], np.float32)
    return weights.data, bias.data.reshape(-1)


def _inputs_with(editor: Editor, layer: Op, weights: Array, bias: Array) -> list[Tensor]:
    index = bias_index(layer)
    inputs = [*layer.inputs[:index], like(editor, layer.input(index), bias)]
    if weights is not inputs[1].data:
        inputs[1] = like(editor, inputs[1], weights)
    return inputs


@rewrites("ADD", "MUL")
def fold_into_previous_layer(editor: Editor, op: Op) -> Replacement:
    """layer(x, w, b) * s is layer(x, w * s, b * s), and layer(x, w, b) + c has the bias b + c."""
    x, constant = op.inputs
    layer = plain_producer(editor, x, *LAYERS)
    if layer is None or (found := parameters(layer)) is None or x.shape != op.output.shape:
        return Skip("does not follow a float layer")
    values = per_channel(constant, x.shape[-1])
    if values is None:
        return Skip("not one constant per channel")
    weights, bias = found
    if op.kind == "ADD":
        bias = bias + values
    else:
        depthwise = layer.kind == "DEPTHWISE_CONV_2D"
        factors = values if depthwise else values.reshape(-1, *[1] * (weights.ndim - 1))
        weights, bias = weights * factors, bias * values
    inputs = _inputs_with(editor, layer, weights, bias)
    return rebuild(editor, layer, inputs, fused_activation_function=op.activation)


@rewrites("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
def fold_into_next_layer(editor: Editor, layer: Op) -> Replacement:
    """layer(x * s, w, b) is layer(x, w * s, b), and layer(x + c, w, b) has the bias b + w c."""
    step = editor.made_by(layer.inputs[0], "ADD", "MUL")
    if step is None or step.activation != "NONE" or editor.is_output(step.output):
        return Skip("does not follow a plain ADD or MUL")
    x, constant = step.inputs
    values = per_channel(constant, x.shape[-1]) if x.rank else None
    if values is None or x.shape != step.output.shape:
        return Skip("not one constant per channel")
    found = parameters(layer)
    if found is None or not all(_can_absorb(user, step) for user in editor.users(step.output)):
        return Skip("the step would still be needed")
    weights, bias = found
    if step.kind == "MUL":
        weights = weights * values
    elif layer.kind == "DEPTHWISE_CONV_2D":
        bias = bias + weights.sum((0, 1, 2)) * values
    else:
        bias = bias + (weights @ values).reshape(len(bias), -1).sum(1)
    return rebuild(editor, layer, [x, *_inputs_with(editor, layer, weights, bias)[1:]])


def _can_absorb(layer: Op, step: Op) -> bool:
    if layer.kind not in LAYERS[:3] or parameters(layer) is None:
        return False
    if layer.inputs[1].shape[-1] != step.output.shape[-1]:
        return False
    if step.kind == "MUL" or layer.kind == "FULLY_CONNECTED":
        return True
    # Padding stands for zeros after the offset was added, not before.
    return not any(axis.before or axis.after for axis in windows(layer))


RULES = [fold_into_previous_layer, fold_into_next_layer]
