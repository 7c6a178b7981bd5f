"""Telling what kind of model a file holds, by its contents rather than its name."""

import io
import os
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from neutronkit.files import Source, read_source

ModelKind = Literal[
    "tflite",
    "onnx",
    "keras",
    "saved_model",
    "frozen_graph",
    "torch_export",
    "torch_pickle",
    "unknown",
]
TENSORFLOW_KINDS = ("keras", "saved_model", "frozen_graph")

HUB_PREFIX = "hf:"

_HDF5 = b"\x89HDF\r\n\x1a\n"
_ZIP = b"PK\x03\x04"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
# An ONNX file opens with field 1, its IR version, followed by one of the model's other fields.
_ONNX_SECOND_FIELDS = b"\x12\x1a\x22\x28\x32\x3a\x42"
# A GraphDef opens with its first node, whose fields 1 and 2 are its name and its operator's.
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_GRAPH_DEF = re.compile(rb"\n%b\n%b[\w./>-]+\x12%b[A-Z]" % (_LENGTH, _LENGTH, _LENGTH))
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def model_kind(source: Source) -> ModelKind:
    """Look at the first bytes, and at an archive's list of files. Nothing is loaded or unpickled.

    A path that is not a readable file is "unknown", and is left for its reader to explain. So is a
    pipe, which can be read only once.
    """
    if not isinstance(source, str | os.PathLike):
        return _kind_of(io.BytesIO(read_source(source).data))
    if saved_model_folder(source):
        return "saved_model"
    if not os.path.isfile(source) or not os.access(source, os.R_OK):
        return "unknown"
    with open(source, "rb") as file:
        return _kind_of(file)


def is_hub_model(source: object) -> bool:
    """Whether it names a model on the Hugging Face hub, or a folder in that layout."""
    if not isinstance(source, str | os.PathLike) or saved_model_folder(source):
        return False
    return os.fspath(source).startswith(HUB_PREFIX) or os.path.isfile(Path(source, "config.json"))


def saved_model_folder(source: Source) -> Path | None:
    """The folder of a SavedModel, given either that folder or the .pb file in it."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    folder = path.parent if path.name in _SAVED_MODEL_FILES else path
    return folder if any(os.path.isfile(folder / name) for name in _SAVED_MODEL_FILES) else None


def _kind_of(file: IO[bytes]) -> ModelKind:
    head = file.read(1024)
    if head[4:8] == b"TFL3":
        return "tflite"
    if head.startswith(_HDF5):
        return "keras"
    if head.startswith(_ZIP):
        return _archive_kind(file)
    if head.startswith(_PICKLES):
        return "torch_pickle"
    if len(head) > 2 and head[0] == 0x08 and head[1] < 0x40 and head[2] in _ONNX_SECOND_FIELDS:
        return "onnx"
    return "frozen_graph" if _GRAPH_DEF.match(head) else "unknown"


def _archive_kind(file: IO[bytes]) -> ModelKind:
    """Any archive that is not PyTorch's goes to the Keras reader, which names what is wrong."""
    try:
        with zipfile.ZipFile(file) as archive:
            names = {PurePosixPath(name).name for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return "keras"
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "torch_export"
    return "torch_pickle" if "data.pkl" in names else "keras"
