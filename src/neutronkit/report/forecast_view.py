"""What `neutronkit forecast` prints: a row for each model, and then where each one's time goes."""

from collections.abc import Callable, Iterator

from neutronkit.report.console import byte_size, note, say, table, warn
from neutronkit.report.forecast_record import ForecastResult, ModelForecast
from neutronkit.wording import layer_name

_SHOWN = 3
_COLUMNS: dict[str, Callable[[ModelForecast], object]] = {
    "ms": lambda model: f"{model.forecast.total_ms:.3f}",
    "of it NPU": lambda model: f"{model.forecast.npu_ms:.3f}",
    "graphs": lambda model: model.forecast.graphs,
    "CPU operators": lambda x: f"{len(x.forecast.cpu_operators)} of {x.forecast.operators}",
    "MMACs": lambda model: f"{model.multiplications / 1e6:,.2f}",
    "INT8 file": lambda model: byte_size(model.model_bytes),
    "tensor arena": lambda model: byte_size(model.arena_bytes),
    "model": lambda model: model.source,
}


def show_forecasts(result: ForecastResult, *, every_layer: bool = False) -> None:
    first = result.models[0].forecast
    say(f"Estimates for {first.target}, with NXP's SDK {first.sdk_version}:")
    rows = [[figure(model) for figure in _COLUMNS.values()] for model in result.models]
    say(*table([list(_COLUMNS), *rows], ">" * (len(_COLUMNS) - 1)))
    for model in result.models:
        say("", model.source, *table(_costs(model, None if every_layer else _SHOWN), "<>"))
        note(model.forecast.notes)
        warn(f"{model.source}: {text}" for text in model.forecast.warnings)
    note(result.notes)
    warn(result.warnings)


def _costs(model: ModelForecast, most: int | None) -> Iterator[tuple[str, str, str]]:
    on_cpu = sorted(model.forecast.cpu_operators, key=lambda operator: -operator.ms)
    for op in on_cpu[:most]:
        why = f": {op.reasons[0]}. {op.reasons[0].fix}" if op.reasons else ""
        yield "CPU", f"{op.ms:.3f} ms", f"{op.type} {layer_name(op.name)}{why}"
    if most and len(on_cpu) > most:
        yield "CPU", "", f"and {len(on_cpu) - most} more, which --verbose lists"
    for layer in model.costliest_layers[:most]:
        yield "NPU", f"{layer.ms:.3f} ms", f"{layer.type} {layer_name(layer.name)}"
