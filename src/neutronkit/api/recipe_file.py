"""recipe.toml: a build's options, with their Python names as keys."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from neutronkit import options
from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of
from neutronkit.options import Option

FORMAT = 1
_NOT_REPEATED = ("board", "runtime", "cache")  # building again should not deploy again


def is_recipe(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".toml")


def read_recipe(declared: type, path: Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that the file states, and then `overrides`, except for their model."""
    stated, known = _read(path), {item.name: item for item in options.flat_options(declared)}
    values = {}
    try:
        for key, value in stated.items():
            if (item := known.get(name := key.replace("-", "_"))) is None:
                close = get_close_matches(name, known, n=1)
                nearest = f" The nearest is {close[0]}." if close else ""
                raise NeutronKitError(f"{key!r} is not a key of a recipe.{nearest}")
            if not (item.has_flag or item.path or name == "board"):
                raise NeutronKitError(f"{key} can be given only from Python.")
            values[name] = _from_folder(item, item.checked(value), path.parent)
        if "model" not in values:
            raise NeutronKitError('it names no model. Add a line such as: model = "model.onnx"')
    except NeutronKitError as error:
        raise NeutronKitError(f"{path}: {error}") from None
    for item in options.options_of(declared):
        if item.name != "model" and (value := overrides.get(item.name)) is not None:
            values |= options.given_in(value) if item.nested else {item.name: value}
    return options.arguments_for(declared, values)


def _read(path: Path) -> dict[str, Any]:
    from neutronkit.frontends.plain_text import decode_text

    try:
        stated = tomllib.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise NeutronKitError(f"{path}: cannot read the recipe: {cause_of(error)}.") from None
    except ValueError as error:
        raise NeutronKitError(
            f"{path}: this is not TOML: {error}. A path with backslashes goes in single quotes."
        ) from None
    if (version := stated.pop("format", FORMAT)) != FORMAT:
        raise NeutronKitError(
            f"{path}: its format is {version!r}, and this neutronkit reads {FORMAT}. Update it."
        )
    return stated


def _is_path(item: Option, value: object) -> bool:
    """Words such as imx95, auto and hf:timm/resnet18 stand where a path may."""
    is_word = isinstance(value, str) and item.words is not None and item.words.fullmatch(value)
    return item.path and isinstance(value, str | os.PathLike) and not is_word


def _from_folder(item: Option, value: Any, folder: Path) -> Any:
    if item.path and not isinstance(value, str | list):
        raise NeutronKitError(f"{item.name} needs a path in quotes, not {value!r}.")
    if not _is_path(item, value):
        return value
    # The folder may be reached through a link, and ".." then leads elsewhere than it seems to.
    found = os.path.join(folder, os.path.expanduser(value))
    plain = os.path.normpath(found)
    return plain if os.path.realpath(plain) == os.path.realpath(found) else found


def stated_values(recipe: object, folder: Path) -> dict[str, Any]:
    """Each option that has a value. One that only Python can give is None."""
    values = options.values_of(recipe)
    return {
        item.name: _to_folder(value, folder) if _is_path(item, value) else _plain(item, value)
        for item in options.flat_options(recipe)
        if (value := values.get(item.name)) is not None and item.name not in _NOT_REPEATED
    }


def _to_folder(path: str | os.PathLike[str], folder: Path) -> str:
    """A link to a file keeps its own name, after which the build's files are called."""
    whole = Path(os.path.abspath(path))
    whole = (
        whole.resolve()
        if whole.resolve() == folder.resolve()
        else whole.parent.resolve() / whole.name
    )
    try:
        return Path(os.path.relpath(whole, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return whole.as_posix()


def _plain(item: Option, value: Any) -> Any:
    def is_plain(part: object) -> bool:
        if isinstance(part, Mapping | list | tuple):
            return all(map(is_plain, part.values() if isinstance(part, Mapping) else part))
        return isinstance(part, str | int | float)

    return (
        value
        if (item.has_flag or item.words) and item.name != "dataset" and is_plain(value)
        else None
    )


def states_the_same(path: Path, text: str) -> bool:
    try:
        return _read(path) | {"format": FORMAT} == tomllib.loads(text)
    except NeutronKitError:
        return False


def write_recipe(recipe: object, folder: Path) -> str:
    import tomli_w

    values = stated_values(recipe, folder)
    lines = ["# `neutronkit build recipe.toml` repeats this build. Paths start from this folder."]
    if missing := [name for name, value in values.items() if value is None]:
        lines.append(f"# Given as Python objects, so give them again: {', '.join(missing)}.")
    stated = {name: value for name, value in values.items() if value not in (None, (), {})}
    return "\n".join([*lines, tomli_w.dumps({"format": FORMAT, **stated})])
