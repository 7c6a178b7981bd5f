"""Putting programs into a model as NeutronKitGraph operators."""

from dataclasses import replace

import numpy as np

from neutronkit.compiler.extract import Extraction
from neutronkit.compiler.options import CompileOptions
from neutronkit.compiler.programs import NpuPart
from neutronkit.graph import Builder, Graph, Model, Op
from neutronkit.microcode import graph_op
from neutronkit.version import __version__


def graph_name(index: int) -> str:
    return f"subgraph_{index}"


def assemble(
    source: Model, optimized: Graph, extraction: Extraction, options: CompileOptions
) -> Model:
    names = Builder(optimized)
    layer_maps: dict[str, graph_op.LayerMap] = {}

    def operator(part: NpuPart) -> Op:
        name, network = graph_name(len(layer_maps)), part.network
        data = np.frombuffer(part.schedule.program, np.uint8)
        program = names.constant(data, name=f"{name}/program")
        layer_maps[program.name] = replace(part.schedule.layer_map, profiling=options.profiling)
        inputs = [*network.inputs, *network.states, program]
        outputs = list(network.outputs)
        return Op("CUSTOM", inputs, outputs, source=name, custom_code=graph_op.CUSTOM_CODE)

    ops = [step if isinstance(step, Op) else operator(step) for step in extraction.steps]
    model = source.with_main(replace(optimized, ops=ops))
    if layer_maps:
        model.metadata[graph_op.METADATA_KEY] = graph_op.encode_layer_maps(layer_maps)
        model.description += (
            f"\nCompiled with neutronkit\nVersion: {__version__}\nTarget: {options.target.name}\n"
        )
    return model
