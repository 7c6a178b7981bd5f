"""The steps on the host: forecast, compile and verify."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from neutronkit.api.compile import compile_in_memory
from neutronkit.api.optimize import narrowing_notes, port_types
from neutronkit.api.preparation import Prepared
from neutronkit.api.recipe import Recipe
from neutronkit.api.recipe_file import stated_values
from neutronkit.api.stages.quantizing import Quantized
from neutronkit.api.stages.start import Start
from neutronkit.api.stages.vendor_and_board import Destination
from neutronkit.cache import remembered
from neutronkit.compiler.result import CompileResult
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.workload import effort
from neutronkit.files import Loaded
from neutronkit.graph import Model, Port, Tensor
from neutronkit.optimizer.micro import as_on_an_mcu
from neutronkit.optimizer.repairs import read_repaired
from neutronkit.report.build_record import BuildResult
from neutronkit.runtime.compare import Comparison
from neutronkit.runtime.libraries import has_executor
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.runtime.runner import open_session, run_samples
from neutronkit.targets import Target
from neutronkit.targets.forecast import Forecast, forecast
from neutronkit.targets.micro import micro_usage
from neutronkit.targets.sdk import SdkChoice
from neutronkit.tflite import write_model
from neutronkit.version import __version__
from neutronkit.wording import counted

# The reference kernels can take seconds for each sample, so a large model gets fewer.
_FEWEST_VERIFIED, _MOST_VERIFIED = 1, 8
_VERIFYING_EFFORT = 10**10
_NO_EXECUTOR = (
    "this installation has no executor, which takes a C++ compiler to install. So our own compiled "
    "model and its check for bit-exactness are left out. NXP's compiler needs neither."
)
_ON_THE_CPU = "Run it on the CPU: none of it is forecast to reach the NPU."
_LIBRARIES = ("ai-edge-litert", "numpy", "onnx", "onnxruntime", "ortools", "pillow")


@dataclass(frozen=True)
class Built:
    result: BuildResult
    products: dict[str, bytes]
    """The contents of the files, by role."""
    folders: dict[str, Mapping[str, bytes]] = field(default_factory=dict)


def compile_and_verify(
    start: Start,
    job: Prepared,
    quantized: Quantized,
    fitted: Model,
    recipe: Recipe,
    to: Destination,
) -> Built:
    """`fitted` is the quantized model in the form that NXP's compiler gets."""
    int8, target, sdk = write_model(fitted), to.target, to.sdk
    expected = forecast(fitted.main, target, sdk.version, sdk.source)
    as_it_came = _source_forecast(start, target, sdk)
    stages = [
        stage
        for stage in (job.samples, start, quantized.quantization, quantized.evaluation)
        if stage is not None
    ]
    notes = [
        *_fitting_gain(as_it_came, expected),
        *job.notes,
        *narrowing_notes(port_types(quantized.model), fitted),
        *quantized.notes,
        *(text for stage in stages for text in stage.notes),
    ]
    warnings = [*sdk.warnings, *(text for stage in stages for text in stage.warnings)]
    judgement = quantized.judgement
    result = BuildResult(
        verdict=judgement.verdict,
        verdict_reasons=judgement.verdict_reasons,
        next_step=_ON_THE_CPU
        if judgement.verdict == "good" and not expected.graphs
        else judgement.next_step,
        task=judgement.task,
        forecast=expected,
        source_forecast=as_it_came,
        int8_model=int8,
        source=start.name,
        source_kind=start.kind,
        source_sha256=start.sha256,
        versions=_versions(),
        options=stated_values(recipe, Path(recipe.output or ".")),
        choices=job.choices,
        _target=target,
        samples=quantized.samples,
        inputs=_ports(fitted.main.inputs, start.inputs),
        outputs=_ports(fitted.main.outputs, start.outputs),
        quantization=quantized.quantization,
        evaluation=quantized.evaluation,
        micro=micro_usage(fitted, len(int8), target, "int8_model"),
        notes=tuple(dict.fromkeys(notes)),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    if not has_executor():
        result = replace(result, notes=(*result.notes, _NO_EXECUTOR))
    elif result.verdict != "broken":

        def compile_and_check() -> tuple[CompileResult, Comparison]:
            level = recipe.optimization_level
            compiled = compile_in_memory(
                fitted, start.name, target=target, optimization_level=level, keep_graphs=True
            )
            return compiled, _verify(Loaded(start.name, compiled.model), quantized, target)

        parts = int8, quantized.data, start.name
        compiled, verification = remembered("compile", parts, compile_and_check)
        result = replace(
            result, model=compiled.model, compilation=compiled, verification=verification
        )
    products = quantized.products | {"int8_model": int8, "compiled_model": result.model}
    if job.task.tail:
        products["head"] = job.task.tail
    return Built(result, products)


def _ports(tensors: list[Tensor], converted: Sequence[Port]) -> tuple[Port, ...]:
    """With the transposes that the converter gave them."""
    known = {(port.name, port.shape): port for port in converted}
    return tuple(
        replace(port, layout=before.layout, order=before.order)
        if (before := known.get((port.name, port.shape)))
        else port
        for port in map(Port.of, tensors)
    )


def _verify(compiled: Loaded, quantized: Quantized, target: Target) -> Comparison:
    """Compare with the model before it was fitted to the SDK, to cover those rewrites too."""
    model, data = quantized.model, quantized.data
    if target.is_mcu:
        data = write_model(model := as_on_an_mcu(model))
    original = ModelFile.written_from(model, Loaded(compiled.name, data))
    file = open_model(compiled)
    session = open_session(file, neutron=None, target=None, threads=1, checked=True)
    affordable = _VERIFYING_EFFORT // effort(quantized.model.main)
    count = min(max(affordable, _FEWEST_VERIFIED), _MOST_VERIFIED)
    samples = open_dataset(quantized.unseen.at_most(count), session.inputs)
    comparison = run_samples(file, session, samples, lambda _: None, original=original).comparison
    assert comparison is not None
    return comparison


def _source_forecast(start: Start, target: Target, sdk: SdkChoice) -> Forecast | None:
    if start.quantized_file is None:
        return None
    _, model, _ = read_repaired(start.quantized_file)
    return forecast(model.main, target, sdk.version, sdk.source)


def _fitting_gain(source: Forecast | None, built: Forecast) -> list[str]:
    if source is None or _placement(source) == _placement(built):
        return []
    return [
        f"the figures are for the INT8 model that build made, so give NXP's compiler that one. "
        f"Your file as it came is forecast with {counted(len(source.cpu_operators), 'operator')} "
        f"on the CPU, {counted(source.graphs, 'NPU graph')} and an estimated "
        f"{source.total_ms:.3g} ms."
    ]


def _placement(expected: Forecast) -> tuple[int, list[str]]:
    return expected.graphs, sorted(operator.type for operator in expected.cpu_operators)


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"neutronkit": __version__, "python": platform.python_version(), **libraries}
