"""Translating between the TFLite schema's codes and the IR's names."""

import re
from functools import cache
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as fb

from neutronkit.graph import kinds
from neutronkit.graph.ops import definition

__all__ = ["DTYPES", "KINDS", "KIND_CODES", "TYPE_CODES", "fb", "pack_options", "unpack_options"]


def _codes(enumeration: type) -> dict[str, int]:
    return {name: code for name, code in vars(enumeration).items() if not name.startswith("_")}


KIND_CODES = _codes(fb.BuiltinOperator)
KINDS = {code: kind for kind, code in KIND_CODES.items()}

_NUMPY_TYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
TYPE_CODES = {np.dtype(name): getattr(fb.TensorType, name.upper()) for name in _NUMPY_TYPES.split()}
DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}

_TYPE_FIELDS = "quantizedBiasType inDataType outDataType outputType outType idxOutType"
_ENUMERATED = {
    **dict.fromkeys(_TYPE_FIELDS.split(), _codes(fb.TensorType)),
    "fusedActivationFunction": _codes(fb.ActivationFunctionType),
    "kernelType": _codes(fb.LSTMKernelType),
    "mode": _codes(fb.MirrorPadMode),
    "padding": _codes(fb.Padding),
    "weightsFormat": _codes(fb.FullyConnectedOptionsWeightsFormat),
}
_ENUMERATED_NAMES = {
    field: {code: name for name, code in codes.items()} for field, codes in _ENUMERATED.items()
}

# An options table is named after its operator, except for these.
_TABLE_STEMS = {
    **dict.fromkeys(kinds.POOLS, "Pool2D"),
    **dict.fromkeys(kinds.REDUCTIONS, "Reducer"),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), "MaximumMinimum"),
    **dict.fromkeys(("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"), "Random"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}
# An operator has two unions for its options, since the first one ran out of codes.
_TABLES = {
    table.lower(): (union, code, getattr(fb, f"{table}T"))
    for union in ("builtinOptions", "builtinOptions2")
    for table, code in _codes(getattr(fb, "B" + union[1:])).items()
    if code
}


def _table(kind: str) -> tuple[str, int, Any] | None:
    return _TABLES.get(f"{_TABLE_STEMS.get(kind, kind.replace('_', ''))}Options".lower())


@cache
def _snake_case(field: str) -> str:
    return re.sub("([A-Z])", r"_\1", field).lower()


def unpack_options(kind: str, operator: Any) -> dict[str, Any]:
    """An operator's options. Like TFLite, ignore a table that belongs to another kind."""
    options = dict(definition(kind).options)
    table = operator.builtinOptions or operator.builtinOptions2
    expected = _table(kind)
    if expected is None or not isinstance(table, expected[2]):
        return options
    for field, value in vars(table).items():
        if isinstance(value, np.ndarray):
            value = tuple(value.tolist())
        elif isinstance(value, int):
            value = _ENUMERATED_NAMES.get(field, {}).get(value, value)
        options[_snake_case(field)] = value
    return options


def pack_options(kind: str, options: dict[str, Any], operator: Any) -> None:
    """Store `options` in an operator of the object API."""
    union, code, table_class = _table(kind) or ("builtinOptions", 0, None)
    table = table_class() if table_class else None
    fields = {_snake_case(field): field for field in vars(table)} if table else {}
    for name, value in options.items():
        if name not in fields:
            raise ValueError(f"{kind} has no option {name!r}")
        field = fields[name]
        if isinstance(value, str) and field in _ENUMERATED:
            value = _ENUMERATED[field][value]
        setattr(table, field, list(value) if isinstance(value, tuple) else value)
    setattr(operator, union, table)
    setattr(operator, f"{union}Type", code)
