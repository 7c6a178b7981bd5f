"""Running a model on photos, and decoding what it finds."""

import io
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neutronkit import tasks
from neutronkit.datasets import Labels, Preprocessing, file_types, read_class_names
from neutronkit.datasets.media.images import Unreadable, open_image
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.probe import fast_session
from neutronkit.files import (
    Outputs,
    PathLike,
    Source,
    check_outputs,
    output_folder,
    protects_inputs,
    read_source,
)
from neutronkit.frontends.base import Input, Quantization
from neutronkit.graph import Array, Tensor
from neutronkit.model_kind import model_kind
from neutronkit.progress import track
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.tasks.portable.prediction import drawing_names, json_entry, photos_in
from neutronkit.tasks.predictions import PredictResult
from neutronkit.tflite import Session
from neutronkit.wording import counted

Photo = PathLike | Array


@dataclass(frozen=True)
class _Input:
    name: str
    photo: Path | Array


@protects_inputs
def predict(
    model: Source,
    inputs: Photo | Sequence[Photo],
    *,
    confidence: float = 0.25,
    iou: float = 0.45,
    output: PathLike | None = None,
    labels: Labels | None = None,
    preprocessing: Preprocessing | None = None,
) -> PredictResult:
    """Run a model from `build` on photos, and give its results in each photo's own pixels.

    Args:
        model: A float, INT8 or compiled TFLite model.
        inputs: Photos, folders of photos, or RGB arrays of uint8.
        confidence: The least score of a detection.
        iou: The most that two boxes of one class may overlap.
        output: A folder for the photos with the results drawn.
        labels, preprocessing: These replace what the model states.
    """
    for name, value in (("confidence", confidence), ("iou", iou)):
        if not 0 <= value <= 1:
            raise NeutronKitError(f"{name} must be a number from 0 to 1, not {value}.")
    photos = _listed(inputs)
    session, task, notes = _open(model, labels, preprocessing)
    assert task.image is not None
    (port,) = session.inputs
    ports = [Input(port.name, port.shape, port.dtype, _quantization(port))]
    quant = [_quantization(tensor) for tensor in session.outputs]
    images, results, drawings, warnings = [], [], [], []
    with nullcontext() if output is None else output_folder(output) as folder, Outputs() as files:
        names = drawing_names([Path(photo.name) for photo in photos])
        if folder is not None:
            check_outputs([folder / name for name in names], [model, *(p.photo for p in photos)])
        for photo, name in track(list(zip(photos, names, strict=True)), "Predicting"):
            try:
                pixels = _pixels(photo.photo)
            except Unreadable as damage:
                warnings.append(f"skipped {damage.path}: {damage.reason}.")
                if len(warnings) == len(photos):
                    raise
                continue
            arrays, size = task.image.prepare(pixels, ports), (pixels.shape[1], pixels.shape[0])
            thresholds = tasks.Thresholds(confidence, iou)
            result = task.decode(session.run(arrays), size, quant, thresholds)
            results.append(result)
            images.append(json_entry(photo.name, size, result, task.names))
            if folder is not None:
                drawings.append(folder / name)
                files.write(folder / name, _encoded(tasks.draw(pixels, result, task.names), name))
    return PredictResult(
        task.name, (*images,), (*results,), task.names, (*drawings,), notes, (*warnings,)
    )


def _open(
    model: Source, labels: Labels | None, preprocessing: Preprocessing | None
) -> tuple[Session, tasks.Task, tuple[str, ...]]:
    if model_kind(model) not in ("tflite", "unknown"):
        raise NeutronKitError(
            "predict takes a TFLite model, and this is another kind. Run `neutronkit build` on it, "
            "and give predict one of the .tflite files that it writes."
        )
    file = open_model(read_source(model))
    file.refuse_if_nxp()
    try:
        stored = tasks.read_task(file.model)
    except NeutronKitError as error:
        raise NeutronKitError(f"{file.name}: {error}") from error
    task = stored or tasks.recognise(file.model)
    if task.preprocessing is None or len(file.model.main.inputs) != 1:
        raise NeutronKitError(
            f"{file.name}: predict is for a model whose one input is a picture. "
            "`neutronkit run` takes samples of any kind."
        )
    if preprocessing is not None:
        task = replace(task, preprocessing=preprocessing.filled_from(task.preprocessing))
    if labels is not None:
        task = tasks.with_names(task, read_class_names(labels))
        if (count := task.count_classes(file.model.main.outputs)) not in (None, len(task.names)):
            raise NeutronKitError(
                f"the labels have {counted(len(task.names), 'name')}, and {file.name} has "
                f"{count:,} classes. Give one line for each, in the model's order."
            )
    notes = task.notes
    if stored is None and task.image is not None:
        notes += (
            f"{file.name} does not state its preprocessing, as a model from `build` does. "
            f"It is given {task.image}; the image flags change that.",
        )
    session = DelegatedSession(file) if file.graphs else fast_session(file.data, file.name)
    return session, task, notes


def _listed(inputs: Photo | Sequence[Photo]) -> list[_Input]:
    is_one = isinstance(inputs, str | os.PathLike) or getattr(inputs, "ndim", 4) < 4
    photos = []
    for at, item in enumerate([inputs] if is_one else list(inputs)):  # type: ignore[arg-type]
        if not isinstance(item, str | os.PathLike):
            photos.append(_Input(f"array_{at}", _checked(np.asarray(item))))
        elif (path := Path(item)).is_dir():
            if not (found := photos_in(path)):
                raise NeutronKitError(f"{path}: this folder holds no photos.")
            photos += [_Input(str(file), file) for file in found]
        elif not path.exists():
            raise NeutronKitError(f"{path}: no such file. Check the path of the photo.")
        elif file_types.suffix(path) in file_types.VIDEOS:
            raise NeutronKitError(
                f"{path}: predict takes photos. The app that `build --task` writes takes videos."
            )
        else:
            photos.append(_Input(os.fspath(item), path))
    if not photos:
        raise NeutronKitError("name at least one photo.")
    return photos


def _checked(pixels: Array) -> Array:
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise NeutronKitError(
            "a photo must be an array of uint8 shaped [height, width, 3], "
            f"not of {pixels.dtype} shaped {list(pixels.shape)}."
        )
    return pixels


def _pixels(photo: Path | Array) -> Array:
    """RGB in 8 bits."""
    if isinstance(photo, Path):
        picture = open_image(photo)[0]
        if picture.depth != "8-bit":
            raise Unreadable(photo, "predict takes photos with 8 bits a channel, and this has more")
        photo = picture.read().astype(np.uint8, copy=False)
    return np.ascontiguousarray(np.broadcast_to(photo, (*photo.shape[:2], 3)))


def _quantization(tensor: Tensor) -> Quantization:
    quant = tensor.quant if tensor.is_quantized else None
    return (quant.scale, quant.zero_point) if quant else None


def _encoded(pixels: Array, name: str) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    kind = "PNG" if name.lower().endswith(".png") else "JPEG"
    Image.fromarray(pixels).save(file, kind, quality=92)
    return file.getvalue()
