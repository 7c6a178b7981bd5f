"""The options of the steps that `build` chains, where they are commands of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from neutronkit.api.shared_options import (
    DATASET_HELP,
    QUANTIZING,
    ChipOptions,
    QuantizingOptions,
    SampleOptions,
    TaskOptions,
)
from neutronkit.options import Choice, number, one_of, option, whole_number, words

if TYPE_CHECKING:
    from neutronkit.datasets import Data
    from neutronkit.files import PathLike, Source
    from neutronkit.quantizer.results import ProfileResult

_TYPES = one_of("INT8", "UINT8", "INT16")
_SCHEMAS = one_of("Symmetric", "Asymmetric")
_NUMBERS = "numbers; a flag that is left out suits the variable type"


@dataclass(frozen=True)
class ProfileOptions(SampleOptions):
    model: Source
    dataset: Data | None = option(None, DATASET_HELP, metavar="DIR")
    _: KW_ONLY
    output: PathLike | None = option(
        None,
        "the profile's file (for the command, default: <stem>_profile.csv, beside the model)",
        flags=("-o", "--output"),
        metavar="CSV",
    )
    histogram_bins: int | None = option(
        None,
        "for each tensor; with 0, only MinMax can use the profile (default: 512)",
        whole_number(),
        flags=("--histogram-num-bins",),
        metavar="N",
    )
    random_samples: int | None = option(
        None,
        "samples of noise, in place of a data set (with --use-random-data, default: 10)",
        whole_number(1),
        flags=("--random-data-samples",),
        metavar="N",
    )
    random_min: float | None = option(
        None, "of the noise (default: -1)", number(), flags=("--random-data-min",), metavar="X"
    )
    random_max: float | None = option(
        None, "of the noise (default: 1)", number(), flags=("--random-data-max",), metavar="X"
    )


def _vendor_option(default: str | None, flag: str, text: str, choices: Choice) -> Any:
    return option(default, text, choices, flags=(f"--quantization-{flag}",), group=_NUMBERS)


def _percentile(value: object) -> float:
    if not 50 < (percent := number()(value)) <= 100:
        raise ValueError("a percentile above 50 and at most 100, as in 99.99")
    return percent


@dataclass(frozen=True)
class QuantizeOptions(QuantizingOptions):
    model: Source
    profile: Source | ProfileResult | Sequence[Source | ProfileResult] | None = option(
        None, "from tflite-profiler; several are merged", metavar="CSV", many=True
    )
    _: KW_ONLY
    output: PathLike | None = option(
        None,
        "the model's file (for the command, default: <stem>_quantized.tflite, beside the input)",
        flags=("-o", "--output"),
        metavar="MODEL",
    )
    dataset: Data | None = option(
        None,
        f"{DATASET_HELP}. It is profiled if there is no profile. With a task, a metric, labels or "
        "--max-drop, some samples are held out to give a verdict",
        metavar="DIR",
    )
    run_after: bool = option(
        False, "run the result on a dummy input", flags=("--run-after-quantize",)
    )
    refine: bool = option(
        False, "fit the model to the samples, in the same format", group=QUANTIZING
    )
    except_types: str | Sequence[str] = option(
        (),
        "types that stay float, such as ADD,layernorm",
        lambda value: tuple(" ".join(words(value)).replace(",", " ").split()),
        flags=("--quantize-operator-types-except",),
        metavar="TYPES",
        many=True,
        group=QUANTIZING,
    )
    variable_type: str = _vendor_option("INT8", "variable-type", "of activations", _TYPES)
    variable_schema: str | None = _vendor_option(
        None, "variable-schema", "default: Asymmetric", _SCHEMAS
    )
    constant_type: str | None = _vendor_option(
        None, "constant-type", "of weights (default: INT8)", _TYPES
    )
    bias_type: str | None = _vendor_option(
        None, "constant-type-bias", "default: INT32", one_of("INT32", "INT64", *_TYPES.words)
    )
    constant_granularity: str | None = _vendor_option(
        None, "constant-granularity", "per channel (the default) or tensor", one_of("PCQ", "PTQ")
    )
    constant_schema: str | None = _vendor_option(
        None, "constant-schema", "default: Symmetric", _SCHEMAS
    )
    calibration_method: str = _vendor_option(
        "MinMax", "calibration-method", "how ranges are set", one_of("MinMax", "Percentile", "MSE")
    )
    percentile: float = option(
        99.99,
        "for Percentile: the share of values that is not cut off at either end",
        _percentile,
        flags=("--quantization-percentile-val",),
        metavar="PERCENT",
        group=_NUMBERS,
    )


@dataclass(frozen=True)
class EvaluateOptions(TaskOptions):
    reference: Source
    model: Source
    dataset: Data = option(None, DATASET_HELP, metavar="DIR")
    _: KW_ONLY
    layers: bool = option(True, "rank the layers by the loss that they cause")


@dataclass(frozen=True)
class ForecastOptions(ChipOptions):
    models: Source | Sequence[Source]
