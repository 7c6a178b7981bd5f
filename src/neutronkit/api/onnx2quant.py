"""Quantizing an ONNX model to QDQ form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from neutronkit.converter.interface import select_part
from neutronkit.converter.onnx_file import OnnxModel, check_opset, read_onnx
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.problems import naming
from neutronkit.converter.tensors import numpy_type, static_shape
from neutronkit.datasets import Data, Dataset, open_dataset, random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import (
    PathLike,
    Source,
    check_outputs,
    protects_inputs,
    read_source,
    write_file,
)
from neutronkit.graph import Tensor
from neutronkit.onnx2quant.quantize import Feed, quantize_onnx
from neutronkit.progress import track

_RANDOM_SAMPLES = 10


@dataclass(frozen=True)
class OnnxQuantizeResult:
    model: bytes = field(repr=False)
    samples: int
    quantized_tensors: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@protects_inputs
def onnx2quant(
    model: Source,
    datasets: Mapping[str, Data] | None,
    *,
    output: PathLike | None = None,
    per_channel: bool = True,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dimensions: Mapping[str, int] | None = None,
    input_values: Mapping[str, ArrayLike] | None = None,
    replace_div_with_mul: bool = True,
) -> OnnxQuantizeResult:
    """`datasets` holds the calibration samples of each input. None means random ones."""
    check_outputs([output], [model, *(datasets or {}).values()])
    file = read_source(model)
    with naming(file.name):
        whole = read_onnx(file)
        check_opset(whole)
        options = ConvertOptions(
            input_shapes=input_shapes or {},
            dimensions=dimensions or {},
            input_values=input_values or {},
        )
        part, notes = select_part(whole, options)
        opened = _open(_inputs(part), datasets)
        count = min(map(len, opened.values()))
        feeds = track(_feeds(opened), "Calibrating", count)
        proto = quantize_onnx(
            part, feeds, per_channel=per_channel, divide_by_multiplying=replace_div_with_mul
        )
    notes += [note for dataset in opened.values() for note in dataset.notes]
    warnings = [warning for dataset in opened.values() for warning in dataset.warnings]
    if datasets is None:
        warnings.append("random data only tests the flow. For accuracy, calibrate with -c.")
    data = proto.SerializeToString()
    if output is not None:
        write_file(output, data)
    quantized = sum(node.op_type == "DequantizeLinear" for node in proto.graph.node)
    return OnnxQuantizeResult(data, count, quantized, tuple(notes), tuple(warnings))


def _inputs(model: OnnxModel) -> list[Tensor]:
    if not model.inputs:
        raise NeutronKitError("it has no inputs, so there is nothing to calibrate.")
    return [
        Tensor(
            info.name, static_shape(info.type) or (), numpy_type(info.type.tensor_type.elem_type)
        )
        for info in model.inputs
    ]


def _open(inputs: list[Tensor], datasets: Mapping[str, Data] | None) -> dict[str, Dataset]:
    if datasets is None:
        return {
            x.name: random_dataset([x], _RANDOM_SAMPLES, seed=at) for at, x in enumerate(inputs)
        }
    names = [x.name for x in inputs]
    if set(datasets) != set(names):
        unknown, missing = (
            [n for n in datasets if n not in names],
            [n for n in names if n not in datasets],
        )
        problem = (
            f"it has no input {unknown[0]!r}" if unknown else f"input {missing[0]!r} has no data"
        )
        flags = " ".join(f"-c '{name};FOLDER'" for name in names)
        raise NeutronKitError(f"{problem}. Give {flags}.")
    opened = {x.name: open_dataset(datasets[x.name], [x]) for x in inputs}
    if len({len(dataset) for dataset in opened.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(dataset)}" for name, dataset in opened.items())
        raise NeutronKitError(f"the inputs need equally many samples, but {counts}.")
    return opened


def _feeds(datasets: Mapping[str, Dataset]) -> Iterator[Feed]:
    for samples in zip(*datasets.values(), strict=True):
        for sample in samples:
            if not np.isfinite(sample.arrays[0]).all():
                raise NeutronKitError(f"the sample {sample.name} holds NaN or infinity. Remove it.")
        yield {name: sample.arrays[0] for name, sample in zip(datasets, samples, strict=True)}
