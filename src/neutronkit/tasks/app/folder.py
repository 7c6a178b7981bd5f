"""The files of an app."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from neutronkit.errors import NeutronKitError
from neutronkit.graph.states import states_of
from neutronkit.tasks.app.c_model import model_header
from neutronkit.tasks.app.inference import DECODER, HEAD, MODEL, VENDOR_MODEL
from neutronkit.tasks.metadata import describe, read_task
from neutronkit.tasks.own_decoder import restored
from neutronkit.tflite import read_model

_PROGRAM = (
    *("app.py", "camera.py", "errors.py", "flags.py", "frames.py", "inference.py", "loading.py"),
    *("model_file.py", "outputs.py", "overlap.py"),
)
_NNSTREAMER = ("nnstreamer.py", "nnstreamer_elements.py")
_PACKAGES = {"decoding": "neutronkit.tasks.portable", "frontends": "neutronkit.frontends"}
_IMPORTS = {
    b"from neutronkit.tasks.portable.": b"from decoding.",
    b"from neutronkit.frontends.": b"from frontends.",
    b"from neutronkit.tasks.app.": b"from ",
    b"from neutronkit.tasks.app import ": b"import ",
}
OPTIONAL_APP_FILES = (VENDOR_MODEL, HEAD, DECODER, "c/decode.c", "c/decode.h", "c/model.h")
"""An app that replaces another must not keep these from it."""


def app_files(model: bytes, vendor_model: bytes | None = None) -> dict[str, bytes]:
    """By path within the app. Empty unless the model's front end fills all its inputs."""
    parsed = read_model(model)
    if (task := read_task(parsed)) is None:
        raise NeutronKitError(
            "this model does not state its task. Make it with `neutronkit build`."
        )
    inputs = len(parsed.main.inputs) - len(states_of(parsed))
    if task.front_end is None and (task.image is None or inputs != 1):
        return {}
    is_plain = task.image is not None and len(parsed.main.inputs) == 1
    program = _PROGRAM + _NNSTREAMER * (is_plain and parsed.main.inputs[0].shape[0] == 1)
    here = files("neutronkit.tasks.app")
    contents = {
        **{name: _standing_alone((here / name).read_bytes()) for name in program},
        **{p: s for to, name in _PACKAGES.items() for p, s in _sources(files(name), to)},
        "README.md": (here / "README.md").read_bytes(),
        # NXP's compiler may drop the model's metadata.
        "task.json": describe(parsed, task).to_json().encode(),
        MODEL: model,
        VENDOR_MODEL: vendor_model or b"",
        HEAD: task.tail,
        DECODER: getattr(restored(task, None).decoder, "source", b""),
    }
    if task.image and (header := model_header(task, parsed.main)):
        contents |= {f"c/{n}": (here / "c" / n).read_bytes() for n in ("decode.c", "decode.h")}
        contents["c/model.h"] = header.encode()
    return {name: data for name, data in sorted(contents.items()) if data}


def _standing_alone(source: bytes) -> bytes:
    for ours, theirs in _IMPORTS.items():
        source = source.replace(ours, theirs)
    return source


def _sources(package: Traversable, to: str) -> Iterator[tuple[str, bytes]]:
    for entry in package.iterdir():
        if entry.is_dir():
            yield from _sources(entry, f"{to}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{to}/{entry.name}", _standing_alone(entry.read_bytes())
