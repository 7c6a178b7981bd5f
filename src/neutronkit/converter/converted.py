"""A conversion as the next stage takes it."""

from dataclasses import dataclass

from neutronkit.converter.result import ConvertResult
from neutronkit.graph import Model


@dataclass(frozen=True)
class Converted:
    result: ConvertResult
    model: Model
    """What `result.model` was written from. Its operators name the nodes that they came from."""
