"""Where the native libraries are."""

import os
import sys
from functools import cache
from pathlib import Path

from neutronkit.errors import NeutronKitError

DELEGATE = "neutronkit_delegate"
NODE_TIMER = "neutronkit_node_timer"

_FILE_NAME = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")


def delegate_path() -> str:
    """The path of the TFLite external delegate that executes compiled models."""
    return str(library_path(DELEGATE))


def has_executor() -> bool:
    return any((folder / _FILE_NAME.format(DELEGATE)).is_file() for folder in _folders())


@cache
def library_path(library: str) -> Path:
    name = _FILE_NAME.format(library)
    for folder in _folders():
        if (path := folder / name).is_file():
            return path.absolute()
    raise NeutronKitError(
        f"{name} is missing from this installation. It is our executor, which runs compiled "
        "models on a CPU. Install a C++ compiler, and then neutronkit again."
    )


def _folders() -> list[Path]:
    if other_build := os.environ.get("NEUTRONKIT_NATIVE_DIR"):  # such as one with sanitizers
        return [Path(other_build)]
    # An editable install leaves the sources in place and puts the libraries in site-packages.
    packages = [Path(__file__).parents[1], *(Path(entry, "neutronkit") for entry in sys.path)]
    return [package / "_native" for package in packages]
