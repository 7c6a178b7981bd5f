"""The steps from a float ONNX model to a verified QDQ file."""

from dataclasses import dataclass, field

import onnx

from neutronkit.converter.build import build_graph
from neutronkit.converter.onnx_file import OnnxModel, read_onnx
from neutronkit.converter.options import ConvertOptions
from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded
from neutronkit.onnx2quant.pairs import with_pairs
from neutronkit.onnx2quant.placement import place
from neutronkit.onnx2quant.prepare import prepare
from neutronkit.onnx2quant.verification import verify
from neutronkit.progress import task
from neutronkit.version import __version__

_MOST_VERIFIED = 16


@dataclass(frozen=True)
class OnnxQuantizeResult:
    model: bytes = field(repr=False)
    samples: int
    quantized_tensors: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    verified_against: str | None
    """Such as "ONNX Runtime". None if the model is unverified."""
    sqnr_db: float | None
    """Of the worst float output against the float model, on some calibration samples."""


def quantize_onnx(
    model: OnnxModel, dataset: Dataset, *, per_channel: bool, divide_by_multiplying: bool
) -> OnnxQuantizeResult:
    """The model in QDQ form, with INT8 activations and symmetric INT8 weights."""
    if any("Quantize" in n.op_type or n.op_type.startswith("QLinear") for n in model.nodes):
        raise NeutronKitError("it is quantized already. Go on with onnx2tflite.")
    try:
        proto = prepare(model, divide_by_multiplying=divide_by_multiplying)
        prepared = _read(proto.SerializeToString())
        placement = place(prepared, dataset)
    except NeutronKitError:
        # Preparing renames nodes. If the model cannot be converted, say so in the user's names.
        build_graph(model, ConvertOptions())
        raise
    quantized = with_pairs(prepared, placement, per_channel=per_channel)
    data = _as_file(quantized, proto, model)
    names = [info.name for info in model.inputs]
    feeds = [dict(zip(names, x.arrays, strict=True)) for x in dataset.at_most(_MOST_VERIFIED)]
    with task("Verifying"):
        verdict = verify(model, _read(data), feeds, placement.scales)
    count = sum(node.op_type == "DequantizeLinear" for node in quantized.nodes)
    warnings = (*placement.warnings, *verdict.warnings)
    return OnnxQuantizeResult(
        data, len(dataset), count, (), warnings, verdict.reference, verdict.sqnr_db
    )


def _read(data: bytes) -> OnnxModel:
    return read_onnx(Loaded("the model", data))


def _as_file(quantized: OnnxModel, prepared: onnx.ModelProto, original: OnnxModel) -> bytes:
    # ONNX cannot infer the static shapes behind ONNX Runtime's own operators.
    typed = {k: v for k, v in quantized.declared.items() if v.type.HasField("tensor_type")}
    declared = original.declared | typed
    graph = onnx.helper.make_graph(
        quantized.nodes,
        "main",
        quantized.inputs,
        [declared[name] for name in original.outputs],  # some may be listed twice
        [onnx.numpy_helper.from_array(data, name) for name, data in quantized.constants.items()],
    )
    proto = onnx.helper.make_model(
        graph,
        ir_version=prepared.ir_version,
        opset_imports=prepared.opset_import,
        functions=quantized.functions,
        producer_name="neutronkit",
        producer_version=__version__,
    )
    onnx.helper.set_model_props(proto, original.metadata)
    return proto.SerializeToString()
