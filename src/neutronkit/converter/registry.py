"""The table from ONNX operators to the functions that convert them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx

from neutronkit.converter.arrays import Emitter
from neutronkit.converter.node import Node

F = TypeVar("F", bound=Callable[..., Any])

MICROSOFT = "com.microsoft."
"""How the kinds of ONNX Runtime's own operators begin."""
CLASSICAL = "ai.onnx.ml."


@dataclass(frozen=True, kw_only=True)
class Site(Node):
    """The node that a lowering receives, with what constants and control flow need."""

    b: Emitter
    run_body: Callable[[onnx.GraphProto, Sequence[Any]], list[Any]]
    """Converts one of the node's graphs in place, given the Values of that graph's inputs."""


@dataclass(frozen=True)
class Lowering:
    convert: Callable[..., Any]
    """Takes the Node, then a Value for each input (None for one left out).

    Returns a Value, or a tuple with one for each output. Raises Unsupported to refuse.
    """
    remark: str
    """What the operator table in the docs says about it."""
    folds: bool
    """Whether a node whose inputs are all constant is evaluated instead."""


LOWERINGS: dict[str, Lowering] = {}


def lowers(*kinds: str, remark: str = "", folds: bool = True) -> Callable[[F], F]:
    """Register a function as the lowering of these operators."""

    def register(convert: F) -> F:
        LOWERINGS.update(dict.fromkeys(kinds, Lowering(convert, remark, folds)))
        return convert

    return register
