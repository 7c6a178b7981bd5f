"""An ONNX node, as a lowering sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx

from neutronkit.converter.tensors import size_problem, to_array
from neutronkit.graph import Tensor

T = TypeVar("T")

SMALLER = "Check the sizes in the model, or use a smaller input shape."


class Unsupported(Exception):
    """A node cannot be converted. The reason completes "Conv 'stem': ..."."""

    def __init__(
        self, reason: str, way_out: str = "", needs_constant: Tensor | None = None
    ) -> None:
        super().__init__(reason)
        self.reason, self.way_out = reason, way_out
        self.needs_constant = needs_constant
        """The tensor that would have to be constant, if that is the obstacle."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def require_size(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Refuse a result that is too large, before any memory is spent on it."""
    if problem := size_problem(shape, dtype):
        raise Unsupported(f"its result {problem}", SMALLER)


def normal_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_short(entry.domain): entry.version for entry in owner.opset_import}


def _short(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    opsets: Mapping[str, int]
    prefix: str = ""
    """The names of the function calls and branches that it lies in."""

    @property
    def domain(self) -> str:
        return _short(self.proto.domain)

    @cached_property
    def kind(self) -> str:
        """Such as "Conv", or "com.microsoft.QLinearAdd" outside the standard domain."""
        return f"{self.domain}.{self.proto.op_type}" if self.domain else self.proto.op_type

    @property
    def name(self) -> str:
        return self.prefix + (self.proto.name or next(filter(None, self.proto.output), self.kind))

    @property
    def opset(self) -> int:
        return self.opsets.get(self.domain, 1)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Strings are decoded and tensors are arrays."""
        return {a.name: _plain(onnx.helper.get_attribute_value(a)) for a in self.proto.attribute}

    def attr(self, name: str, default: T) -> T:
        return self.attributes.get(name, default)  # type: ignore[no-any-return]

    def listed(self, name: str) -> list[Any]:
        """A list attribute, which is empty if the node lacks it."""
        return list(self.attributes.get(name, ()))

    def required(self, name: str) -> Any:
        require(name in self.attributes, f"its attribute {name!r} is missing")
        return self.attributes[name]

    def axis(self, rank: int, default: int, name: str = "axis") -> int:
        """An axis attribute, counted from the front."""
        return normal_axis(self.attr(name, default), rank)

    def wants(self, index: int) -> bool:
        """Whether the node asks for an optional output."""
        return index < len(self.proto.output) and bool(self.proto.output[index])

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return to_array(value) if isinstance(value, onnx.TensorProto) else value
