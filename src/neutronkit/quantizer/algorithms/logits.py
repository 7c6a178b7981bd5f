"""Centring a classifier's logits, so that their integers are spent near the largest one.

A SOFTMAX ignores whatever is added to all the values of a row, and whatever lies far below the
largest. So the last layer can subtract an estimate of the largest from each of its outputs.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.sampling import spread
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Links, Model, Op, Tensor, kinds
from neutronkit.graph.ops import operands
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.calibrate.scan import Values, scan
from neutronkit.quantizer.emit.weights import bias_of, has_weights
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan

_EFFORT = 4e10
_FEWEST_SAMPLES = 24
_MOST_CLASSES = 64  # with more, one estimate cannot follow the largest logit
_HEADROOM = 1.3  # other samples lie further out than these


def centre_logits(plan: Plan, judged: Model, samples: Dataset) -> Plan:
    """It comes before the statistics, as it changes what a tensor holds.

    `judged` is the plan's float model, with the SOFTMAX that the result is judged by.
    """
    chain = _classifier(plan)
    samples = spread(samples, max(int(_EFFORT / effort(plan.graph)), _FEWEST_SAMPLES))
    if not chain or len(samples) < _FEWEST_SAMPLES:
        return plan
    layer, softmax = chain[0], next(op for op in judged.main.ops if op.outputs == chain[-1].outputs)

    def row(_at: int, _sample: Sample, values: Values) -> Array:
        return values[layer.output].reshape(-1).astype(np.float64)

    logits = np.stack(list(scan(judged, layer.outputs, samples, row)))
    if not np.isfinite(logits).all():
        return plan
    mix, offset = _estimate_of_largest(logits)
    centred = logits - (logits @ mix + offset)[:, None]
    span = _least_error_range(centred, softmax.options["beta"], plan.levels)
    if span.width >= plan.ranges[layer.output].width:
        return plan

    weights, bias = operands.weights(layer), bias_of(layer)
    rows = weights.value.reshape(len(bias), -1)
    new_rows = (rows - mix @ rows).astype(np.float32).reshape(weights.shape)
    new_bias = (bias - mix @ bias - offset).astype(np.float32)
    constants = [
        replace(weights, data=new_rows),
        Tensor(f"{layer.output.name}/bias", new_bias.shape, FLOAT, data=new_bias),
    ]
    twins = {op.output: replace(op.output, name=f"{op.output.name}/centred") for op in chain[:-1]}
    changed = {
        op: replace(
            op,
            inputs=[op.inputs[0], *constants]
            if op is layer
            else [twins.get(t, t) for t in op.inputs],
            outputs=[twins.get(op.output, op.output)],
        )
        for op in chain
    }
    graph = replace(plan.graph, ops=[changed.get(op, op) for op in plan.graph.ops])
    spans = dict.fromkeys(twins.values(), span)
    observed = {tensor: seen for tensor, seen in plan.observed.items() if tensor not in twins}
    return replace(plan, graph=graph, observed=observed | spans, settled=frozenset(spans))


def _classifier(plan: Plan) -> list[Op]:
    """The operators from the last layer with weights to a SOFTMAX over one row of classes."""
    links = Links(plan.graph)
    softmaxes = [op for op in plan.graph.ops if op.kind == "SOFTMAX"]
    if len(softmaxes) != 1 or softmaxes[0].options["beta"] <= 0:
        return []
    chain, classes = softmaxes, softmaxes[0].output.shape[-1]
    while links.only_user(chain[0].inputs[0]) and (op := links.producer(chain[0].inputs[0])):
        chain.insert(0, op)
        if op.kind not in kinds.RESHAPES:
            break
    layer = chain[0]
    dense = layer.kind == "FULLY_CONNECTED" or (
        layer.kind == "CONV_2D" and layer.inputs[0].shape[-1] == layer.inputs[1].shape[-1]
    )
    one_row = layer.output.size == layer.output.shape[-1] == classes <= _MOST_CLASSES
    plain = all(plan.precision(op) != FLOAT and op.output not in plan.pinned for op in chain)
    return (
        chain
        if dense and has_weights(layer) and layer.activation == "NONE" and one_row and plain
        else []
    )


def _estimate_of_largest(logits: Array) -> tuple[Array, float]:
    """Weights and an offset that give about each row's largest value, by ridge regression."""
    classes = logits.shape[1]
    relative = logits - logits.mean(1, keepdims=True)
    mix = np.zeros(classes)
    if classes > 2:  # of two, only the difference is left, and it can be clipped at either end
        x = relative - relative.mean(0)
        ridge = np.square(x).sum() / len(x) * np.eye(classes) + 1e-12
        mix = np.linalg.lstsq(x.T @ x + ridge, x.T @ relative.max(1))[0]
    mix += (1 - mix.sum()) / classes
    return mix, float(np.mean(logits.max(1) - logits @ mix)) * (classes > 2)


def _least_error_range(logits: Array, beta: float, levels: int) -> Range:
    def probabilities(values: Array) -> Array:
        powers = np.exp(beta * (values - values.max(1, keepdims=True)))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    exact = probabilities(logits)
    squares = np.square(exact).sum(1, keepdims=True)
    sensitivity = beta**2 * (np.square(exact) * (1 - 2 * exact + squares)).sum()

    def error(span: Range) -> float:
        clipping = np.square(probabilities(np.clip(logits, *span)) - exact).sum()
        return float(clipping + sensitivity * (span.width / levels) ** 2 / 12)

    shrinks = np.geomspace(1, 1 / 8, 16)
    low, high = min(logits.min(), -1 / beta), max(logits.max(), 1 / beta)
    best = min((Range(low * a, high * b) for a, b in product(shrinks, shrinks)), key=error)
    return Range(float(best.low), float(best.high * _HEADROOM))
