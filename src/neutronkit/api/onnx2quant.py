"""Quantizing an ONNX model to QDQ form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.converter.interface import select_part
from neutronkit.converter.onnx_file import OnnxModel, check_opset, read_onnx
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.problems import naming
from neutronkit.converter.tensors import numpy_type, static_shape
from neutronkit.datasets import Data, Dataset, Sample, open_dataset, random_dataset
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
from neutronkit.onnx2quant.quantize import OnnxQuantizeResult, quantize_onnx
from neutronkit.progress import task

_RANDOM_SAMPLES = 10


@task("Quantizing")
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
    outputs: Sequence[str] = (),
    replace_div_with_mul: bool = True,
) -> OnnxQuantizeResult:
    """`datasets` holds the calibration samples of each input. None means random ones."""
    check_outputs([output], [model, *(datasets or {}).values()])
    file = read_source(exported_if_pytorch(model))
    with naming(file.name):
        whole = read_onnx(file)
        check_opset(whole)
        options = ConvertOptions(
            input_shapes=dict(input_shapes or {}),
            dimensions=dict(dimensions or {}),
            input_values=dict(input_values or {}),
            outputs=outputs,
        )
        part, notes = select_part(whole, options)
        opened = _open(_inputs(part), datasets)
        samples = _joined(opened)
        made = quantize_onnx(
            part, samples, per_channel=per_channel, divide_by_multiplying=replace_div_with_mul
        )
    notes += [note for dataset in opened for note in dataset.notes]
    warnings = [warning for dataset in opened for warning in dataset.warnings]
    warnings += made.warnings
    if datasets is None:
        warnings.append("random data only tests the flow. For accuracy, calibrate with -c.")
    if output is not None:
        write_file(output, made.model)
    return replace(made, notes=tuple(notes), warnings=tuple(warnings))


def _inputs(model: OnnxModel) -> list[Tensor]:
    if not model.inputs:
        raise NeutronKitError("it has no inputs, so there is nothing to calibrate.")
    return [
        Tensor(
            info.name, static_shape(info.type) or (), numpy_type(info.type.tensor_type.elem_type)
        )
        for info in model.inputs
    ]


def _open(inputs: list[Tensor], datasets: Mapping[str, Data] | None) -> list[Dataset]:
    if datasets is None:
        return [random_dataset([x], _RANDOM_SAMPLES, seed=at) for at, x in enumerate(inputs)]
    names = [x.name for x in inputs]
    if set(datasets) != set(names):
        if unknown := [name for name in datasets if name not in names]:
            problem = f"it has no input {unknown[0]!r}"
        else:
            problem = f"input {next(name for name in names if name not in datasets)!r} has no data"
        flags = " ".join(f"-c '{name};FOLDER'" for name in names)
        raise NeutronKitError(f"{problem}. Give {flags}.")
    opened = {x.name: open_dataset(datasets[x.name], [x]) for x in inputs}
    if len({len(dataset) for dataset in opened.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(dataset)}" for name, dataset in opened.items())
        raise NeutronKitError(f"the inputs need equally many samples, but {counts}.")
    return list(opened.values())


def _joined(datasets: Sequence[Dataset]) -> Dataset:
    """One data set for all the inputs, from one for each."""

    def load(index: int) -> Sample:
        parts = [dataset[index] for dataset in datasets]
        return Sample(parts[0].name, tuple(part.arrays[0] for part in parts))

    loaders = [partial(load, index) for index in range(len(datasets[0]))]
    return Dataset(loaders, is_random=datasets[0].is_random)
