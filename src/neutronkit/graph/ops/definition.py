"""The parts of an operator's declaration, and the registry that `table.py` fills."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Any

import numpy as np

from neutronkit.graph.ir import Op, Quant, Shape

DType = np.dtype[Any]
ShapeRule = Callable[[Op], Shape | list[Shape]]


class Role(Enum):
    """The part that an input plays."""

    DATA = auto()
    """Values that the operator computes on. The output takes the first one's type by default."""
    CONDITION = auto()
    WEIGHTS = auto()
    BIAS = auto()
    AXES = auto()
    OUTPUT_SHAPE = auto()
    INDICES = auto()
    PARAMETER = auto()
    """Any other setting: sizes, bounds, a pad value, or the weights of a recurrent gate."""
    STATE = auto()


class Trait(Flag):
    """A property that passes select operators by."""

    NONE = 0
    UNARY = auto()
    """Each output element is a function of the same element of the one input."""
    BINARY = auto()
    """Element by element, on two inputs that broadcast."""
    COMPARISON = auto()
    CONVOLUTION = auto()
    POOL = auto()
    RESIZE = auto()
    REDUCTION = auto()
    RECURRENT = auto()
    RESHAPE = auto()
    """The output holds the input's bytes in the same order."""
    MOVES_DATA = auto()
    """It copies elements, and never looks at their values."""
    BLENDS = auto()
    """It averages neighbouring elements, in their own scale."""
    FINDS_INDEX = auto()
    """The output is a position in the input."""
    UNSCALED = auto()
    """It works on stored integers or booleans, and needs no scale."""
    HIDDEN_STATE = auto()
    """It may act on state that no tensor shows, so its order matters."""
    OPAQUE = auto()
    """Constant inputs do not make its outputs constant."""
    SIZED_BY_VALUES = auto()
    """The output's shape depends on the data."""
    SIZED_BY_PARAMETERS = auto()
    """The output's shape is static only if the other inputs are constant."""
    NPU = auto()
    """Our compiler maps it, within the rules in `targets.rules`."""
    TABLE = auto()
    """In float, between a DEQUANTIZE and a QUANTIZE, it can become part of a lookup table."""


@dataclass(frozen=True)
class Quantization:
    """What a quantized kernel takes, in TFLite 2.19 and LiteRT alike, with every set of kernels."""

    types: tuple[DType, ...]
    """The activation types. INT16 always has a zero point of 0."""
    shares_scale: bool = False
    """The kernel copies or compares stored values, so all its data has one scale and zero point."""
    fixed: Mapping[DType, Quant] = field(default_factory=dict)
    """The only output parameters that the kernel accepts."""
    channel_axis: int | None = None
    """The weights' axis that may have one scale per index. UINT8 weights never do."""


@dataclass(frozen=True)
class Versions:
    """The first operator version in a .tflite file that allows each feature."""

    int8: int = 1
    int16: int = 1
    above_rank_4: int = 1
    options: Mapping[str, int] = field(default_factory=dict)
    """For options that are set to anything but 0 or False."""


@dataclass(frozen=True)
class Operator:
    """The declaration of an operator type. An `Op` is one use of it in a graph."""

    operands: tuple[Role, ...] = (Role.DATA,)
    shape: ShapeRule | None = None
    quantization: Quantization | None = None
    """None if TFLite runs it in float only."""
    traits: Trait = Trait.NONE
    versions: Versions = Versions()
    options: Mapping[str, Any] = field(default_factory=dict)
    """Defaults. The builder and the file reader fill them in, so `op.options` always has them."""
    variadic: bool = False
    """The last operand may repeat."""
    clamp: tuple[float, float] | None = None
    """The bounds of an activation that only clamps."""

    def position(self, role: Role) -> int | None:
        """The index of the first input with this role."""
        return self.operands.index(role) if role in self.operands else None

    @property
    def data_position(self) -> int:
        return self.position(Role.DATA) or 0


OPERATORS: dict[str, Operator] = {}
_UNDECLARED = Operator()


def declare(kinds: str, operator: Operator) -> None:
    """`kinds` is one builtin name, or several with spaces between them."""
    for kind in kinds.split():
        if kind in OPERATORS:
            raise ValueError(f"{kind} is declared twice")
        OPERATORS[kind] = operator


def definition(kind: str) -> Operator:
    """A file may hold a builtin that is newer than the table. That one has no rules or traits."""
    return OPERATORS.get(kind, _UNDECLARED)


def kinds_with(traits: Trait) -> frozenset[str]:
    """The kinds that have all of these traits."""
    return frozenset(kind for kind, operator in OPERATORS.items() if traits in operator.traits)


def require_known(kinds: Iterable[str], user: str) -> None:
    """Refuse a misspelt kind, since whatever is registered under it would never run."""
    for kind in kinds:
        if kind not in OPERATORS:
            close = difflib.get_close_matches(kind.upper(), OPERATORS, n=1)
            hint = f"Did you mean {close[0]}?" if close else "Declare it in graph/ops/table.py."
            raise ValueError(f"{user} is registered for the unknown operator {kind!r}. {hint}")
