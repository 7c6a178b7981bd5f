"""The chips that ship with neutronkit, and finding a target by name or path."""

import os
from functools import cache
from pathlib import Path

from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike
from neutronkit.targets.reader import parse_target
from neutronkit.targets.target import Target

TargetLike = Target | PathLike

_CHIPS = Path(__file__).with_name("chips")
_MAX_FILE_BYTES = 1 << 20

UNPUBLISHED = ("imx937", "imx943", "imx952", "s32n79", "s32k5", "imxrt2660")
"""Targets of NXP's compiler whose figures we could not find."""


def target_names() -> list[str]:
    return sorted(path.stem for path in _CHIPS.glob("*.toml"))


def load_target(target: TargetLike) -> Target:
    """Return a built-in target by name, in any letter case, or read a target file."""
    if isinstance(target, Target):
        return target
    text = os.fspath(target)
    name = text.lower()
    if name in target_names():
        return _built_in(name)
    if name in UNPUBLISHED:
        raise NeutronKitError(
            f"target {name}: NXP has not published this NPU's size, clock or memory, so there is "
            "nothing to compile for. Give the standard INT8 model to NXP's compiler, or put the "
            "figures in a TOML file and pass its path as the target."
        )
    if name.endswith(".toml") or os.path.isfile(text):
        from neutronkit.datasets.text_files import read_text  # slow to import

        return parse_target(read_text(Path(text), _MAX_FILE_BYTES), Path(text), base_target)
    raise NeutronKitError(
        f"unknown target {text!r}. Choose one of {', '.join(target_names())}, "
        "or give the path of a TOML target file."
    )


@cache
def _built_in(name: str) -> Target:
    path = _CHIPS / f"{name}.toml"
    return parse_target(path.read_text("utf-8"), path, base_target)


def base_target(name: str) -> Target:
    if name.lower() not in target_names():
        raise ValueError(f"base must be one of {', '.join(target_names())}, found {name!r}")
    return _built_in(name.lower())
