"""Calibrating and quantizing with ONNX Runtime."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.onnx2quant import masks, placement
from neutronkit.onnx2quant.prepare import prepare
from neutronkit.wording import one_line

Feed = dict[str, Array]


class _Reader:
    """The samples, in the form that ONNX Runtime's calibrator asks for."""

    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def quantize_onnx(
    model: OnnxModel, feeds: Iterable[Feed], *, per_channel: bool, divide_by_multiplying: bool
) -> onnx.ModelProto:
    """The model in QDQ form, with INT8 activations and symmetric INT8 weights."""
    if any(
        "Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in model.nodes
    ):
        raise NeutronKitError("it is quantized already. Go on with onnx2tflite.")
    with tempfile.TemporaryDirectory(prefix="neutronkit-") as name:
        folder = Path(name)
        prepared = prepare(model, folder, divide_by_multiplying=divide_by_multiplying)
        masks.make_masks_finite(prepared.graph)
        inner = placement.inner_values(prepared)
        onnx.save(prepared, folder / "float.onnx")
        options = {
            "TensorQuantOverrides": placement.overrides(prepared),
            "QDQKeepRemovableActivations": True,
            "ForceQuantizeNoInputCheck": True,
        }
        _quantize_static(folder, _Reader(feeds), per_channel, options)
        result = onnx.load(folder / "int8.onnx")
    placement.remove_pairs(result.graph, prepared.graph, inner)
    masks.narrow_masked_scores(result.graph)
    return result


def _quantize_static(
    folder: Path, reader: _Reader, per_channel: bool, options: dict[str, Any]
) -> None:
    from onnxruntime import quantization

    try:
        with _no_advice():
            quantization.quantize_static(
                folder / "float.onnx",
                folder / "int8.onnx",
                reader,
                op_types_to_quantize=list(placement.QUANTIZED_TYPES),
                per_channel=per_channel,
                extra_options=options,
            )
    except NeutronKitError:
        raise
    except Exception as error:  # its exceptions share no other base
        raise NeutronKitError(
            f"ONNX Runtime cannot quantize it: {one_line(error)}. "
            "Check the calibration data, or use Flow A."
        ) from error


@contextmanager
def _no_advice() -> Iterator[None]:
    """The quantizer logs hints about its own API, to the root logger."""
    root, silence = logging.getLogger(), logging.NullHandler()
    level = root.level
    root.addHandler(silence)  # or its first message would install a handler for good
    root.setLevel(logging.ERROR)
    try:
        yield
    finally:
        root.setLevel(level)
        root.removeHandler(silence)
