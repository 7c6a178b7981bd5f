"""Filling in the report's template."""

import base64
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
from neutronkit.targets.forecast import Forecast
from neutronkit.version import __version__
from neutronkit.wording import counted


def render_report(
    compiled: CompileResult,
    *,
    verdict: Judged | None = None,
    evaluation: EvaluateResult | None = None,
    failed_checks: Sequence[str] = (),
    forecast: Forecast | None = None,
    chart: Chart | None = None,
    layers: Sequence[LayerLoss] = (),
    summary: Sequence[str] = (),
    title: str = "",
) -> str:
    """The verdict and the layers default to those of `evaluation`, the forecast to `compiled`'s.

    `summary` is shown as it is.
    """
    layers = layers or (evaluation.layers if evaluation else ())
    stages = compiled._stages
    nodes = graph_nodes(compiled, {layer.name: layer.sqnr_db for layer in layers})
    costs = [layer for part in stages.extraction.parts for layer in part.schedule.layers]
    return _template().render(
        title=title or Path(stages.name).name,
        version=__version__,
        result=compiled,
        target=stages.target,
        verdict=verdict or evaluation,
        figures=list(accuracy_figures(evaluation)) if evaluation else [],
        examples=evaluation.examples if evaluation else (),
        failed_checks=failed_checks,
        forecast=forecast or compiled.forecast,
        chart=chart,
        summary=summary,
        nodes=nodes,
        node_of={node.name: index for index, node in enumerate(nodes) if node.side != "port"},
        layout=layout.lay_out([node.sources for node in nodes]),
        node_size=(layout.NODE_WIDTH, layout.NODE_HEIGHT),
        costs=costs,
        most_cycles=max((layer.cycles for layer in costs), default=0) or 1,
        measured=bool(layers),
        noise=measured_noise(layers) if layers else weight_noise(stages.source),
        data={"nodes": plain_data(nodes), "timeline": timeline(stages)},
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bytes": byte_size, "counted": counted, "whole": "{:,}".format}
    environment.filters |= {"jpeg_url": _jpeg_url, "sentence": _sentence}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _sentence(text: str) -> str:
    """With a capital, unless it starts with a name such as mAP."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].islower() else text
