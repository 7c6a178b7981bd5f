"""Filling in the templates of c/, whose names start with nk_ where a model's name will."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from neutronkit.datasets.input_types import as_input
from neutronkit.errors import NeutronKitError
from neutronkit.firmware import literals
from neutronkit.firmware.self_test import make_self_test
from neutronkit.firmware.sound import sound_settings
from neutronkit.frontends.audio import AudioFeatures, keywords
from neutronkit.frontends.image import ImageFormat
from neutronkit.frontends.windows import Windows
from neutronkit.graph import Graph, Model, Tensor
from neutronkit.graph.states import states_of
from neutronkit.targets import micro
from neutronkit.tasks.app.c_model import c_float, c_string, model_header
from neutronkit.tasks.metadata import read_task
from neutronkit.tasks.portable.anomaly import AnomalyScorer
from neutronkit.tasks.portable.decoders import Classifier, Embedder, Undecoded
from neutronkit.tasks.portable.denoise import Denoiser
from neutronkit.tasks.portable.detector import Detector, Thresholds
from neutronkit.tasks.portable.regress import Regressor
from neutronkit.tasks.portable.results import class_name
from neutronkit.tasks.task import Task
from neutronkit.tflite import read_model

_STORAGE = {
    "float32": "F32",
    "int8": "I8",
    "uint8": "U8",
    "bool": "U8",
    "int16": "I16",
    "int32": "I32",
}
_NEED_NO_DECODING = (Denoiser, Embedder, Regressor, Undecoded)
_MOST_OBJECTS, _BYTES_PER_OBJECT = 128, 48
_INTERPRETER_BYTES, _BYTES_PER_KERNEL = 256, 40
# Text in quotes is the user's, unless it names a file to include.
_OUR_NAMES = re.compile(r'(?<!include )"[^"\n]*"|\b(nk|NK)_')


@dataclass(frozen=True)
class Firmware:
    files: dict[str, bytes]
    ram_bytes: int
    """The arena, the states, and the buffers of the front end and the decoder. An estimate."""
    flash_bytes: int
    """The model and the front end's tables, without any code."""
    notes: tuple[str, ...]


def write_firmware(stem: str, int8_model: bytes, vendor_model: bytes | None = None) -> Firmware:
    """For a model that `build` fitted to an MCU, and what NXP's compiler made of it, if it ran.

    Where there can be no firmware, there are no files, and a note says why.
    """
    model = read_model(int8_model)
    shipped = read_model(vendor_model) if vendor_model else model
    try:
        _check_ports(model.main, shipped.main)
        return _write(c_name(stem), model, shipped, int8_model, vendor_model)
    except NeutronKitError as error:
        sizes = micro.reserved_bytes(shipped.graphs), len(vendor_model or int8_model)
        return Firmware({}, *sizes, (f"there is no firmware folder: {error}",))


def _write(
    name: str, model: Model, shipped: Model, int8_model: bytes, vendor_model: bytes | None
) -> Firmware:
    task = read_task(model) or Task(output_count=len(model.main.outputs))
    settings = _model_settings(model, shipped)
    settings["model"] = vendor_model or int8_model
    settings |= _input_settings(task, model.main, settings["fed"])
    settings |= _result_settings(task, model.main, settings["feed"], settings["how"])
    sound = settings["how"] if settings["feed"] == "sound" else None
    test = make_self_test(int8_model, model, sound)
    ram = sum(settings[part] for part in ("model_ram", "input_ram", "result_ram"))
    settings |= {"title": f"{name}: firmware written by neutronkit", "test": test, "ram": ram}

    templates = {"nk_input.c": f"{settings['feed']}.c", "nk_model_data.c": "data.c"}
    for file in ("model.c", "model.h", "private.h", "interpreter.cpp", "self_test.c"):
        templates[f"nk_{file}"] = file
    texts = {file: _render(template, settings) for file, template in templates.items()}
    if settings["head"]:
        texts |= _decoder_files(settings["head"])
    sources = sorted(file for file in texts if not file.endswith(".h"))
    texts["nk_model.cmake"] = _render("model.cmake", {"sources": sources})
    texts["README.md"] = _render("README.md", settings)
    return Firmware(
        {_renamed(file, name): _renamed(text, name).encode() for file, text in texts.items()},
        ram,
        len(settings["model"]) + settings["input_flash"],
        tuple(settings["notes"]),
    )


def c_name(stem: str) -> str:
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[a-z0-9]+", plain.lower()))
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _check_ports(ours: Graph, shipped: Graph) -> None:
    for tensor in (*ours.inputs, *ours.outputs):
        if tensor.dtype.name not in _STORAGE or not tensor.size:
            raise NeutronKitError(f"it cannot feed or read {literals.described(tensor)}.")
    ports = [[_port(t) for t in (*graph.inputs, *graph.outputs)] for graph in (ours, shipped)]
    if ports[0] != ports[1]:
        raise NeutronKitError("NXP's compiler changed the model's inputs or outputs.")


