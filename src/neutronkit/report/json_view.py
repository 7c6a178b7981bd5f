"""Results as JSON. The keys are the results' field names, so they are public too."""

import dataclasses
import json
import math
import os
from collections.abc import Collection, Mapping


def to_json(result: object) -> str:
    return json.dumps(plain_data(result), indent=2, allow_nan=False) + "\n"


def plain_data(value: object, omitted: Collection[str] = ()) -> object:
    """Dictionaries, lists and scalars.

    A dataclass gives its fields, except those that hold bytes or are declared with `repr=False`.
    JSON has no infinity or NaN, so those become null.
    """
    if dataclasses.is_dataclass(value):
        return {
            field.name: plain_data(item, field.metadata.get("not in JSON", ()))
            for field in dataclasses.fields(value)
            if field.repr
            and field.name not in omitted
            and not isinstance(item := getattr(value, field.name), bytes)
        }
    if to_list := getattr(value, "tolist", None):  # NumPy's arrays and scalars
        value = to_list()
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
