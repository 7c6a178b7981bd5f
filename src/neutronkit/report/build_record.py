"""What a build gives back. The field names are the keys of its build.json."""

from dataclasses import dataclass, field
from pathlib import Path

from neutronkit.board.deploy import DeployResult
from neutronkit.compiler.result import CompileResult
from neutronkit.datasets import InputRange
from neutronkit.evaluation.results import EvaluateResult, Grade, TaskResult
from neutronkit.graph import Port
from neutronkit.quantizer.results import QuantizeResult
from neutronkit.runtime.compare import Comparison
from neutronkit.runtime.timings import BenchmarkResult
from neutronkit.targets import Target
from neutronkit.targets.forecast import Forecast
from neutronkit.targets.micro import MicroUsage
from neutronkit.vendor import VendorResult

_NOT_TWICE = {
    "not in JSON": (
        *("verdict", "verdict_reasons", "next_step", "task", "accuracy", "reference_accuracy"),
        *("inputs", "evaluation", "notes", "warnings"),
    )
}
"""What the build's record has at its top already."""


@dataclass(frozen=True)
class Samples:
    """How the data set was used. No sample both calibrates and evaluates."""

    total: int
    calibration: int
    evaluation: int
    calibration_sha256: str | None
    input_ranges: tuple[InputRange, ...] = ()
    """The real values that some of the samples hold. Wrong preprocessing shows here first."""


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    verdict: Grade
    verdict_reasons: tuple[str, ...]
    """The gravest first."""
    next_step: str
    task: TaskResult | None
    """The task's own metric. For a model that came quantized, the float figures are NaN."""
    forecast: Forecast
    """What NXP's compiler is expected to do or, if it ran, what it did."""
    source_forecast: Forecast | None = None
    """For a quantized TFLite source, the forecast for that file before it was fitted."""

    model: bytes = field(default=b"", repr=False)
    """The compiled model, for our delegate. A broken model is not compiled."""
    int8_model: bytes = field(repr=False)
    """The standard TFLite model, for NXP's compiler."""
    _target: Target = field(repr=False)
    source: str
    source_kind: str
    """ONNX, quantized ONNX, TensorFlow, float TFLite or quantized TFLite."""
    source_sha256: str
    versions: dict[str, str]
    options: dict[str, object]
    choices: tuple[str, ...]
    """What was decided for the user, such as the task and the preprocessing, and why."""
    samples: Samples
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    quantization: QuantizeResult | None = field(metadata=_NOT_TWICE)
    """None if the source was quantized already."""
    evaluation: EvaluateResult | None = field(metadata=_NOT_TWICE)
    """The INT8 model against the float one, if there is one."""
    compilation: CompileResult | None = None
    """By our own compiler."""
    verification: Comparison | None = None
    failed_checks: tuple[str, ...] = ()

    micro: MicroUsage | None = None
    """For an MCU, what the file that runs there needs of TFLite Micro."""
    vendor: VendorResult | None = None
    deployment: DeployResult | None = None
    benchmark: BenchmarkResult | None = None

    folder: Path | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The name of each file in the folder, by its role."""
    sha256: dict[str, str] = field(default_factory=dict)
    """Of each file but the report and the record, by its path in the folder."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