def _model_settings(model: Model, shipped: Model) -> dict[str, Any]:
    graph, states = model.main, states_of(model)
    if len(states) == len(graph.inputs):
        raise NeutronKitError("the model has no input to feed.")
    ops = [op for each in shipped.graphs for op in each.ops]
    methods = sorted({method for op in ops if (method := micro.resolver_method(op))})
    reserved = micro.reserved_bytes(shipped.graphs)
    kept = sum(graph.inputs[state.input].nbytes for state in states)
    return {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "states": states,
        "fed": sorted(set(range(len(graph.inputs))) - {state.input for state in states}),
        "methods": methods,
        "on_npu": any(op.custom_code == "NeutronGraph" for op in ops),
        "variables": len(micro.resource_variables(shipped.graphs)),
        "arena": micro.tensor_arena_bytes(shipped.graphs),
        "reserved": reserved,
        "model_ram": reserved + kept + _INTERPRETER_BYTES + _BYTES_PER_KERNEL * len(methods),
    }


def _input_settings(task: Task, graph: Graph, fed: list[int]) -> dict[str, Any]:
    """`feed` names the template. A model with several inputs to feed takes their values."""
    plain = {"feed": "values", "how": None, "denoises": False, "input_ram": 0, "input_flash": 0}
    how = task.front_end or task.image
    if how is None or len(fed) != 1:
        return plain
    tensor = graph.inputs[fed[0]]
    if isinstance(how, AudioFeatures):
        denoises = isinstance(task.decoder, Denoiser) and how.stride == how.frames
        sound = {"feed": "sound", "how": how, "denoises": denoises}
        return (
            sound | {"sound_output": task.outputs_read[0]} | sound_settings(how, tensor, denoises)
        )
    if isinstance(how, ImageFormat) and tensor.size == np.prod(how.size) * len(how.mean):
        ramp = np.arange(256, dtype=np.uint8)[:, None, None].repeat(len(how.mean), axis=2)
        levels = replace(how, layout="nhwc").values(
            ramp, replace(as_input(tensor), shape=ramp.shape)
        )
        picture = {"feed": "picture", "how": how, "levels": levels.ravel().tolist()}
        return plain | picture | {"input_flash": levels.nbytes}
    if isinstance(how, Windows) and tensor.size == how.length * len(how.positions):
        readings = {"feed": "readings", "how": how, "channels": len(how.positions)}
        return plain | readings | {"input_ram": tensor.nbytes}
    return plain


def _result_settings(task: Task, graph: Graph, feed: str, how: Any) -> dict[str, Any]:
    decoder = task.decoder
    settings: dict[str, Any] = dict.fromkeys(("classes", "keywords", "detects", "anomaly", "head"))
    settings |= {"result_ram": 0, "notes": []}
    if isinstance(decoder, Classifier) and not task.tail:
        count = decoder.count_classes([tensor.shape for tensor in graph.outputs])
        names = [class_name(index, task.names) for index in range(count)]
        settings["classes"] = {"count": count, "names": names, **vars(decoder)}
        kept_runs = 1
        if feed == "sound":
            settings["keywords"] = {
                "averaged_runs": keywords.averaged_runs(how),
                "deaf_runs": keywords.deaf_runs(how),
                "can_fire": list(map(int, keywords.can_fire(count, task.names))),
            }
            kept_runs += keywords.averaged_runs(how)
        settings["result_ram"] = 4 * count * kept_runs
    elif isinstance(decoder, AnomalyScorer) and not task.tail:
        settings |= {"anomaly": decoder, "result_ram": graph.inputs[0].nbytes}
    elif feed == "picture" and (head := model_header(task, graph)):
        settings |= {"head": head, "detects": isinstance(decoder, Detector)}
        thresholds = Thresholds().for_family(task.family)
        settings |= {"thresholds": thresholds, "most_objects": _MOST_OBJECTS}
        settings["result_ram"] = _MOST_OBJECTS * _BYTES_PER_OBJECT * settings["detects"]
    elif task.tail or not isinstance(decoder, _NEED_NO_DECODING):
        settings["notes"] = ["the firmware gives raw outputs, as this decoding has no C form."]
    return settings


def _decoder_files(head: str) -> dict[str, str]:
    folder = files("neutronkit.tasks.app") / "c"
    texts = {f"nk_{name}": (folder / name).read_text("utf-8") for name in ("decode.c", "decode.h")}
    texts["nk_head.h"] = head
    return {
        file: text.replace('include "decode.h"', 'include "nk_decode.h"').replace(
            'include "model.h"', 'include "nk_head.h"'
        )
        for file, text in texts.items()
    }


def _renamed(text: str, name: str) -> str:
    prefixes = {"nk": f"{name}_", "NK": f"{name.upper()}_"}
    return _OUR_NAMES.sub(lambda match: prefixes.get(match[1], match[0]), text)


def _port(tensor: Tensor) -> str:
    scale, zero_point = as_input(tensor).quant or (1, 0)
    storage = f"NK_{_STORAGE.get(tensor.dtype.name)}"
    return f"{{{storage}, {c_float(scale)}, {zero_point}, {tensor.size}}}"


def _render(template: str, settings: dict[str, Any]) -> str:
    return _environment().get_template(template).render(settings)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neutronkit.firmware", "c"),
        line_statement_prefix="//%",
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "braced": literals.braced,
        "bytes_": literals.byte_rows,
        "float_": c_float,
        "string_": c_string,
        "note": literals.comment,
        "port": _port,
        "port_note": literals.described,
        "type_": lambda tensor: literals.c_type(tensor.dtype),
    }
    return environment
