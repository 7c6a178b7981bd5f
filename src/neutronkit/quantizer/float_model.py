"""The model to be quantized, with FP16, hybrid and sparse weights widened to plain float32."""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, Source, read_source, sha256
from neutronkit.graph import Graph, Model, Op, Tensor, kinds, remove_dead_ops
from neutronkit.optimizer.mediapipe import use_builtin_operators
from neutronkit.quantizer.given import grid_of
from neutronkit.quantizer.integer_inputs import dequantize_integer_inputs
from neutronkit.quantizer.options import FLOAT
from neutronkit.targets.rules.run_time_shapes import fix_shapes
from neutronkit.tflite import Session, read_indexed, write_model
from neutronkit.tflite.quant_rules import QUANT_RULES

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


@dataclass(frozen=True)
class FloatModel:
    name: str
    model: Model
    indices: dict[Tensor, int]
    """Each tensor's number in the user's file, by which a profile knows it."""
    fingerprint: str
    notes: tuple[str, ...]

    @property
    def graph(self) -> Graph:
        return self.model.main


def load_float_model(source: Source) -> FloatModel:
    file = read_source(source)
    return _widened(*read_indexed(file), file)


def float_model(model: Model, file: Loaded) -> FloatModel:
    """From a model in memory, which is left as it is. `file` holds `write_model(model)`.

    The file is not parsed. A profile refers to it by fingerprint and by its tensors' numbers.
    """
    copy = model.copy()
    return _widened(copy, {tensor: at for at, tensor in enumerate(copy.main.tensors())}, file)


def _widened(model: Model, indices: dict[Tensor, int], file: Loaded) -> FloatModel:
    graph = model.main
    use_builtin_operators(graph)
    widened = _fold_constants(graph, file.name) + _widen_hybrid_weights(graph)
    _require_float(graph, file.name)
    dequantize_integer_inputs(graph)
    _fill_in_shapes(graph)
    notes = []
    if widened:
        notes.append(f"{widened} FP16, hybrid or computed constants were stored as float32 first.")
    if len(model.graphs) > 1:
        notes.append(f"only the first of the model's {len(model.graphs)} subgraphs is quantized.")
    fingerprint = sha256(file.data)[:16]
    return FloatModel(file.name, model, indices, fingerprint, tuple(notes))


def real(tensors: list[Tensor]) -> list[Tensor]:
    """Those that hold float32."""
    return [tensor for tensor in tensors if tensor.dtype == FLOAT]


def computed(tensors: list[Tensor]) -> list[Tensor]:
    """Those that hold float32 and are not constant."""
    return [tensor for tensor in real(tensors) if not tensor.is_constant]


def computes_in_float(op: Op) -> bool:
    return op.kind not in CONVERSIONS and any(t.is_float for t in (*op.inputs, *op.outputs))


def _require_float(graph: Graph, name: str) -> None:
    floats = [op for op in graph.ops if computes_in_float(op)]
    if graph.computes_quantized() and not any(op.kind in QUANT_RULES for op in floats):
        raise NeutronKitError(
            f"{name}: this model is quantized already. Give it to neutron-compiler as it is, "
            "or start from its float original."
        )
    if not computed(graph.tensors()):
        raise NeutronKitError(
            f"{name}: this model computes no float32 tensor, so there is nothing to quantize. "
            "Give it to neutron-compiler as it is."
        )


def _fill_in_shapes(graph: Graph) -> None:
    """Old exporters leave them to the interpreter. An axis that the user may resize stays open."""
    open_axes = {tensor: tensor.open_axes for tensor in graph.tensors()}
    fix_shapes(graph)
    for tensor, axes in open_axes.items():
        tensor.open_axes = axes


def _fold_constants(graph: Graph, name: str) -> int:
    """Run what depends on constants alone, such as the DEQUANTIZE of FP16 weights."""
    known = {tensor for tensor in graph.tensors() if tensor.is_constant and not tensor.is_variable}
    folded, rest = [], []
    for op in graph.ops:
        pure = op.kind in QUANT_RULES or op.kind in (*CONVERSIONS, "DENSIFY", "CAST")
        pure &= not kinds.has_side_effects(op) and set(op.outputs).isdisjoint(graph.outputs)
        if pure and known.issuperset(op.inputs):
            known.update(op.outputs)
            folded.append(op)
        else:
            rest.append(op)
    read = {tensor for op in rest for tensor in op.inputs}
    results = [tensor for op in folded for tensor in op.outputs if tensor in read]
    if results:
        values = Session(write_model(Graph([], results, folded)), name=name).run([])
        for tensor, value in zip(results, values, strict=True):
            tensor.data, tensor.shape = value, value.shape
    for op in folded:
        if op.kind == "DEQUANTIZE":
            op.output.grid = grid_of(op.inputs[0])
    graph.ops = rest
    remove_dead_ops(graph)
    return len(real(results))


def _widen_hybrid_weights(graph: Graph) -> int:
    """A hybrid operator has quantized weights, and float inputs and outputs."""
    widened: dict[Tensor, Tensor] = {}
    for op in graph.ops:
        if op.kind in CONVERSIONS or op.kind == "CUSTOM" or not real(op.outputs):
            continue
        for at, tensor in enumerate(op.inputs):
            if tensor.quant and tensor.is_constant and tensor.dtype in (np.int8, np.uint8):
                if tensor not in widened:
                    data = tensor.quant.dequantize(tensor.value)
                    widened[tensor] = replace(
                        tensor, dtype=FLOAT, quant=None, data=data, grid=grid_of(tensor)
                    )
                op.inputs[at] = widened[tensor]
    return len(widened)
