"""What other tools store in a model beside its graph."""

import struct
from typing import Any

from flatbuffers import flexbuffers, number_types
from flatbuffers.table import Table

from neutronkit.graph import Model, Op

TFLITE_METADATA = "TFLITE_METADATA"
ONNX_METADATA = "onnx_metadata"
"""The entry that holds an ONNX model's own metadata, as a JSON object of strings."""

# For each table of metadata_schema.fbs: the slots of its free text, and of its lists of tables.
_FREE_TEXT = {"model": (0, 1, 2, 4), "graph": (0, 1), "tensor": (1,), "file": (1, 4)}
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {3: "graph", 6: "file"},
    "graph": {2: "tensor", 3: "tensor", 4: "file"},
    "tensor": {6: "file"},
    "file": {},
}
_NORMALIZATION_OPTIONS = 1  # in the union ProcessUnitOptions
_MOST_ENTRIES = 64


def custom_options(op: Op) -> dict[str, Any]:
    """A custom operator's options, if they are the usual FlexBuffers map."""
    try:
        options = flexbuffers.Loads(op.custom_options)
    except Exception:  # the library raises whatever its reading runs into
        return {}
    return options if isinstance(options, dict) else {}


def normalization(model: Model) -> tuple[list[float], list[float]] | None:
    """The mean and deviation of the first input, by TFLite's metadata_schema.fbs."""
    data = model.metadata.get(TFLITE_METADATA, b"")
    try:
        root = Table(data, struct.unpack_from("<I", data)[0])
        graph = _tables(root, slot=3)[0]  # subgraph_metadata
        tensor = _tables(graph, slot=2)[0]  # input_tensor_metadata
        for unit in _tables(tensor, slot=4):  # process_units
            if unit.GetSlot(_entry(0), 0, number_types.Uint8Flags) == _NORMALIZATION_OPTIONS:
                options = Table(data, unit.Indirect(unit.Pos + unit.Offset(_entry(1))))
                return _floats(options, slot=0), _floats(options, slot=1)
    except (struct.error, IndexError, TypeError, ValueError):
        pass
    return None


def without_descriptions(metadata: bytes) -> bytes:
    """TFLITE_METADATA with its free text made empty, in place. Nothing, if it is damaged."""
    data = bytearray(metadata)

    def blank(table: Table, kind: str) -> None:
        for slot in _FREE_TEXT[kind]:
            if offset := table.Offset(_entry(slot)):
                start = table.Vector(offset)
                text = slice(start - 4, start + table.VectorLen(offset))  # with its length
                data[text] = bytes(len(data[text]))
        for slot, inner in _CHILDREN[kind].items():
            for child in _tables(table, slot):
                blank(child, inner)

    try:
        blank(Table(metadata, struct.unpack_from("<I", metadata)[0]), "model")
    except (struct.error, IndexError, TypeError, ValueError):
        return b""
    return bytes(data)


def _entry(slot: int) -> int:
    return 4 + 2 * slot


def _elements(table: Table, slot: int) -> range:
    """Where the 4-byte elements of a vector lie."""
    if not (offset := table.Offset(_entry(slot))):
        return range(0)
    start = table.Vector(offset)
    return range(start, start + 4 * min(table.VectorLen(offset), _MOST_ENTRIES), 4)


def _tables(table: Table, slot: int) -> list[Table]:
    return [Table(table.Bytes, table.Indirect(at)) for at in _elements(table, slot)]


def _floats(table: Table, slot: int) -> list[float]:
    return [table.Get(number_types.Float32Flags, at) for at in _elements(table, slot)]
