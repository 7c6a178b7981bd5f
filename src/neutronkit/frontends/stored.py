"""Frozen dataclasses as JSON, in a form that outlives the names of their classes."""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
import typing
from abc import ABC
from types import NoneType, UnionType
from typing import Any, ClassVar


class Stored(ABC):
    """A family of dataclasses, such as the front ends. Its members lie in its base's folder.

    A field is a number, text, a tuple or a dataclass, or None. Files keep the fields' names, so
    those never change, and a new field needs a default.
    """

    kind: ClassVar[str]
    """The member's name in files."""

    @classmethod
    def members(cls) -> dict[str, type]:
        package = importlib.import_module(cls.__module__.rpartition(".")[0])
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
        family = [cls]
        for member in family:
            family += member.__subclasses__()
        return {member.kind: member for member in family if "kind" in vars(member)}


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        plain = {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"kind": value.kind, **plain} if isinstance(value, Stored) else plain
    return [to_plain(item) for item in value] if isinstance(value, tuple) else value


def from_plain(value: Any, hint: Any, name: str) -> Any:
    """A JSON value as the type that `hint` names. Raises ValueError if it is not one."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return (
            None if value is None and NoneType in options else from_plain(value, options[0], name)
        )
    if origin is typing.Literal:
        if value in options:
            return value
    elif origin is tuple:
        if isinstance(value, list) and (options[-1] is ... or len(options) == len(value)):
            hints = options[:1] * len(value) if options[-1] is ... else options
            return tuple(from_plain(*pair, name) for pair in zip(value, hints, strict=True))
    elif issubclass(hint, Stored) or dataclasses.is_dataclass(hint):
        if isinstance(value, dict):
            return _instance(dict(value), hint, name)
    elif isinstance(value, hint) or (hint is float and isinstance(value, int)):
        return value
    raise ValueError(f"{name} is missing or has the wrong type")


def _instance(values: dict[str, Any], cls: Any, name: str) -> Any:
    if issubclass(cls, Stored):
        kind = str(values.pop("kind", None))
        if (cls := cls.members().get(kind)) is None:
            raise ValueError(f"{name} is of the unknown kind {kind!r}")
    hints, typed = typing.get_type_hints(cls), {}
    for field in dataclasses.fields(cls):
        if field.name in values or field.default is dataclasses.MISSING:
            value = values.pop(field.name, None)
            typed[field.name] = from_plain(value, hints[field.name], field.name)
    if values:  # from a later release, and it may change what the others mean
        raise ValueError(f"{name} has the unknown field {min(values)!r}")
    return cls(**typed)
