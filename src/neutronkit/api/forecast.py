"""neutronkit.forecast"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from neutronkit.api.optimize import optimize_model
from neutronkit.api.recipe import Recipe
from neutronkit.api.shared_options import takes
from neutronkit.api.stages.preparing import prepare_build
from neutronkit.api.step_options import ForecastOptions
from neutronkit.datasets import random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded
from neutronkit.graph import Links, Model
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.optimizer.loops.scales import with_shared_step_scales
from neutronkit.progress import track
from neutronkit.quantizer.float_model import float_model
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.pipeline import Goals, quantize_model
from neutronkit.report.forecast_record import CostlyLayer, ForecastResult, ModelForecast
from neutronkit.targets import Target, load_target, timing
from neutronkit.targets import forecast as placement
from neutronkit.targets.micro import micro_usage, tensor_arena_bytes
from neutronkit.targets.rules import rule_book
from neutronkit.targets.sdk import SdkChoice, choose_sdk
from neutronkit.tflite import write_model

_NOISE_SAMPLES = 4
_COSTLIEST = 10
_ROUGH = (
    "float models were quantized on noise, which says nothing about accuracy. To keep that, a "
    "build may add a quarter to the latency, or 0.5 ms."
)


@takes(ForecastOptions)
def forecast(options: ForecastOptions) -> ForecastResult:
    """Forecast what NXP's compiler makes of each model. It needs no samples, and no training."""
    models = options.models
    if not isinstance(models, Sequence) or isinstance(models, str | bytes):
        models = [models]
    if not models:
        raise NeutronKitError("name at least one model.")
    target, sdk = load_target(options.target), choose_sdk(options.sdk_version, None, None)
    rule_book(target, options.sdk_version)
    shared = {name: x for name, x in vars(options).items() if name != "models"}
    found, notes = [], []
    for source in track(models, "Forecasting"):
        start, job = prepare_build(Recipe(source, **shared))
        model = job.model
        if not start.is_quantized:
            model, notes = _roughly_quantized(model, start.name, target, sdk), [_ROUGH]
        found.append(
            _account(
                start.name, optimize_model(model, start.name, target, sdk.version), target, sdk
            )
        )
    return ForecastResult(tuple(found), tuple(notes), tuple(sdk.warnings))


def _roughly_quantized(model: Model, name: str, target: Target, sdk: SdkChoice) -> Model:
    source = float_model(model, Loaded(name, write_model(model)))
    noise = random_dataset(source.graph.inputs, _NOISE_SAMPLES)
    goals = Goals(target=target, sdk_version=sdk.version)
    quantized = quantize_model(source, noise, Options(), goals).model
    return with_shared_step_scales(quantized) if target.is_mcu else quantized


def _account(name: str, model: Model, target: Target, sdk: SdkChoice) -> ModelForecast:
    graph, size = model.main, len(write_model(model))
    expected = placement.forecast(graph, target, sdk.version, sdk.source)
    links, refused = Links(graph), rule_book(target, sdk.version).check(graph)
    times, types = defaultdict[str, float](float), dict[str, list[str]]()
    for op in graph.ops:
        if op not in refused:  # one node of the user's may have become several operators
            times[op.name] += timing.npu_ms(op, links, target)
            types.setdefault(op.name, []).append(op.type_name)
    layers = [CostlyLayer(x, "+".join(dict.fromkeys(types[x])), ms) for x, ms in times.items()]
    micro = micro_usage(model, size, target, "int8_model")
    return ModelForecast(
        source=name,
        forecast=replace(
            expected, warnings=(*expected.warnings, *(micro.warnings if micro else ()))
        ),
        multiplications=sum(map(multiply_accumulates, graph.ops)),
        model_bytes=size,
        arena_bytes=tensor_arena_bytes(model.graphs),
        costliest_layers=tuple(sorted(layers, key=lambda layer: -layer.ms)[:_COSTLIEST]),
    )
