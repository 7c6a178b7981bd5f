"""The quantizer's settings, and which combinations of them TFLite can run."""

from dataclasses import dataclass

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.tflite.quant_rules import INT8, INT16, UINT8, DType
from neutronkit.wording import choice

FLOAT: DType = np.dtype(np.float32)
DEFAULT_PERCENTILE = 99.99


@dataclass(frozen=True)
class Scheme:
    """How numbers are stored. The types of weights and biases follow from `variable_type`."""

    variable_type: DType = INT8
    symmetric_variables: bool = False
    symmetric_weights: bool = True
    per_channel: bool = True

    @property
    def levels(self) -> int:
        """How many steps an activation's range is divided into."""
        return (1 << 8 * self.variable_type.itemsize) - 1


@dataclass(frozen=True)
class Options:
    scheme: Scheme = Scheme()
    method: str = "MinMax"
    percentile: float = DEFAULT_PERCENTILE
    except_types: tuple[str, ...] = ()
    keep_float: tuple[str, ...] = ()
    input_type: DType | None = None
    output_type: DType | None = None
    """None is the variable type, which `--refine` and `--min-sqnr` may raise to float."""
    input_range: tuple[float, float] | None = None
    """What the inputs cover whatever calibration saw, such as 0 to 255 for a camera's bytes."""
    rewrite_transformers: bool = True


def type_name(dtype: DType) -> str:
    return dtype.name.upper()


def port_type(value: str | None, what: str) -> DType | None:
    if value is None:
        return None
    return np.dtype(choice(value, what, ("INT8", "UINT8", "INT16", "FLOAT32")).lower())


@dataclass(frozen=True)
class _Setting:
    flag: str
    choices: tuple[str, ...]
    """The first is the vendor's default."""
    runs: dict[DType, tuple[str, ...]]
    """What TFLite runs beside each variable type. The first is what an unset flag means."""
    reason: str


_CONSTANT_TYPE = _Setting(
    "constant-type",
    ("INT8", "UINT8", "INT16"),
    {INT8: ("INT8",), UINT8: ("UINT8",), INT16: ("INT8",)},
    "its kernels multiply UINT8 activations by UINT8 weights, and all others by INT8 weights",
)
_BIAS_TYPE = _Setting(
    "constant-type-bias",
    ("INT32", "INT64", "INT16", "INT8", "UINT8"),
    {INT8: ("INT32",), UINT8: ("INT32",), INT16: ("INT64",)},
    "a bias has the accumulator's type, INT32 for 8-bit activations and INT64 for 16-bit ones",
)
_GRANULARITY = _Setting(
    "constant-granularity",
    ("PCQ", "PTQ"),
    {INT8: ("PCQ", "PTQ"), UINT8: ("PTQ",), INT16: ("PCQ", "PTQ")},
    "its UINT8 kernels take one scale per tensor",
)
_CONSTANT_SCHEMA = _Setting(
    "constant-schema",
    ("Symmetric", "Asymmetric"),
    {INT8: ("Symmetric",), UINT8: ("Symmetric", "Asymmetric"), INT16: ("Symmetric",)},
    "its kernels take the zero point of INT8 weights to be 0",
)
_VARIABLE_SCHEMA = _Setting(
    "variable-schema",
    ("Asymmetric", "Symmetric"),
    {INT8: ("Asymmetric", "Symmetric"), UINT8: ("Asymmetric", "Symmetric"), INT16: ("Symmetric",)},
    "its INT16 kernels need a zero point of 0",
)


def make_scheme(
    variable_type: str,
    *,
    variable_schema: str | None = None,
    constant_type: str | None = None,
    bias_type: str | None = None,
    constant_granularity: str | None = None,
    constant_schema: str | None = None,
) -> tuple[Scheme, list[str]]:
    """The scheme, and a note if a setting that was left out could not take its usual default."""
    name = choice(variable_type, "variable type", ("INT8", "UINT8", "INT16"))
    dtype, adapted = np.dtype(name.lower()), []

    def settle(setting: _Setting, given: str | None) -> str:
        flag, runs = f"--quantization-{setting.flag}", setting.runs[dtype]
        if given is None:
            if runs[0] != setting.choices[0]:
                adapted.append(f"{flag} {runs[0]}")
            return runs[0]
        value = choice(given, setting.flag.replace("-", " "), setting.choices)
        if value not in runs:
            raise NeutronKitError(
                f"TFLite cannot run {name} activations with {flag} {value}: {setting.reason}. "
                f"Use {runs[0]}, or leave the flag out."
            )
        return value

    settle(_CONSTANT_TYPE, constant_type)
    settle(_BIAS_TYPE, bias_type)
    scheme = Scheme(
        dtype,
        symmetric_variables=settle(_VARIABLE_SCHEMA, variable_schema) == "Symmetric",
        symmetric_weights=settle(_CONSTANT_SCHEMA, constant_schema) == "Symmetric",
        per_channel=settle(_GRANULARITY, constant_granularity) == "PCQ",
    )
    return scheme, [f"{name} activations imply {' and '.join(adapted)}."] if adapted else []
