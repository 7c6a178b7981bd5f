"""Filling in the report's template."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from neutronkit.compiler.result import CompileResult
from neutronkit.report.console import byte_size
from neutronkit.report.html import layout
from neutronkit.report.html.nodes import graph_nodes
from neutronkit.report.html.noise import measured_noise, weight_noise
from neutronkit.report.html.timeline import timeline
from neutronkit.report.json_view import plain_data
from neutronkit.version import __version__
from neutronkit.wording import counted

if TYPE_CHECKING:
    from neutronkit.evaluation.results import LayerLoss


def render_report(
    compiled: CompileResult,
    *,
    layers: Sequence["LayerLoss"] = (),
    summary: Sequence[str] = (),
    title: str = "",
) -> str:
    """`layers` are errors measured against the float model. `summary` is shown as it is."""
    stages = compiled._stages
    nodes = graph_nodes(compiled, {layer.name: layer.sqnr_db for layer in layers})
    costs = [layer for part in stages.extraction.parts for layer in part.schedule.layers]
    return _template().render(
        title=title or Path(stages.name).name,
        version=__version__,
        result=compiled,
        target=stages.target,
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
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")
