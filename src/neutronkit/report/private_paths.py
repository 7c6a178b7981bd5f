"""Keeping this machine's folders out of a report or a record, which people pass on."""

import dataclasses
import os
import re
from typing import Any, TypeVar

from neutronkit.options import values_of

_Result = TypeVar("_Result")
_FOLDERS = re.compile(r"(?<![\w.:/\\])(?:[A-Za-z]:)?[/\\](?:[^/\\\s'\"]+[/\\])+")


def without_paths(result: _Result, options: object) -> _Result:
    """The result, with each absolute path in its texts cut down to its last name."""
    paths = (os.fspath(x) for x in values_of(options).values() if isinstance(x, str | os.PathLike))
    # These may have spaces, so that no pattern could tell where they end.
    known = {os.path.join(os.path.dirname(os.path.abspath(path)), "") for path in paths}
    folders = sorted((x for x in known if os.path.dirname(x) != x), key=len, reverse=True)

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            for folder in folders:
                value = re.sub(rf"(?<![\w.]){re.escape(folder)}", "", value)
            # ONNX names such as /head/Conv look like paths too.
            return _FOLDERS.sub(lambda found: "" if os.path.isdir(found[0]) else found[0], value)
        if type(value) in (tuple, list):
            return type(value)(map(clean, value))
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (x.name for x in dataclasses.fields(value) if x.init and x.name[0] != "_")
            return dataclasses.replace(value, **{x: clean(getattr(value, x)) for x in names})
        return value

    cleaned: _Result = clean(result)
    return cleaned
