"""The stored description of a task: the model file's metadata, and the app's task.json."""

from __future__ import annotations

import dataclasses
import json
import typing
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any

from .decoders import Decoder
from .preprocess import ImageFormat

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Description:
    task: str
    family: str
    is_guess: bool
    has_head: bool
    has_tail: bool
    """Whether a float model runs between the model and the decoder."""
    names: tuple[str, ...]
    image: ImageFormat | None
    folded: ImageFormat | None
    """What the model took before it was changed to take a camera's bytes."""
    decoder: Decoder
    outputs: tuple[str, ...]
    """The names of the model's outputs, in the order in which the decoder takes them."""

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        fields["decoder"]["type"] = type(self.decoder).__name__
        return json.dumps({"format_version": FORMAT_VERSION, **fields}, separators=(",", ":"))

    @staticmethod
    def from_json(text: str | bytes) -> Description:
        """Raises ValueError, with the cause, for anything but a description that we can read."""
        stored = json.loads(text)
        version = stored.get("format_version") if isinstance(stored, dict) else None
        if version != FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and not {FORMAT_VERSION}")
        description: Description = _typed(stored, Description, "the description")
        return description


def _typed(value: Any, hint: Any, name: str) -> Any:
    """A JSON value as the type that `hint` names."""
    options = typing.get_args(hint)
    if isinstance(hint, UnionType):
        if value is None and NoneType in options:
            return None
        if NoneType in options:
            return _typed(value, options[0], name)
        for option in options:
            if isinstance(value, dict) and value.get("type") == option.__name__:
                return _typed(value, option, name)
    elif typing.get_origin(hint) is tuple:
        if isinstance(value, list) and (options[-1] is ... or len(options) == len(value)):
            return tuple(_typed(item, options[0], name) for item in value)
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if isinstance(value, dict):
            hints = typing.get_type_hints(hint)
            names = [field.name for field in dataclasses.fields(hint)]
            return hint(**{key: _typed(value.get(key), hints[key], key) for key in names})
    elif isinstance(value, hint) or (hint is float and isinstance(value, int)):
        return value
    raise ValueError(f"{name} is missing or has the wrong type")
