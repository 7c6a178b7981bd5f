"""Dithering the logits of a last sigmoid, so that all of its 256 results can occur.

Eight bits over -6.5..6.5 step by 0.05, and near 0.5 a sigmoid makes that more than three of its own
steps. For a box without an anchor, it is 1.3% of the picture. So the layer computes each logit
several times, a fraction of a step apart, and one more layer averages their sigmoids.
"""

from dataclasses import replace

import numpy as np

from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Builder, Links, Op, Tensor
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.graph.ops import operands
from neutronkit.quantizer.calibrate.ranges import covered_by
from neutronkit.quantizer.emit.weights import bias_of, has_weights
from neutronkit.quantizer.plan import Plan
from neutronkit.tflite.quant_rules import INT8, QUANT_RULES

_COPIES = 5  # odd, so that their mean is never a tie
_MOST_COST = 0.02  # of the whole model's latency, roughly
_LEAST_WIDTH = 6.0  # a narrower range skips few of the results
_RESULTS = covered_by(QUANT_RULES["LOGISTIC"].fixed[INT8], INT8)


def dither_sigmoids(plan: Plan) -> Plan:
    """It comes before the statistics, as it changes what a tensor holds."""
    links = Links(plan.graph)
    for output in plan.graph.outputs:
        sigmoid = links.made_by(links.before_reshapes(output), "LOGISTIC")
        layer = sigmoid and links.made_by(sigmoid.inputs[0], "FULLY_CONNECTED")
        if sigmoid and layer and links.only_user(layer.output) and _pays(plan, layer, sigmoid):
            plan = _dithered(plan, layer, sigmoid)
    return plan


def _pays(plan: Plan, layer: Op, sigmoid: Op) -> bool:
    is_free = layer.output not in plan.pinned and sigmoid.output not in plan.pinned
    is_plain = has_weights(layer) and layer.activation == "NONE"
    if not (is_free and is_plain and plan.precision(layer) == plan.precision(sigmoid) == INT8):
        return False
    averaging = layer.output.size * layer.output.shape[-1]
    added = _COPIES * (multiply_accumulates(layer) + averaging)
    # An NPU takes a time for each operator, as well as for each multiplication.
    cost = 1 / len(plan.graph.ops) + added / effort(plan.graph)
    return cost < _MOST_COST and plan.ranges[layer.output].width > _LEAST_WIDTH


def _dithered(plan: Plan, layer: Op, sigmoid: Op) -> Plan:
    span, units = plan.ranges[layer.output], layer.output.shape[-1]
    offsets = (np.arange(_COPIES) - _COPIES // 2) / _COPIES * span.width / plan.levels
    b = Builder()

    def dense(x: Tensor, rows: Array, bias: Array, name: str) -> Tensor:
        constants = (
            b.constant(values.astype(np.float32), name=f"{name}/{role}")
            for role, values in (("weights", rows), ("bias", bias))
        )
        return b.op("FULLY_CONNECTED", [x, *constants], name=name, **layer.options)

    b.source = layer.name
    rows = np.tile(operands.weights(layer).value, (_COPIES, 1))
    bias = np.add.outer(offsets, bias_of(layer)).ravel()
    logits = dense(layer.inputs[0], rows, bias, f"{layer.output.name}/dithered")
    b.source = sigmoid.name
    results = b.op("LOGISTIC", [logits], name=f"{sigmoid.output.name}/dithered")
    averaging = np.tile(np.eye(units), _COPIES) / _COPIES
    dense(results, averaging, np.zeros(units), f"{results.name}/mean")
    b.graph.ops[-1].outputs = sigmoid.outputs

    replaced = {layer: [], sigmoid: b.graph.ops}
    ops = [new for op in plan.graph.ops for new in replaced.get(op, [op])]
    observed = {
        tensor: seen for tensor, seen in plan.observed.items() if tensor is not layer.output
    }
    return replace(
        plan,
        graph=replace(plan.graph, ops=ops),
        observed=observed | {logits: span, results: _RESULTS},
        pinned=plan.pinned | {sigmoid.output: _RESULTS},
        settled=plan.settled | {logits},
    )
