"""Opening the user's samples for the model that a command goes on with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neutronkit.api.recipe import Recipe
from neutronkit.api.shared_options import SampleOptions
from neutronkit.api.streaming import open_frames
from neutronkit.datasets import Data, Dataset, Preprocessing, Sample, open_dataset, transposed
from neutronkit.datasets.dataset import hash_arrays
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Model, Port, Tensor, inverse
from neutronkit.tasks.registry import target_of
from neutronkit.tasks.scoring import class_count
from neutronkit.tasks.task import Task

MOST_EVALUATED = 1000
_SLACK = 16  # in pixel values, for the overshoot of a resize or an augmentation


def open_samples(
    model: Model,
    task: Task,
    data: Data,
    preprocessing: Preprocessing,
    options: SampleOptions,
    ports: Sequence[Port],
    path: Path | None,
) -> Dataset:
    """Raw samples were made for the source model, so they have its layout unless told otherwise."""
    orders = dict(zip(model.main.inputs, (port.order for port in ports), strict=False))
    opener = partial(
        open_dataset,
        preprocessing=preprocessing,
        labels=None if task.has_assumed_names or target_of(task) == "text" else task.names or None,
        class_count=class_count(task, model.main.outputs),
        target=target_of(task),
        most=options.calibration_samples + MOST_EVALUATED if isinstance(options, Recipe) else None,
        front_end=task.front_end,
        model_path=path,
    )

    def open_transposed(data: Data, inputs: Sequence[Tensor]) -> Dataset:
        sources = [
            replace(tensor, shape=tuple(tensor.shape[axis] for axis in inverse(orders[tensor])))
            for tensor in inputs
        ]
        shapes = [tensor.shape for tensor in sources]
        return transposed(opener(data, sources), shapes, [orders[tensor] for tensor in inputs])

    chosen = opener if preprocessing.layout == "nhwc" or not ports else open_transposed
    return open_frames(chosen, data, model, named=bool(options.states))


def as_camera_pixels(
    samples: Dataset, image: ImageFormat, before: Sequence[Tensor], after: Sequence[Tensor]
) -> Dataset:
    """Undo the preprocessing, which the model with the inputs `after` now does itself."""
    at = next(index for index, tensor in enumerate(after) if _is_picture(tensor, image))
    quant = before[at].quant
    mean, std = np.array([image.mean, image.std], np.float32)

    def pixels_of(sample: Sample) -> Sample:
        values = quant.dequantize(sample.arrays[at]) if quant else sample.arrays[at]
        values = values.transpose(0, 2, 3, 1) if image.layout == "nchw" else values
        pixels = values * std + mean
        if not -_SLACK <= pixels.min() <= pixels.max() <= 255 + _SLACK:
            raise NeutronKitError(
                f"{sample.name}: with a mean of {list(image.mean)} and a deviation of "
                f"{list(image.std)}, its values are not pixels from 0 to 255. For --camera-input, "
                "give photos, with the model's --mean and --std."
            )
        pixels = pixels[..., ::-1] if image.color == "bgr" else pixels
        arrays = list(sample.arrays)
        arrays[at] = np.rint(pixels).clip(0, 255).astype(after[at].dtype, order="C")
        return replace(sample, arrays=tuple(arrays))

    return samples.mapped(pixels_of)


def _is_picture(tensor: Tensor, image: ImageFormat) -> bool:
    return tensor.shape[1:] == (*image.size[::-1], len(image.mean))


def hash_samples(dataset: Dataset) -> str:
    return hash_arrays(array for sample in dataset for array in sample.arrays)
