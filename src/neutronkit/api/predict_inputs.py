"""What `predict` takes: files, folders and arrays, and running a loaded model on each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.api.loading import LoadedModel
from neutronkit.datasets import Recordings, file_types, open_dataset
from neutronkit.datasets.media.images import Unreadable, open_image
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.sqnr import stored_values
from neutronkit.files import PathLike, cause_of, note_input
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.frontends.resampling import library
from neutronkit.frontends.text import Tokens
from neutronkit.frontends.windows import Windows
from neutronkit.graph import Array
from neutronkit.tasks.app.errors import Unusable
from neutronkit.tasks.app.frames import Stream
from neutronkit.tasks.portable.pipeline import Sample
from neutronkit.tasks.portable.prediction import files_in
from neutronkit.tasks.portable.recordings import run_file, run_sound

Given = PathLike | Array
_TENSOR_FILES = (*file_types.ARRAYS, *file_types.RAW)


@dataclass(frozen=True, eq=False)
class Item:
    """A file or an array."""

    name: str
    data: Path | Array

    @property
    def suffix(self) -> str:
        return file_types.suffix(self.data) if isinstance(self.data, Path) else ""

    @property
    def is_video(self) -> bool:
        return self.suffix in file_types.VIDEOS


def listed(inputs: Given | Sequence[Given], model: LoadedModel) -> list[Item]:
    """Folders give way to the files in them that the model reads."""
    front_end, is_array = model.pipeline.task.front_end, isinstance(inputs, np.ndarray)
    suffixes = front_end.suffixes if front_end else file_types.SAMPLES + file_types.TABLES
    is_batch = model.pipeline.takes_pictures and getattr(inputs, "ndim", 0) >= 4
    is_one = isinstance(inputs, str | os.PathLike) or (is_array and not is_batch)
    items = []
    for at, given in enumerate([inputs] if is_one else list(inputs)):  # type: ignore[arg-type]
        if not isinstance(given, str | os.PathLike):
            items.append(Item(f"array_{at}", np.asarray(given)))
        elif os.path.isdir(given):
            if not (found := files_in(Path(given), suffixes)):
                kind = "photos" if model.pipeline.takes_pictures else f"{', '.join(suffixes)} files"
                raise NeutronKitError(f"{os.fspath(given)}: this folder holds no {kind}.")
            items += [Item(str(file), file) for file in found]
        elif os.path.exists(given):
            items.append(Item(os.fspath(given), Path(given)))
        else:
            raise NeutronKitError(f"{os.fspath(given)}: no such file. Check its path.")
    if not items:
        raise NeutronKitError("name at least one input.")
    return items


def run_item(item: Item, model: LoadedModel) -> Iterator[Sample]:
    """Its samples with their results. Raises Unreadable for a damaged file."""
    pipeline, front_end = model.pipeline, model.pipeline.task.front_end
    if pipeline.takes_pictures and item.is_video:
        yield from map(pipeline.run, _frames(item))
    elif pipeline.takes_pictures and item.suffix not in _TENSOR_FILES:
        folder = item.data.parent if isinstance(item.data, Path) else None
        yield pipeline.run(Sample(_pixels(item.data), item.name, recording=folder))
    elif isinstance(item.data, Path) and front_end and item.suffix not in _TENSOR_FILES:
        note_input(item.data)
        try:
            yield from run_file(pipeline, item.data)
        except (ValueError, OSError) as error:
            raise Unreadable(item.data, cause_of(error).rstrip(".")) from error
    elif isinstance(front_end, AudioFeatures) and np.ndim(item.data) == 1:  # type: ignore[arg-type]
        yield from run_sound(pipeline, [checked_sound(item.data)], item.name)
    else:
        yield from map(pipeline.run, _tensors(item, model))


def as_sample(given: Any, model: LoadedModel) -> Sample:
    """One sample that a program holds in memory."""
    front_end, ports = model.pipeline.task.front_end, model.pipeline.inputs
    if model.pipeline.takes_pictures:
        return Sample(_checked_photo(given))
    if isinstance(front_end, Tokens) and isinstance(given, str):
        return Sample(given)
    if isinstance(front_end, Tokens | AudioFeatures):
        advice = "a string" if isinstance(front_end, Tokens) else "sound, through `listen`"
        raise NeutronKitError(f"{model.name} takes {advice}.")
    shapes = [port.shape for port in ports]
    try:
        arrays = [np.asarray(array, np.float64) for array in (given if ports[1:] else [given])]
        if isinstance(front_end, Windows):
            shapes = [(front_end.length, len(front_end.positions))]
        if [_sides(array.shape) for array in arrays] != list(map(_sides, shapes)):
            raise ValueError
    except (ValueError, TypeError):
        wanted = " and ".join(str(list(shape)) for shape in shapes)
        raise NeutronKitError(f"{model.name} takes numbers shaped {wanted}.") from None
    if front_end:
        return Sample(arrays[0].reshape(shapes[0]))
    inputs = [port.stored(x.reshape(port.shape)) for port, x in zip(ports, arrays, strict=True)]
    return Sample(None, inputs=inputs)


def _sides(shape: Sequence[int]) -> list[int]:
    return [side for side in shape if side != 1]


def _frames(item: Item) -> Stream:
    if library("cv2") is None:
        raise NeutronKitError(
            f"{item.name}: reading video needs OpenCV. Run: pip install 'neutronkit[video]'"
        )
    note_input(item.name)
    try:
        return Stream(item.name)
    except Unusable as error:
        raise Unreadable(Path(item.name), "OpenCV gets no picture from it") from error


def _checked_photo(photo: object) -> Array:
    """RGB in 8 bits."""
    pixels = np.asarray(photo)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise NeutronKitError(
            "a photo must be an array of uint8 shaped [height, width, 3], "
            f"not of {pixels.dtype} shaped {list(pixels.shape)}."
        )
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def checked_sound(sound: object) -> Array:
    wave = np.asarray(sound)
    if wave.dtype.kind != "f" or wave.ndim != 1 or not np.isfinite(wave).all():
        raise NeutronKitError(
            "sound must be one channel of finite floats from -1 to 1, "
            f"not {wave.dtype} shaped {list(wave.shape)}."
        )
    return wave


def _pixels(photo: Path | Array) -> Array:
    if isinstance(photo, Path):
        picture = open_image(photo)[0]
        if picture.depth != "8-bit":
            raise Unreadable(photo, "predict takes photos with 8 bits a channel, and this has more")
        photo = picture.read().astype(np.uint8, copy=False)
    return _checked_photo(photo)


def _tensors(item: Item, model: LoadedModel) -> Iterator[Sample]:
    """Samples in any form that a data set may have, such as the rows of an .npz file."""
    data = Recordings(item.data) if model.is_stream else item.data
    front_end = None if model.pipeline.takes_pictures else model.pipeline.task.front_end
    dataset = open_dataset(data, model.inputs, model.preprocessing, front_end=front_end)
    index = 0
    for recording in dataset.recordings() if model.is_stream else [dataset]:
        identity = object()
        for sample in recording:
            arrays = stored_values(model.inputs, sample.arrays)
            yield Sample(None, item.name, {"index": index}, identity, inputs=arrays)
            index += 1
