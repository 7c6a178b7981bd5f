"""How a program is stored in a .tflite file: the custom operator NeutronKitGraph.

    inputs:   the program's inputs, then its states, then the program itself
    outputs:  the program's outputs

The program is a constant uint8 vector. The file writer aligns it to 16 bytes, and the delegate
runs it where it lies. States are variable tensors, so the interpreter keeps them between
invocations and resets them on request. TCM and scratch memory belong to the driver, not to the
model. The operator has no custom options.

What only our tools need, the layer map, is in the model's metadata. The runtime never reads it.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from neutronkit.errors import NeutronKitError

CUSTOM_CODE = "NeutronKitGraph"
METADATA_KEY = "neutronkit.layers"
_LAYER_MAP_VERSION = 1
_MAX_TEXT_BYTES = 1 << 27
_DAMAGE = (zlib.error, ValueError, LookupError, TypeError, ArithmeticError, RecursionError)

Profiling = Literal["off", "kernels", "ticks"]
_PROFILING: dict[str, Profiling] = {level: level for level in get_args(Profiling)}


@dataclass(frozen=True)
class LayerRecord:
    """One step of an NPU graph, in the terms of the model that was compiled."""

    name: str
    kind: str
    #: The source model's tensor whose bytes this layer computes; empty for a partial result.
    tensor: str = ""


@dataclass(frozen=True)
class Probe:
    """Where a piece of a layer's result lies at the end of a tick.

    Byte `index` of a box of `shape` is at `address + index . strides` in memory, and is byte
    `offset + index . tensor_strides` of the row-major tensor.
    """

    layer: int
    tick: int
    space: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    tensor_strides: tuple[int, ...]
    #: Which input, output or state, if `space` is one of those.
    slot: int = 0


@dataclass(frozen=True)
class LayerMap:
    """Ties one program to the layers that it came from."""

    layers: tuple[LayerRecord, ...]
    #: For each job of the program in order, the index of its layer, or -1.
    job_layers: tuple[int, ...] = ()
    #: Only with --keep-graphs.
    probes: tuple[Probe, ...] = ()
    #: What --use-profiling and --use-profiling-tick-trace asked the runner to record.
    profiling: Profiling = "off"

    def layer_of(self, job: int) -> LayerRecord | None:
        index = self.job_layers[job] if job < len(self.job_layers) else -1
        return self.layers[index] if 0 <= index < len(self.layers) else None


def encode_layer_maps(maps: Mapping[str, LayerMap]) -> bytes:
    """The value of METADATA_KEY. Keys are the names of the program tensors, which are unique."""
    graphs = {
        name: {
            "layers": [vars(layer) for layer in layer_map.layers],
            "job_layers": layer_map.job_layers,
            "probes": [list(vars(probe).values()) for probe in layer_map.probes],
            "profiling": layer_map.profiling,
        }
        for name, layer_map in maps.items()
    }
    text = json.dumps({"version": _LAYER_MAP_VERSION, "graphs": graphs}, separators=(",", ":"))
    return zlib.compress(text.encode())


def decode_layer_maps(data: bytes) -> dict[str, LayerMap]:
    """The inverse of `encode_layer_maps`. A newer version reads as no map: running needs none."""
    try:
        document = json.loads(zlib.decompressobj().decompress(data, _MAX_TEXT_BYTES))
        if document["version"] > _LAYER_MAP_VERSION:
            return {}
        return {
            name: LayerMap(
                layers=tuple(
                    LayerRecord(*map(str, dict(layer).values())) for layer in graph["layers"]
                ),
                job_layers=tuple(map(int, graph["job_layers"])),
                probes=tuple(map(_probe, graph["probes"])),
                profiling=_PROFILING[graph["profiling"]],
            )
            for name, graph in dict(document["graphs"]).items()
        }
    except _DAMAGE as error:
        raise NeutronKitError(
            f"The model's '{METADATA_KEY}' metadata is damaged. Compile the model again."
        ) from error


def _probe(row: list[Any]) -> Probe:
    """Each number is checked, as the file is untrusted."""
    values: list[Any] = [
        tuple(map(_int32, value)) if "tuple" in str(field.type) else _int32(value)
        for field, value in zip(fields(Probe), row, strict=True)
    ]
    return Probe(*values)


def _int32(value: Any) -> int:
    if abs(number := int(value)) >= 1 << 31:
        raise OverflowError(number)
    return number
