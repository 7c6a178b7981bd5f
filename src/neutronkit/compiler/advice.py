"""What a user should know about a compiled model, beyond its figures."""

from collections.abc import Iterator

from neutronkit.advice import if_flag
from neutronkit.compiler.result import CompileResult, Stages
from neutronkit.graph import Graph, Model
from neutronkit.targets.micro import lacks, sram_warnings, tensor_arena_bytes
from neutronkit.targets.timing import cpu_ms


def notes(result: CompileResult, source: Model) -> Iterator[str]:
    for tensor in source.main.inputs:
        if tensor.open_axes == (0,):
            yield f"input {tensor.name!r} has an open batch size, now fixed at {tensor.shape[0]}."
    if others := source.graphs[1:]:
        yield (
            f"the model's other subgraphs, with {sum(len(graph.ops) for graph in others)} "
            "operators, stay on the CPU and are in neither the counts nor the estimate."
        )
    if result.sdk_version is not None:
        yield (
            f"the limits of NXP's SDK {result.sdk_version} were applied, to show what its compiler "
            "is likely to refuse. Rules marked 'inferred' are not documented for this version or "
            "chip. `tflite-optimizer --sdk-version X.Y.Z --target CHIP` rewrites what it can to "
            "fit them. The output still holds neutronkit's microcode."
        )


def warnings(result: CompileResult, stages: Stages) -> Iterator[str]:
    if not result.graphs:
        yield _why_nothing_maps(stages.source)
    elif result.total_ms > result.cpu_only_ms:
        yield (
            f"offloading is estimated to be slower than the CPU alone: {result.total_ms:.3g} ms "
            f"against {result.cpu_only_ms:.3g} ms, with {result.handover_ms:.3g} ms spent on "
            f"hand-overs. {_speed_remedy(result)}"
        )
    elif result.cpu_ms > result.npu_ms + result.handover_ms:
        worst = max(result.cpu_operators, key=lambda operator: operator.ms)
        yield (
            f"CPU operators take an estimated {result.cpu_ms / result.total_ms:.0%} of the time. "
            f"The slowest is {worst.type} {worst.name!r}, at {worst.ms:.3g} ms."
        )
    if len(result.graphs) > 1 and result.total_ms <= result.cpu_only_ms:
        yield from _unprofitable_graphs(result, stages)
    yield from memory_warnings(result, stages)
    if stages.target.is_mcu and (lacking := lacks(stages.source)):
        yield (
            f"TFLite Micro cannot run {lacking[0]}. `tflite-optimizer --target "
            f"{stages.target.name}` rewrites what it can."
        )


def _why_nothing_maps(source: Graph) -> str:
    computed = [tensor for op in source.ops for tensor in op.outputs]
    if any(t.is_float for t in computed) and not any(t.quant for t in computed):
        return (
            "this is a float model, so nothing runs on the NPU. Quantize it first, with "
            "tflite-profiler and tflite-quantizer, or with `neutronkit build`."
        )
    return "no operator runs on the NPU."


def _speed_remedy(result: CompileResult) -> str:
    if len(result.graphs) > 1:
        fewer = if_flag("--min-num-ops-per-graph", ", or raise --min-num-ops-per-graph")
        return f"Fix the CPU operators between the {len(result.graphs)} graphs{fewer}."
    return "So little work is better left on the CPU: run the input model as it is."


def _unprofitable_graphs(result: CompileResult, stages: Stages) -> Iterator[str]:
    handover_ms = stages.target.handover_us / 1000
    slower = [
        graph
        for graph, part in zip(result.graphs, stages.extraction.parts, strict=True)
        if graph.ms + handover_ms > sum(cpu_ms(op, stages.target) for op in part.ops)
    ]
    if slower:
        yield (
            f"{len(slower)} of the {len(result.graphs)} NPU graphs would be quicker on the CPU, "
            f"which spares their hand-overs; the first is {slower[0].name}. "
            f"{_speed_remedy(result)}"
        )


def memory_warnings(result: CompileResult, stages: Stages) -> Iterator[str]:
    target, memory = stages.target, result.memory
    standard = tensor_arena_bytes([stages.source]) if target.is_mcu else 0
    if in_micro := list(sram_warnings(standard, target, "int8_model")):
        yield from in_micro
    elif target.sram_bytes and memory.arena_bytes > target.sram_bytes:
        yield (
            f"the model does not fit {target.name}'s SRAM: its tensor arena needs "
            f"{memory.arena_bytes:,} bytes, and there are {target.sram_bytes:,}. "
            "Use a smaller input or fewer channels in the first layers."
        )
    if target.flash_bytes and memory.model_bytes > target.flash_bytes:
        yield (
            f"the model does not fit {target.name}'s flash: it has {memory.model_bytes:,} bytes, "
            f"and there are {target.flash_bytes:,}. Use a narrower model, or external flash."
        )
