"""The scale and zero point of every activation, under TFLite's rules.

Tensors that must share their parameters form a group. Where joining a group would cost a tensor
more than one bit, it keeps its own parameters, and a QUANTIZE converts it for that one reader.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from neutronkit.graph import Links, Op, Quant, Tensor, kinds
from neutronkit.quantizer.calibrate.ranges import ZERO, Range, covered_by, quant_for
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.emit.weights import bias_of, least_weight_scales
from neutronkit.quantizer.float_model import computed, real
from neutronkit.quantizer.given import given_scales, in_type
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import joint_range
from neutronkit.tflite.quant_rules import INT8, INT16, QUANT_RULES, UINT8, DType

Form = tuple[Tensor, DType]
"""A tensor as it is stored in one type."""

# These kernels multiply by input scale / output scale, and fail when that is 128 or more.
_RESCALING = ("ADD", "SUB", "MEAN", "SUM", "ABS", "HARD_SWISH", "PRELU", "LEAKY_RELU")
_MAX_RATIO = 100.0
_MAX_MULTIPLIER = 16.0  # a larger one shifts the accumulator out of 32 bits
_LEAST_SOFTMAX_STEP = 1e-6
# A constant of these is a table or a branch, which calibration may not have seen all of.
_LOOKUPS = ("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")


@dataclass(eq=False)
class _Group:
    dtype: DType
    span: Range
    narrowest: float
    """The least width among the members that something else reads."""
    members: list[Form] = field(default_factory=list)
    fixed: Quant | None = None
    symmetric: bool = False
    least_scale: float = 0.0

    @property
    def quant(self) -> Quant:
        return self.fixed or quant_for(self.span, self.dtype, self.symmetric, self.least_scale)

    def can_cover(self, span: Range) -> bool:
        if self.fixed is None:
            return True
        low, high = covered_by(self.fixed, self.dtype)
        return low - self.fixed.scale <= span.low and span.high <= high + 2 * self.fixed.scale


class Scales:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._links = plan, Links(plan.graph)
        self._groups: dict[Form, _Group] = {}
        self._given = given_scales(plan.graph, self._links)
        self._private: set[Tensor] = set()  # one operator reads them, and all that they share with
        ops = [op for op in plan.graph.ops if plan.precision(op) != FLOAT]
        for op in ops:
            self._constrain(op, plan.precision(op))
        for source, result in plan.tied:
            if (dtype := plan.input_type(source)) != source.dtype:
                self._join(self._group(source, dtype), self._group(result, dtype))
        for op in ops * 2:  # raising a shared scale can affect an earlier operator
            self._keep_multipliers_in_range(op, plan.precision(op))

    def of(self, tensor: Tensor, dtype: DType) -> Quant:
        """The parameters with which a tensor is written in this type."""
        twin = {INT8: UINT8, UINT8: INT8}.get(dtype)
        if (tensor, dtype) not in self._groups and twin and (tensor, twin) in self._groups:
            quant = self.of(tensor, twin)  # the same grid, so that converting loses nothing
            return Quant.of(quant.scale, quant.zero_point + (128 if dtype == UINT8 else -128))
        return self._group(tensor, dtype).quant

    def operand(self, op: Op, at: int) -> Quant:
        """The parameters in which an operator reads one of its inputs."""
        tensor, dtype = op.inputs[at], self._plan.precision(op)
        if shares_scale(op):
            return self.of(op.output, dtype)
        if op.kind in kinds.COMPARISONS:
            # On one grid, equal values stay equal.
            return quant_for(joint_range(op, self._plan.ranges), dtype, symmetric=False)
        symmetric = at in _symmetric_inputs(op, dtype)
        if tensor.is_constant:
            symmetric |= self._plan.options.scheme.symmetric_variables
            return quant_for(Range.of(tensor.value), dtype, symmetric)
        quant, span = self.of(tensor, dtype), self._plan.ranges.get(tensor, ZERO)
        # Moving a SOFTMAX's output to a zero point of 0 halves its few levels: only on request.
        insists = op.kind != "BATCH_MATMUL" or self._plan.options.scheme.symmetric_variables
        if symmetric and quant.zero_point and insists:
            return quant_for(span, dtype, True, quant.scale)
        return quant

    def _group(self, tensor: Tensor, dtype: DType) -> _Group:
        if (tensor, dtype) not in self._groups:
            span = self._plan.ranges.get(tensor, ZERO)
            span = Range.of(tensor.value) if tensor.is_constant else span
            symmetric = self._plan.options.scheme.symmetric_variables
            group = _Group(dtype, span, span.width, [(tensor, dtype)], symmetric=symmetric)
            if (stored := self._given.get(tensor)) and stored.quant:
                group.fixed = in_type(stored.quant, stored.dtype, dtype)
            self._groups[tensor, dtype] = group
        return self._groups[tensor, dtype]

    def _constrain(self, op: Op, dtype: DType) -> None:
        rule, sources = QUANT_RULES[op.kind], computed(op.inputs)
        for tensor in (*sources, *real(op.outputs)):
            self._group(tensor, dtype)
        if rule.fixed:
            self._group(op.output, dtype).fixed = rule.fixed[dtype]
        for at in _symmetric_inputs(op, dtype):
            self._group(op.inputs[at], dtype).symmetric = True
        if rule.shares_scale:
            self._share(op, dtype)
        inherits = rule.shares_scale and not self._private.issuperset(sources)
        if len(op.outputs) == 1 and not inherits and self._links.only_user(op.output):
            self._private.add(op.output)

    def _share(self, op: Op, dtype: DType) -> None:
        group = self._group(op.output, dtype)
        for tensor in real(op.outputs[1:]):
            group = self._join(group, self._group(tensor, dtype))
        if op.kind in _LOOKUPS and (table := real(op.inputs)[0]).is_constant:
            group.span = group.span.union(Range.of(table.value))
        sources = list(dict.fromkeys(computed(op.inputs)))
        fixed = {self._group(tensor, dtype).fixed for tensor in sources}
        alone = len(real(op.inputs)) == 1
        for tensor in sources:
            source = self._group(tensor, dtype)
            if tensor in self._private and not alone:
                source.narrowest = math.inf
            width = source.span.union(group.span).width
            if source.fixed:
                joins = len(fixed) == 1 and source.can_cover(group.span)
            else:
                joins = alone or width <= 2 * min(source.narrowest, group.narrowest)
                joins &= tensor in self._private or group.can_cover(source.span)
            if joins:
                group = self._join(group, source)

    def _join(self, a: _Group, b: _Group) -> _Group:
        if a is b:
            return a
        if len(a.members) < len(b.members):
            a, b = b, a
        a.span, a.narrowest = a.span.union(b.span), min(a.narrowest, b.narrowest)
        a.fixed, a.symmetric = a.fixed or b.fixed, a.symmetric or b.symmetric
        a.members += b.members
        self._groups.update(dict.fromkeys(b.members, a))
        return a

    def _keep_multipliers_in_range(self, op: Op, dtype: DType) -> None:
        """An output that calibration saw nearly dead must not ask a kernel for a huge gain."""

        def at_least(tensor: Tensor, scale: float) -> None:
            group = self._group(tensor, dtype)
            group.least_scale = max(group.least_scale, scale)

        def step(at: int) -> float:
            return self.operand(op, at).scale

        rule = QUANT_RULES[op.kind]
        if op.kind in (*_RESCALING, *kinds.CLAMPS):
            largest = max(step(at) for at, t in enumerate(op.inputs) if t.dtype == FLOAT)
            at_least(op.output, largest / _MAX_RATIO)
        elif op.kind in ("MUL", "BATCH_MATMUL"):
            at_least(op.output, step(0) * step(1) / _MAX_MULTIPLIER)
        elif op.kind in ("SOFTMAX", "LOG_SOFTMAX"):
            at_least(op.inputs[0], _LEAST_SOFTMAX_STEP / (abs(op.options.get("beta", 1)) or 1))
        elif rule.weights is not None:
            weights = op.inputs[rule.weights]
            if weights.is_constant:
                weight_step = max(-weights.value.min(), weights.value.max()) / 127
            else:
                source, result = self.operand(op, rule.data), self.of(op.output, dtype)
                at_least(weights, np.max(least_weight_scales(bias_of(op), dtype, source, result)))
                weight_step = step(rule.weights)
            at_least(op.output, step(rule.data) * float(weight_step) / _MAX_MULTIPLIER)


def _symmetric_inputs(op: Op, dtype: DType) -> tuple[int, ...]:
    if dtype == UINT8:
        return ()
    if op.kind == "BATCH_MATMUL" and dtype != INT16:
        return (0, 1)  # TFLite takes any zero points, but the NPU only 0
    weights = QUANT_RULES[op.kind].weights
    return () if weights is None or op.inputs[weights].is_constant else (weights,)
