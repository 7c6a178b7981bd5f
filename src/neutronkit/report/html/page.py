"""Filling in the report's template."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from neutronkit.compiler.result import CompileResult
from neutronkit.evaluation.results import EvaluateResult, Judged, LayerLoss
from neutronkit.report.console import byte_size
from neutronkit.report.html import layout
from neutronkit.report.html.figures import accuracy_figures
from neutronkit.report.html.nodes import graph_nodes
from neutronkit.report.html.noise import measured_noise, weight_noise
from neutronkit.report.html.timeline import timeline
from neutronkit.report.html.tradeoff import Chart
from neutronkit.report.json_view import plain_data
from neutronkit.targets import Target
from neutronkit.targets.forecast import Forecast
from neutronkit.version import __version__
from neutronkit.wording import counted

_NOT_COMPILED: dict[str, object] = {"node_of": {}, "noise": (), "data": {}}


def render_report(
    compiled: CompileResult | None,
    *,
    target: Target | None = None,
    verdict: Judged | None = None,
    evaluation: EvaluateResult | None = None,
    failed_checks: Sequence[str] = (),
    forecast: Forecast | None = None,
    chart: Chart | None = None,
    layers: Sequence[LayerLoss] = (),
    summary: Sequence[str] = (),
    title: str = "",
    pictures: str = "",
) -> str:
    """The verdict and the layers default to those of `evaluation`, the rest to `compiled`'s.

    `summary` is shown as it is. `pictures` is the folder that holds those of the examples.
    """
    layers = layers or (evaluation.layers if evaluation else ())
    values = _compiler_part(compiled, layers) if compiled else _NOT_COMPILED
    given = {
        "title": title,
        "target": target,
        "forecast": forecast,
        "noise": layers and measured_noise(layers),
    }
    return _template().render(
        values | {name: value for name, value in given.items() if value},
        version=__version__,
        result=compiled,
        verdict=verdict or evaluation,
        figures=list(accuracy_figures(evaluation)) if evaluation else [],
        examples=evaluation.examples if evaluation else (),
        pictures=pictures,
        failed_checks=failed_checks,
        chart=chart,
        summary=summary,
        measured=bool(layers),
    )


def _compiler_part(compiled: CompileResult, layers: Sequence[LayerLoss]) -> dict[str, object]:
    stages = compiled._stages
    nodes = graph_nodes(compiled, {layer.name: layer.sqnr_db for layer in layers})
    costs = [layer for part in stages.extraction.parts for layer in part.schedule.layers]
    return {
        "title": Path(stages.name).name,
        "target": stages.target,
        "forecast": compiled.forecast,
        "noise": () if layers else weight_noise(stages.source),
        "nodes": nodes,
        "node_of": {node.name: index for index, node in enumerate(nodes) if node.side != "port"},
        "layout": layout.lay_out([node.sources for node in nodes]),
        "node_size": (layout.NODE_WIDTH, layout.NODE_HEIGHT),
        "costs": costs,
        "most_cycles": max((layer.cycles for layer in costs), default=0) or 1,
        "data": {"nodes": plain_data(nodes), "timeline": timeline(stages)},
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bytes": byte_size, "counted": counted, "whole": "{:,}".format}
    environment.filters |= {"sentence": _sentence}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _sentence(text: str) -> str:
    """With a capital, unless it starts with a name such as mAP."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].islower() else text
