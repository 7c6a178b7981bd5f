"""The steps on the host: quantize, evaluate, compile and verify."""

import hashlib
import platform
from dataclasses import dataclass, replace
from importlib import metadata

from neutronkit.api.build.start import Start
from neutronkit.api.compile import compile
from neutronkit.api.evaluate import evaluate
from neutronkit.api.optimize import optimize
from neutronkit.api.profile import profile
from neutronkit.api.quantize import quantize
from neutronkit.api.run import run
from neutronkit.datasets import Dataset, Preprocessing, random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.files import Loaded
from neutronkit.graph import Port
from neutronkit.quantizer.results import QuantizeResult
from neutronkit.report.build_record import BuildResult, Samples
from neutronkit.targets import Target
from neutronkit.tflite import read_model
from neutronkit.version import __version__

_MOST_EVALUATED = 1000
_MOST_VERIFIED = 8  # the reference kernels can take seconds for each
_LIBRARIES = ("ai-edge-litert", "numpy", "onnx", "onnxruntime", "ortools", "pillow")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that decide what is built. The record keeps them."""

    target: Target
    preprocessing: Preprocessing
    calibration_samples: int
    refine: bool
    input_type: str | None
    output_type: str | None
    keep_float: tuple[str, ...]
    optimization_level: str
    sdk_version: str | None


@dataclass(frozen=True)
class _Quantized:
    model: bytes
    samples: Samples
    unseen: Dataset
    products: dict[str, bytes]
    result: QuantizeResult | None = None
    evaluation: EvaluateResult | None = None
    accuracy: float | None = None
    warnings: tuple[str, ...] = ()


def build_on_host(
    start: Start, dataset: Dataset | None, settings: Settings
) -> tuple[BuildResult, dict[str, bytes]]:
    """The result, and the contents of its files by role."""
    quantized = _given(start, dataset) if start.is_quantized else _made(start, dataset, settings)
    named = Loaded(start.name, quantized.model)
    int8 = optimize(named, target=settings.target, sdk_version=settings.sdk_version).model
    compiled = compile(
        Loaded(start.name, int8),
        target=settings.target,
        optimization_level=settings.optimization_level,
        sdk_version=settings.sdk_version,
        keep_graphs=True,
    )
    # Against the input of `optimize` above, so that the check covers its rewrites too.
    checked = _at_most(quantized.unseen, _MOST_VERIFIED)
    comparison = run(compiled.model, checked, compare=named, keep_outputs=False).comparison
    assert comparison is not None
    graph = read_model(int8).main
    stages = [s for s in (dataset, start, quantized.result, quantized.evaluation, compiled) if s]
    warnings = [*quantized.warnings, *(text for stage in stages for text in stage.warnings)]
    result = BuildResult(
        model=compiled.model,
        int8_model=int8,
        source=start.name,
        source_kind=start.kind,
        source_sha256=start.sha256,
        versions=_versions(),
        options=vars(settings) | {"target": settings.target.name},
        samples=quantized.samples,
        inputs=tuple(map(Port.of, graph.inputs)),
        outputs=tuple(map(Port.of, graph.outputs)),
        quantization=quantized.result,
        evaluation=quantized.evaluation,
        accuracy=quantized.accuracy,
        compilation=compiled,
        verification=comparison,
        notes=tuple(dict.fromkeys(text for stage in stages for text in stage.notes)),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return result, quantized.products | {"int8_model": int8, "compiled_model": compiled.model}


def _given(start: Start, dataset: Dataset | None) -> _Quantized:
    if dataset is None:
        noise = random_dataset(start.inputs, _MOST_VERIFIED)
        return _Quantized(start.model, Samples(0, 0, 0, None), noise, {})
    unseen, accuracy = _at_most(dataset, _MOST_EVALUATED), None
    if unseen[0].label is not None:
        accuracy = evaluate(start.model, start.model, unseen, layers=False).accuracy
    samples = Samples(len(dataset), 0, 0 if accuracy is None else len(unseen), None)
    return _Quantized(start.model, samples, unseen, {}, accuracy=accuracy)


def _made(start: Start, dataset: Dataset | None, settings: Settings) -> _Quantized:
    if dataset is None or len(dataset) < 2:
        raise NeutronKitError(
            f"{start.name}: a float model needs samples to calibrate on, and others to be judged "
            "on. Give --dataset a folder of typical inputs: at least 2, and better 250 or more."
        )
    rest, calibration = dataset.split(min(settings.calibration_samples, len(dataset) * 4 // 5))
    unseen, source = _at_most(rest, _MOST_EVALUATED), Loaded(start.name, start.model)
    profiled = profile(source, calibration)
    result = quantize(
        source,
        profiled,
        dataset=calibration if settings.refine else None,
        refine=settings.refine,
        keep_float=settings.keep_float,
        input_type=settings.input_type,
        output_type=settings.output_type,
    )
    evaluation = evaluate(source, result.model, unseen)
    return _Quantized(
        result.model,
        Samples(len(dataset), len(calibration), len(unseen), _hash_samples(calibration)),
        unseen,
        {"float_model": start.model, "profile": profiled.profile},
        result,
        evaluation,
        evaluation.accuracy,
        profiled.warnings,
    )


def apply_gates(
    result: BuildResult, min_offload: float | None, min_sqnr: float | None
) -> BuildResult:
    failed = []
    if not result.verification.bit_exact:
        layer = result.verification.first_layer
        failed.append(
            "the compiled model is not bit-exact"
            + (f", from {layer.name!r} on" if layer else "")
            + ". This is a fault in neutronkit; please report it."
        )
    offload = result.compilation.offload_percent
    if min_offload is not None and offload < min_offload:
        failed.append(
            f"{offload:.4g}% of the operators run on the NPU, and --min-offload asks for "
            f"{min_offload:g}%. The report has a fix for each of the others."
        )
    if min_sqnr is not None and result.evaluation and result.evaluation.sqnr_db < min_sqnr:
        failed.append(
            f"the SQNR is {result.evaluation.sqnr_db:.1f} dB, and --min-sqnr asks for "
            f"{min_sqnr:g}. The report ranks the layers that cause the loss, and "
            "`tflite-quantizer --min-sqnr` raises their precision."
        )
    return replace(result, failed_checks=tuple(failed))


def _at_most(dataset: Dataset, count: int) -> Dataset:
    return dataset.split(min(count, len(dataset)))[1]


def _hash_samples(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for sample in dataset:
        for array in sample.arrays:
            digest.update(array.tobytes())
    return digest.hexdigest()


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"neutronkit": __version__, "python": platform.python_version(), **libraries}
