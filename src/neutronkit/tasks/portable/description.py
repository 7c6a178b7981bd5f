"""The stored description of a task: the model file's metadata, and the app's task.json."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.image import ImageFormat
from neutronkit.frontends.stored import from_plain, to_plain

from .decoder import Decoder

FORMAT_VERSION = 2
_VERSION_1_DECODERS = {
    "Classifier": "classes",
    "Detector": "boxes",
    "Embedder": "embedding",
    "Segmenter": "class_map",
    "SinglePose": "pose",
    "Undecoded": "outputs",
}


@dataclass(frozen=True)
class Description:
    task: str
    family: str
    is_guess: bool
    has_head: bool
    has_tail: bool
    """Whether a float model runs between the model and the decoder."""
    names: tuple[str, ...]
    front_end: FrontEnd | None
    folded: ImageFormat | None
    """What the model took before it was changed to take a camera's bytes."""
    decoder: Decoder
    outputs: tuple[str, ...]
    """The names of the model's outputs, in the order in which the decoder takes them."""
    preprocessing_doubts: tuple[str, ...] = ()

    def to_json(self) -> str:
        stored = {"format_version": FORMAT_VERSION, **to_plain(self)}
        return json.dumps(stored, separators=(",", ":"))

    @staticmethod
    def from_json(text: str | bytes) -> Description:
        """Raises ValueError, with the cause, for anything but a description that we can read."""
        stored = json.loads(text)
        version = stored.pop("format_version", None) if isinstance(stored, dict) else None
        if version not in (1, FORMAT_VERSION):
            raise ValueError(f"its format version is {version}, and not 1 or {FORMAT_VERSION}")
        if version == 1:
            _upgrade(stored)
        description: Description = from_plain(stored, Description, "the description")
        return description


def _upgrade(stored: dict[str, Any]) -> None:
    stored["front_end"] = stored.pop("image", None)
    for image in (stored["front_end"], stored.get("folded")):
        if isinstance(image, dict):
            image["kind"] = "image"
    if isinstance(decoder := stored.get("decoder"), dict):
        name = str(decoder.pop("type", None))
        decoder["kind"] = _VERSION_1_DECODERS.get(name, name)
