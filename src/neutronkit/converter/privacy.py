"""Taking an exporter's notes and paths out of an ONNX model."""

from typing import Any

from neutronkit.graph.privacy import without_path

_NOTES = ("doc_string", "metadata_props")
_NAMES = ("name", "input", "output")


def remove_notes(message: Any) -> None:
    """At any depth. PyTorch stores a stack trace with each node."""
    for field, value in message.ListFields():
        is_one = isinstance(value, str) or hasattr(value, "ListFields")
        if field.name in _NOTES:
            message.ClearField(field.name)
        elif field.message_type is not None:
            for inner in [value] if is_one else value:
                remove_notes(inner)
        elif field.name in _NAMES and is_one:
            setattr(message, field.name, without_path(value))
        elif field.name in _NAMES and not isinstance(value, bytes):
            value[:] = [without_path(name) if isinstance(name, str) else name for name in value]
