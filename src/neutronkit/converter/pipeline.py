"""The steps of a conversion, from an ONNX file to a verified TFLite model."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neutronkit.converter.build import Built, build_graph
from neutronkit.converter.class_labels import with_plain_labels
from neutronkit.converter.dynamic_scales import (
    has_dynamic_scales,
    needs_float_activations,
    without_dynamic_scales,
)
from neutronkit.converter.interface import select_part, with_default_sizes
from neutronkit.converter.layout_notes import layout_notes
from neutronkit.converter.onnx_file import OnnxModel, check_opset, read_onnx
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.problems import naming
from neutronkit.converter.pytorch.export import Described, ExportedModel
from neutronkit.converter.pytorch.verification import verify_against_pytorch
from neutronkit.converter.result import Converted, ConvertResult
from neutronkit.converter.rewriting import rewrite_converted
from neutronkit.converter.verification import ConvertedModel, Verification, verify_conversion
from neutronkit.files import Source, read_source
from neutronkit.graph import Graph, Model, Signature
from neutronkit.graph.states import settle_states
from neutronkit.progress import task
from neutronkit.tflite import write_model
from neutronkit.tflite.metadata import ONNX_METADATA
from neutronkit.version import __version__


def convert_onnx(source: Source, options: ConvertOptions) -> Converted:
    # Each form of the weights is dropped as soon as the next exists, to keep the peak low.
    file = read_source(source)
    exported = file if isinstance(file, ExportedModel) else None
    own_notes, sizes = (file.notes, file.dimensions) if isinstance(file, Described) else ((), {})
    with naming(file.name), _collector_paused():
        model = read_onnx(file)
        del file
        if options.check_opset:
            check_opset(model)
        model, label_notes = with_plain_labels(model)
        model, notes = select_part(model, with_default_sizes(options, sizes, model))
        model, dynamic_notes = _as_calibrated(model, options)
        built = _optimized(model, options)
        notes += [
            *own_notes,
            *label_notes,
            *dynamic_notes,
            *built.notes,
            *layout_notes(built),
        ]
        operators = built.graph.type_counts()
        sources = [op.name for op in built.graph.ops]
        converted = _as_model(built.graph, model.metadata)
        settle_states(converted, options.states)
        under_test = ConvertedModel(write_model(converted), built.inputs, built.outputs, sources)
        verdict = Verification()
        if options.verify:
            with task("Verifying"):
                verdict = verify_conversion(model, under_test, built.index_limits, options)
                if exported and not options.inputs:
                    verdict = verify_against_pytorch(
                        exported, model, under_test, built.index_limits, verdict
                    )
    result = ConvertResult(
        under_test.data,
        tuple(under_test.inputs),
        tuple(under_test.outputs),
        operators,
        verdict.reference,
        verdict.error,
        tuple(notes),
        verdict.warnings,
    )
    return Converted(result, converted)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Graphs hold no reference cycles, and searching a large one for them is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_calibrated(model: OnnxModel, options: ConvertOptions) -> tuple[OnnxModel, list[str]]:
    if not has_dynamic_scales(model):
        return model, []
    if options.will_calibrate or needs_float_activations(model):
        return without_dynamic_scales(model), [
            "the model computes scales at run time, which the NPU cannot. It is converted and "
            "verified without that rounding, so that the activations can be calibrated."
        ]
    return model, [
        "the model computes scales at run time, which stays float arithmetic on the CPU. "
        "`neutronkit build --dataset` replaces them with calibrated ones."
    ]


def _optimized(model: OnnxModel, options: ConvertOptions) -> Built:
    built = build_graph(model, options)
    built.values.clear()  # they would keep every replaced weight alive
    with task("Optimizing"):
        built.notes += rewrite_converted(built.graph, options)
    return built


def _as_model(graph: Graph, noted: dict[str, str]) -> Model:
    for tensor in graph.tensors():
        if tensor.is_constant:  # stored as in a file, so that later stages compute the same
            tensor.data = np.asarray(tensor.data, order="C")
    metadata = {ONNX_METADATA: json.dumps(noted).encode()} if noted else {}
    return Model([graph], f"neutronkit {__version__}", metadata, [Signature.default(graph)])
