"""Opening a data set, in whichever form the user has it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neutronkit.datasets.array_shapes import stacking_of_values
from neutronkit.datasets.assembly import assemble
from neutronkit.datasets.class_matching import ModelClasses
from neutronkit.datasets.class_names import Labels, read_class_names
from neutronkit.datasets.dataset import Dataset, Sample, Target
from neutronkit.datasets.formats.sentences import read_tokenizer, takes_tokens, tokenizer_beside
from neutronkit.datasets.input_types import as_input_type
from neutronkit.datasets.kinds import read_entries
from neutronkit.datasets.listing import Listing
from neutronkit.datasets.text_files import errors_in
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, cause_of
from neutronkit.frontends.audio import AudioFeatures, parse_features
from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Array, Tensor
from neutronkit.preprocessing import Preprocessing
from neutronkit.progress import task


@dataclass(frozen=True)
class Recordings:
    """Data for a streaming model. An item of a list, or a label, may stand for many frames."""

    data: "Data"


Data = (
    PathLike | Array | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]] | Recordings
)
"""A folder or file; an array or arrays by input name; or an iterable of single samples."""


@task("Opening the data set")
def open_dataset(
    data: Data,
    inputs: Sequence[Tensor],
    preprocessing: Preprocessing | None = None,
    *,
    labels: Labels | None = None,
    class_count: int | None = None,
    target: Target = "class",
    most: int | None = None,
    front_end: FrontEnd | None = None,
    model_path: Path | None = None,
) -> Dataset:
    """Samples for a model with these inputs. Sizes and labels are checked now, and read later.

    Args:
        inputs: The inputs that the data is for. It may hold others too.
        labels: The names of the model's classes, in its order.
        class_count: How many classes the model has. Labels that do not fit are left off.
        target: What the labels are to be read as.
        most: How many samples will be used. Of a larger data set about so many are opened.
        front_end: The one that is stored with the model. The user's options replace it.
        model_path: A tokenizer is looked for beside it.
    """
    if not inputs:
        raise NeutronKitError("the model has no inputs, so it takes no data set.")
    names = () if labels is None else read_class_names(labels)
    is_stream = isinstance(data, Recordings)
    data = data.data if isinstance(data, Recordings) else data
    if isinstance(data, Dataset):
        refitted = data.mapped(partial(_refitted, inputs))
        return replace(refitted, class_names=data.class_names or names)
    source = os.fspath(labels) if isinstance(labels, str | os.PathLike) else "the labels"
    model = ModelClasses(names, class_count, source)
    how = preprocessing or Preprocessing()
    front_end = choose_front_end(how, inputs, front_end, model_path, is_stream)
    listing = Listing(inputs, how, target, model.count, most, is_stream, names, front_end)
    try:
        return assemble(read_entries(data, listing), listing, model)
    except OSError as error:
        if not error.filename and not isinstance(data, str | os.PathLike):
            raise  # from the user's own iterator
        raise NeutronKitError(
            f"{error.filename or data}: cannot read the data set: {cause_of(error)}."
        ) from error


def choose_front_end(
    how: Preprocessing,
    inputs: Sequence[Tensor],
    stored: FrontEnd | None,
    model_path: Path | None,
    is_stream: bool,
) -> FrontEnd | None:
    """The one that the options name, or the stored one, or a tokenizer beside the model."""
    if how.features:
        with errors_in("--features"):
            name, _, keys = how.features.partition(":")
            rate = f"rate={how.sample_rate}" if how.sample_rate else ""
            features = parse_features(f"{name}:{','.join(filter(None, [rate, keys]))}")
            return features.fitted(inputs[0].shape, is_stateful=is_stream)
    if how.tokenizer:
        return read_tokenizer(Path(how.tokenizer), inputs)
    if isinstance(stored, AudioFeatures) and how.sample_rate not in (None, stored.rate):
        raise NeutronKitError(
            f"the model takes sound at {stored.rate:,} Hz, to which all files are resampled. "
            "Leave --sample-rate out."
        )
    if stored and not isinstance(stored, ImageFormat):
        return stored
    beside = tokenizer_beside(model_path) if model_path and takes_tokens(inputs) else None
    return read_tokenizer(beside, inputs) if beside else None


def _refitted(inputs: Sequence[Tensor], sample: Sample) -> Sample:
    """A sample that was prepared for one form of a model, for another."""
    if len(sample.arrays) != len(inputs):
        raise NeutronKitError(
            f"{sample.name}: give one array for each of the {len(inputs)} inputs."
        )
    arrays = []
    for array, tensor in zip(sample.arrays, inputs, strict=True):
        stacking = stacking_of_values(array.shape, tensor.shape)
        if stacking is None or array.size != tensor.size:
            raise NeutronKitError(
                f"{sample.name}: its shape is {list(array.shape)}, but input {tensor.name!r} "
                f"takes {list(tensor.shape)}."
            )
        arrays.append(as_input_type(stacking.arrange(array), tensor, sample.name))
    return replace(sample, arrays=tuple(arrays))
