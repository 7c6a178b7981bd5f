"""Writing images as the raw samples that NXP's tools read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neutronkit.api.as_built import open_as_built
from neutronkit.datasets import Dataset, Preprocessing, open_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import Outputs, PathLike, Source, output_folder, protects_inputs
from neutronkit.graph import Model, Tensor
from neutronkit.limits import MAX_TENSOR_BYTES
from neutronkit.progress import task, track
from neutronkit.tflite import read_model


@dataclass(frozen=True)
class SerializeResult:
    files: tuple[Path, ...]
    shape: tuple[int, ...]
    type: str
    min: float
    max: float
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@task("Serializing")
@protects_inputs
def serialize(
    images: PathLike,
    output: PathLike,
    *,
    model: Source | None = None,
    size: tuple[int, int] | None = None,
    preprocessing: Preprocessing | None = None,
    as_input_type: bool = False,
) -> SerializeResult:
    """Write one .bin file for each image into the folder `output`.

    The size comes from a TFLite `model`, or from `size` as (width, height). Values are float32,
    or with `as_input_type` the model's own input type, which a program can feed it directly.
    """
    preprocessing = preprocessing or Preprocessing()
    if (model is None) == (size is None):
        raise NeutronKitError("give either --model or --size, to set the size of the samples.")
    if as_input_type and model is None:
        raise NeutronKitError("--as-input-type takes the type from a model. Give --model.")
    loaded = None if model is None else read_model(model)
    tensor = _only_input(loaded) if loaded else _sized(size or (0, 0), preprocessing)
    if not as_input_type:
        tensor = Tensor(tensor.name, tensor.shape, np.dtype(np.float32))
    if loaded:
        dataset = open_as_built(images, loaded, [tensor], preprocessing)
    else:
        dataset = open_dataset(images, [tensor], preprocessing)
    files, extremes = _write(dataset, Path(images), output)
    return SerializeResult(
        tuple(files),
        tensor.shape,
        str(tensor.dtype),
        min(extremes),
        max(extremes),
        dataset.notes,
        dataset.warnings,
    )


def _write(dataset: Dataset, source: Path, output: PathLike) -> tuple[list[Path], list[float]]:
    files: dict[str, Path] = {}
    extremes: list[float] = []
    with output_folder(output) as folder, Outputs() as outputs:
        for sample in track(dataset, "Serializing"):
            stem = _stem(sample.name, source)
            while stem.lower() in files:  # cat.jpg and cat.png
                stem += "_"
            path = files[stem.lower()] = folder / f"{stem}.bin"
            (values,) = sample.arrays
            outputs.write(path, values.tobytes())
            extremes += [float(values.min()), float(values.max())]
    return list(files.values()), extremes


def _stem(sample_name: str, source: Path) -> str:
    """cats/tom.jpg gives cats_tom, and item 3 of all.npy gives all_3."""
    path, home = Path(sample_name), source if source.is_dir() else source.parent
    is_inside = path.is_relative_to(home) and ".." not in path.relative_to(home).parts
    path = path.relative_to(home) if is_inside else Path(path.name)  # a list may lead elsewhere
    item = [path.suffix.rpartition("[")[2][:-1]] if path.suffix.endswith("]") else []
    return "_".join([*path.parent.parts, path.stem, *item])


def _only_input(model: Model) -> Tensor:
    inputs: Sequence[Tensor] = model.main.inputs
    if len(inputs) != 1:
        raise NeutronKitError(
            f"the model has {len(inputs)} inputs. Serialize each with --size, into its own folder."
        )
    return inputs[0]


def _sized(size: tuple[int, int], preprocessing: Preprocessing) -> Tensor:
    (width, height), channels = size, 1 if preprocessing.color == "grey" else 3
    if min(size) < 1 or 4 * channels * width * height > MAX_TENSOR_BYTES:
        raise NeutronKitError(f"a size of {width}x{height} is out of range.")
    nchw = preprocessing.layout == "nchw"
    shape = (1, channels, height, width) if nchw else (1, height, width, channels)
    return Tensor("image", shape, np.dtype(np.float32))
