"""Running the ONNX model with code that we did not write."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.ordering import with_inner_nodes
from neutronkit.converter.tensors import tensor_type
from neutronkit.graph import Array
from neutronkit.isolation import ignore_warnings_from, native_call
from neutronkit.wording import one_line

ONNX_RUNTIME = "ONNX Runtime"
_LARGE = 1024  # constants with more elements are fed like inputs, which spares copies of them
_IR_VERSION = 10  # every ONNX Runtime that we support reads it, and it has all that we use
_KNOWN_OPSET = 21

Reference = Callable[[OnnxModel, Mapping[str, Array]], list[Array]]


class CannotRun(Exception):
    """A reference refuses the model or the sample."""


def to_proto(model: OnnxModel) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """A small model that takes its weights as further inputs, and those weights."""
    weights = {
        name: data
        for name, data in model.constants.items()
        if data.size > _LARGE and data.dtype.kind in "fiub" and data.dtype.isbuiltin == 1
    }
    graph = onnx.GraphProto(name="main", node=model.nodes, input=model.inputs)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(model.outputs))
    for name, data in model.constants.items():
        if name in weights:
            graph.input.add(name=name, type=tensor_type(data.shape, data.dtype))
        else:
            graph.initializer.append(onnx.numpy_helper.from_array(data, name))
    opsets = [onnx.helper.make_opsetid(*entry) for entry in _plainest_opsets(model).items()]
    proto = onnx.ModelProto(
        ir_version=_IR_VERSION, graph=graph, opset_import=opsets, functions=model.functions
    )
    return proto, weights


def _plainest_opsets(model: OnnxModel) -> dict[str, int]:
    """ONNX Runtime refuses an opset that it does not know, even if no operator in use changed."""
    opset = model.opsets.get("", _KNOWN_OPSET)
    if opset <= _KNOWN_OPSET or model.functions:
        return model.opsets
    kinds = {node.op_type for node in with_inner_nodes(model.nodes)}
    versions = (
        onnx.defs.get_schema(k, opset).since_version for k in kinds if onnx.defs.has(k, opset)
    )
    return model.opsets | {"": max([_KNOWN_OPSET, *versions])}


def run_onnx_runtime(model: OnnxModel, sample: Mapping[str, Array]) -> list[Array]:
    return load_in_onnx_runtime(model)(sample)


def load_in_onnx_runtime(model: OnnxModel) -> Callable[[Mapping[str, Array]], list[Array]]:
    """A function from a sample to the outputs."""
    import onnxruntime

    proto, weights = to_proto(model)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 4  # its errors come as exceptions too
    settings.intra_op_num_threads = 1
    settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False
    with _explained():
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), settings, ["CPUExecutionProvider"], enable_fallback=False
        )

    def run(sample: Mapping[str, Array]) -> list[Array]:
        with _explained():
            return list(map(np.asarray, session.run(model.outputs, {**weights, **sample})))

    return run


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with native_call(ONNX_RUNTIME, "running the model"):
            yield
    except Exception as error:  # its exceptions share no other base
        raise CannotRun(_brief(error)) from error


def run_reference_evaluator(model: OnnxModel, sample: Mapping[str, Array]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    proto, weights = to_proto(model)
    try:
        ignore_warnings_from("onnx.reference")
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(proto).run(model.outputs, {**weights, **sample})
        return [np.asarray(result) for result in results]
    except Exception as error:  # it raises whatever NumPy does
        raise CannotRun(_brief(error)) from error


REFERENCES: dict[str, Reference] = {
    ONNX_RUNTIME: run_onnx_runtime,
    "ONNX's reference evaluator": run_reference_evaluator,
}


def _brief(error: Exception) -> str:
    text = one_line(error)
    return text if len(text) <= 240 else f"{text[:80]} ... {text[-150:]}"
