"""What a .tflite file states about itself, which TFLite's interpreter does not tell."""

from __future__ import annotations

import struct

# The numbers of fields in TFLite's schema.
_MODEL_BUFFERS, _MODEL_METADATA, _METADATA_NAME, _METADATA_BUFFER, _BUFFER_DATA = 4, 6, 0, 1, 0


def read_metadata(model: bytes) -> dict[str, bytes]:
    """By name. Raises ValueError for any other kind of file."""

    def number(at: int, form: str = "<I") -> int:
        return int(struct.unpack_from(form, model, at)[0])

    def field(table: int, index: int) -> int:
        """Its place in the file, or 0 if the table leaves it out."""
        vtable, slot = table - number(table, "<i"), 4 + 2 * index
        offset = number(vtable + slot, "<H") if slot < number(vtable, "<H") else 0
        return offset and table + offset

    def vector(table: int, index: int, item_size: int) -> range:
        if not (at := field(table, index)):
            return range(0)
        start = at + number(at) + 4
        return range(start, start + number(start - 4) * item_size, item_size)

    def tables(table: int, index: int) -> list[int]:
        return [at + number(at) for at in vector(table, index, 4)]

    def data(table: int, index: int) -> bytes:
        places = vector(table, index, 1)
        return model[places.start : places.stop]

    if model[4:8] != b"TFL3":
        raise ValueError("it is not a TFLite model")
    try:
        buffers, found = tables(number(0), _MODEL_BUFFERS), {}
        for entry in tables(number(0), _MODEL_METADATA):
            at = field(entry, _METADATA_BUFFER)
            name = data(entry, _METADATA_NAME).decode(errors="replace")
            found[name] = data(buffers[at and number(at)], _BUFFER_DATA)
    except (struct.error, IndexError):
        raise ValueError("it is damaged") from None
    return found
