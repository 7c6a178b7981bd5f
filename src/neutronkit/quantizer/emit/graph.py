"""Turning a plan into the quantized graph."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from neutronkit.evaluation.counterparts import EQUALIZED
from neutronkit.graph import Array, Graph, Model, Op, Quant, Tensor
from neutronkit.optimizer.aliasing import copy_before_overwriting
from neutronkit.optimizer.old_tflite import fit_old_tflite
from neutronkit.quantizer.emit import recurrent
from neutronkit.quantizer.emit.conversions import skip_float_detours
from neutronkit.quantizer.emit.scales import Scales
from neutronkit.quantizer.emit.weights import (
    LayerWeights,
    bias_of,
    bias_quant,
    bias_type,
    has_weights,
    nearest_layer,
)
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.tflite.quant_rules import INT16, QUANT_RULES, UINT8, DType


def finished_model(original: Model, plan: Plan) -> Model:
    """As it is written, in a form that the boards' TFLite runs."""
    graph = emit(plan)
    fit_old_tflite(graph, exact=False)
    return original.with_main(graph)


def emit(plan: Plan) -> Graph:
    emitter = Emitter(plan)
    for op in plan.graph.ops:
        emitter.add(op, plan.layers.get(op.output) if op.outputs else None)
    return emitter.finish()


class Emitter:
    """Builds the graph one operator at a time, with conversions wherever parameters differ.

    A tensor keeps its name in the form that its operator writes. Other forms get a suffix.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._scales = plan, Scales(plan)
        self._written: dict[Tensor, Tensor] = {}
        self._forms: dict[Tensor, dict[tuple[DType, Quant | None], Tensor]] = defaultdict(dict)
        self._weights: dict[tuple[Tensor, Quant], Tensor] = {}
        self.ops: list[Op] = []
        self.inputs = [self._write(t, plan.input_type(t)) for t in plan.graph.inputs]

    def add(self, op: Op, layer: LayerWeights | None = None) -> None:
        """`layer` holds fitted weights. Without it, each is rounded to its nearest step."""
        dtype = self._plan.precision(op)
        if op.kind in recurrent.KINDS and dtype != FLOAT:
            source, result = self.operand(op, 0), self._write(op.output, dtype)
            self.ops.append(recurrent.quantize_recurrent(op, source, result, self._plan.ranges))
            return
        if dtype != FLOAT and QUANT_RULES[op.kind].weights is not None:
            inputs = self._weighted_inputs(op, dtype, layer)
        else:
            inputs = [self.operand(op, at) for at in range(len(op.inputs))]
        options = op.options
        if dtype == INT16 and op.kind in ("ADD", "SUB"):
            options = options | {"pot_scale_int16": False}
        outputs = [self._write(tensor, dtype) for tensor in op.outputs]
        self.ops.append(replace(op, inputs=inputs, outputs=outputs, options=options))

    def finish(self) -> Graph:
        graph, outputs = self._plan.graph, []
        for tensor in graph.outputs:
            dtype = self._plan.output_type(tensor)
            port = self._form(tensor, dtype, self._quant(tensor, dtype))
            inner = self._written.get(tensor, port)
            if inner is not port and tensor not in graph.inputs:
                inner.name = f"{tensor.name}/{inner.dtype}"
            port.name = tensor.name
            outputs.append(port)
        result = Graph(self.inputs, outputs, self.ops, graph.name)
        skip_float_detours(result)
        copy_before_overwriting(result)
        return result

    def operand(self, op: Op, at: int) -> Tensor:
        """An operator's input, in the form in which it reads it."""
        tensor, dtype = op.inputs[at], self._plan.precision(op)
        if tensor.dtype != FLOAT:
            return self._written.get(tensor, tensor)
        return self._form(tensor, dtype, None if dtype == FLOAT else self._scales.operand(op, at))

    def forms(self, tensor: Tensor) -> list[Tensor]:
        """Every tensor so far that stands for this one of the float graph."""
        return list(self._forms[tensor].values())

    def ends(self, op: Op) -> tuple[Quant, Quant]:
        """The parameters of a weighted operator's data and of its output."""
        source = self._scales.operand(op, QUANT_RULES[op.kind].data)
        return source, self._scales.of(op.output, self._plan.precision(op))

    def _weighted_inputs(self, op: Op, dtype: DType, layer: LayerWeights | None) -> list[Tensor]:
        rule, (source, result) = QUANT_RULES[op.kind], self.ends(op)
        assert rule.weights is not None and rule.bias is not None
        if has_weights(op):
            layer = layer or nearest_layer(op, self._plan.options.scheme, dtype, source, result)
            weights, bias = self._stored_weights(op.inputs[rule.weights], layer), layer.bias
        else:
            weights, bias = self.operand(op, rule.weights), bias_of(op)
        assert weights.quant is not None
        inputs = [
            weights if at == rule.weights else self.operand(op, at) for at in range(rule.bias)
        ]
        # Each layer gets its own bias, even from a shared constant: the scales differ.
        name = rule.bias_of(op).name if rule.bias_of(op).size else f"{op.output.name}/bias"
        return [*inputs, _constant(name, bias, bias_type(dtype), bias_quant(source, weights.quant))]

    def _stored_weights(self, original: Tensor, layer: LayerWeights) -> Tensor:
        """Layers that shared their weights still do, if they quantize them alike."""
        known = self._weights.get((original, layer.quant))
        if known is None or not np.array_equal(known.value, layer.weights):
            stored = layer.weights
            known = Tensor(original.name, original.shape, stored.dtype, layer.quant, stored)
            self._weights[original, layer.quant] = known
        return known

    def _quant(self, tensor: Tensor, dtype: DType) -> Quant | None:
        return tensor.quant if dtype == tensor.dtype else self._scales.of(tensor, dtype)

    def _write(self, tensor: Tensor, dtype: DType) -> Tensor:
        dtype = dtype if tensor.dtype == FLOAT else tensor.dtype
        name = tensor.name + EQUALIZED * (tensor in self._plan.gains)
        stored = replace(tensor, name=name, dtype=dtype, quant=self._quant(tensor, dtype))
        self._written[tensor] = self._forms[tensor][dtype, stored.quant] = stored
        return stored

    def _form(self, tensor: Tensor, dtype: DType, quant: Quant | None) -> Tensor:
        if tensor not in self._written and dtype == tensor.dtype:
            return tensor  # a constant or a variable, as it was
        quant = tensor.quant if dtype == tensor.dtype else quant
        forms, key = self._forms[tensor], (dtype, quant)
        if key not in forms:
            if tensor.is_constant and quant:
                forms[key] = _constant(tensor.name, tensor.value, dtype, quant)
            else:
                forms[key] = self._convert(tensor, dtype, quant)
        return forms[key]

    def _convert(self, tensor: Tensor, dtype: DType, quant: Quant | None) -> Tensor:
        source = self._written.get(tensor, tensor)
        if {source.dtype, dtype} == {INT16, UINT8}:  # no kernel goes straight between these
            source = self._form(tensor, FLOAT, None)
        suffix = "requantized" if dtype == source.dtype else dtype
        result = replace(tensor, name=f"{tensor.name}/{suffix}", dtype=dtype, quant=quant)
        self.ops.append(Op("DEQUANTIZE" if dtype == FLOAT else "QUANTIZE", [source], [result]))
        return result


def _constant(name: str, value: Array, dtype: DType, quant: Quant) -> Tensor:
    with np.errstate(over="ignore", invalid="ignore"):  # infinite padding saturates
        return Tensor(name, value.shape, dtype, quant, quant.quantize(value, dtype))
