"""What converting gives back. The field names are the keys of `onnx2tflite --json`."""

from dataclasses import dataclass, field

from neutronkit.graph import Model, Port


@dataclass(frozen=True)
class ConvertResult:
    model: bytes = field(repr=False)
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operators: dict[str, int]
    """How many operators of each TFLite type the model has."""
    verified_against: str | None
    """Such as "ONNX Runtime". None if the model is unverified."""
    error: float | None
    """The largest difference from that reference, as a fraction of the output's magnitude."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Converted:
    """A conversion as the next stage takes it."""

    result: ConvertResult
    model: Model
    """What `result.model` was written from. Its operators name the nodes that they came from."""
