"""The steps on the host: quantize, evaluate, compile and verify."""

import hashlib
import platform
from dataclasses import dataclass, replace
from importlib import metadata

from neutronkit.api.build.start import Start
from neutronkit.api.compile import compile_in_memory
from neutronkit.api.judging import evaluate_graphs
from neutronkit.api.optimize import optimize_model
from neutronkit.datasets import Dataset, Preprocessing, open_dataset, random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.files import Loaded
from neutronkit.graph import Model, Port
from neutronkit.quantizer.calibrate.profile_file import write_profile
from neutronkit.quantizer.float_model import float_model
from neutronkit.quantizer.options import Options, port_type
from neutronkit.quantizer.pipeline import Goals, quantize_model
from neutronkit.quantizer.results import QuantizeResult
from neutronkit.report.build_record import BuildResult, Samples
from neutronkit.runtime.compare import Comparison
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.runtime.runner import open_session, run_samples
from neutronkit.targets import Target
from neutronkit.tflite import write_model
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
    model: Model
    data: bytes
    samples: Samples
    unseen: Dataset
    products: dict[str, bytes]
    result: QuantizeResult | None = None
    evaluation: EvaluateResult | None = None
    accuracy: float | None = None


def build_on_host(
    start: Start, dataset: Dataset | None, settings: Settings
) -> tuple[BuildResult, dict[str, bytes]]:
    """The result, and the contents of its files by role."""
    quantized = _given(start, dataset) if start.is_quantized else _made(start, dataset, settings)
    fitted = optimize_model(quantized.model, start.name, settings.target, settings.sdk_version)
    int8, graph = write_model(fitted), fitted.main
    compiled = compile_in_memory(
        fitted,
        start.name,
        target=settings.target,
        optimization_level=settings.optimization_level,
        sdk_version=settings.sdk_version,
        keep_graphs=True,
    )
    comparison = _verify(Loaded(start.name, compiled.model), quantized)
    stages = [s for s in (dataset, start, quantized.result, quantized.evaluation, compiled) if s]
    warnings = [text for stage in stages for text in stage.warnings]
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


def _verify(compiled: Loaded, quantized: _Quantized) -> Comparison:
    """Compare with the model before it was optimized, so as to cover those rewrites too."""
    original = ModelFile.written_from(quantized.model, Loaded(compiled.name, quantized.data))
    file = open_model(compiled)
    session = open_session(file, neutron=None, target=None, threads=1, checked=True)
    samples = open_dataset(_at_most(quantized.unseen, _MOST_VERIFIED), session.inputs)
    comparison = run_samples(file, session, samples, lambda _: None, original=original).comparison
    assert comparison is not None
    return comparison


def _given(start: Start, dataset: Dataset | None) -> _Quantized:
    if dataset is None:
        noise = random_dataset(start.model.main.inputs, _MOST_VERIFIED)
        return _Quantized(start.model, start.data, Samples(0, 0, 0, None), noise, {})
    unseen, accuracy = _at_most(dataset, _MOST_EVALUATED), None
    if unseen[0].label is not None:
        model = start.model
        accuracy = evaluate_graphs(model, model, unseen, name=start.name, layers=False).accuracy
    samples = Samples(len(dataset), 0, 0 if accuracy is None else len(unseen), None)
    return _Quantized(start.model, start.data, samples, unseen, {}, accuracy=accuracy)


def _made(start: Start, dataset: Dataset | None, settings: Settings) -> _Quantized:
    if dataset is None or len(dataset) < 2:
        raise NeutronKitError(
            f"{start.name}: a float model needs samples to calibrate on, and others to be judged "
            "on. Give --dataset a folder of typical inputs: at least 2, and better 250 or more."
        )
    rest, calibration = dataset.split(min(settings.calibration_samples, len(dataset) * 4 // 5))
    unseen = _at_most(rest, _MOST_EVALUATED)
    source = float_model(start.model, Loaded(start.name, start.data))
    options = Options(
        scheme=start.scheme,
        keep_float=settings.keep_float,
        input_type=port_type(settings.input_type, "input type"),
        output_type=port_type(settings.output_type, "output type"),
    )
    goals = Goals(refine=settings.refine, min_sqnr=None, target=settings.target)
    quantized = quantize_model(source, calibration, options, goals)
    evaluation = evaluate_graphs(source.model, quantized.model, unseen, name=start.name)
    return _Quantized(
        quantized.model,
        quantized.result.model,
        Samples(len(dataset), len(calibration), len(unseen), _hash_samples(calibration)),
        unseen,
        {"float_model": start.data, "profile": write_profile(quantized.profiles[0])},
        quantized.result,
        evaluation,
        evaluation.accuracy,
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
