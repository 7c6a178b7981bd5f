"""What `neutronkit inspect` prints."""

from neutronkit.graph import Port
from neutronkit.report.console import byte_size, say, table, warn
from neutronkit.runtime.describe import GraphSummary, ModelSummary
from neutronkit.wording import counted


def show_summary(summary: ModelSummary) -> None:
    say(f"{summary.name}: {byte_size(summary.size_bytes)}, {origin(summary)}")
    if summary.description:
        say(f"Description: {' '.join(summary.description.split())}")
    if summary.signatures:
        say(f"Signatures: {', '.join(summary.signatures)}")
    for title, ports in ("Inputs", summary.inputs), ("Outputs", summary.outputs):
        say(f"{title}:", *table((p.name, p.type, list(p.shape), _quantization(p)) for p in ports))
    others = f", and {counted(summary.subgraphs - 1, 'more subgraph')}" * (summary.subgraphs > 1)
    say(
        f"Operators: {sum(summary.operators.values())}{others}",
        *table(summary.operators.items(), "<>"),
        f"NPU graphs: {len(summary.graphs) or 'none'}",
        *(f"  {graph.name}: {_graph_facts(graph)}" for graph in summary.graphs),
    )
    warn(summary.warnings)


def origin(summary: ModelSummary) -> str:
    if summary.compiled_by is None:
        return "not compiled for an NPU"
    compiler = "NXP's Neutron SDK" if summary.compiled_by == "nxp" else "neutronkit"
    version, target = summary.compiler_version or "(unknown version)", summary.target
    return f"compiled by {compiler} {version}" + (f" for {target}" if target else "")


def _quantization(port: Port) -> str:
    if len(port.scales) == 1:
        return f"scale {port.scales[0]:.8g}, zero point {port.zero_points[0]}"
    return f"{len(port.scales)} scales, one for each channel" if port.scales else "not quantized"


def _graph_facts(graph: GraphSummary) -> str:
    size = f"{byte_size(graph.size_bytes)} of microcode and weights"
    if graph.format is None:
        return size
    return (
        f"{size}, format {graph.format}\n"
        f"    {counted(len(graph.layers), 'layer')}, {counted(graph.ticks or 0, 'tick')}, "
        f"{counted(graph.jobs or 0, 'job')}, an estimated {graph.estimated_cycles:,} cycles\n"
        f"    TCM {byte_size(graph.tcm_bytes or 0)}, scratch {byte_size(graph.scratch_bytes or 0)}"
    )
