"""A description of any .tflite file."""

from dataclasses import dataclass
from typing import Literal

from neutronkit.errors import NeutronKitError
from neutronkit.graph import Op, Port
from neutronkit.microcode import identify
from neutronkit.runtime.model_file import ModelFile, NpuGraph
from neutronkit.runtime.nxp_files import is_nxp_graph


@dataclass(frozen=True, kw_only=True)
class GraphSummary:
    """An NPU graph. Of NXP's, only the name and the size are known."""

    name: str
    size_bytes: int
    """The bytes of its microcode and weights."""
    format: int | None = None
    ticks: int | None = None
    jobs: int | None = None
    tcm_bytes: int | None = None
    scratch_bytes: int | None = None
    estimated_cycles: int | None = None
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    name: str
    size_bytes: int
    description: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operators: dict[str, int]
    """How many of each type the main graph has, commonest first."""
    subgraphs: int
    signatures: tuple[str, ...]
    compiled_by: Literal["neutronkit", "nxp"] | None
    compiler_version: str
    """Ours, or that of NXP's SDK."""
    target: str
    graphs: tuple[GraphSummary, ...]
    warnings: tuple[str, ...]


def describe(file: ModelFile) -> ModelSummary:
    main = file.model.main
    graphs = [_nxp_graph(op) for op in main.ops if is_nxp_graph(op)]
    version, target = (str(file.nxp.sdk or ""), file.nxp.target) if file.nxp else ("", "")
    warnings = []
    for graph in file.graphs:
        try:
            version = identify(graph.code)[1]
        except NeutronKitError:
            version = ""  # decoding reports it
        try:
            summary, target = _our_graph(file, graph)
        except NeutronKitError as error:
            summary = GraphSummary(name=graph.name, size_bytes=len(graph.code))
            warnings.append(str(error))
        graphs.append(summary)
    return ModelSummary(
        name=file.name,
        size_bytes=len(file.data),
        description=file.model.description,
        inputs=tuple(map(Port.of, main.inputs)),
        outputs=tuple(map(Port.of, main.outputs)),
        operators=main.type_counts(),
        subgraphs=len(file.model.graphs),
        signatures=tuple(signature.key for signature in file.model.signatures),
        compiled_by="neutronkit" if file.graphs else "nxp" if file.nxp else None,
        compiler_version=version,
        target=target,
        graphs=tuple(graphs),
        warnings=tuple(warnings),
    )


def _nxp_graph(op: Op) -> GraphSummary:
    size = sum(tensor.value.nbytes for tensor in op.inputs if tensor.is_constant)
    return GraphSummary(name=op.name, size_bytes=size)


def _our_graph(file: ModelFile, graph: NpuGraph) -> tuple[GraphSummary, str]:
    program = file.program(graph)
    summary = GraphSummary(
        name=graph.name,
        size_bytes=len(graph.code),
        format=program.format,
        ticks=len(program.ticks),
        jobs=sum(map(len, program.ticks)),
        tcm_bytes=program.tcm_bytes,
        scratch_bytes=program.scratch_bytes,
        estimated_cycles=program.estimated_cycles,
        layers=tuple(layer.name for layer in file.layer_map(graph).layers),
    )
    return summary, program.target
