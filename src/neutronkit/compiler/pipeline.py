"""The compiler from end to end: Optimize, Extract, Generate, and an account of the result."""

from collections import Counter
from dataclasses import replace

from neutronkit.compiler import advice
from neutronkit.compiler.assemble import assemble, graph_name
from neutronkit.compiler.estimate import arena_bytes
from neutronkit.compiler.extract import extract
from neutronkit.compiler.options import CompileOptions
from neutronkit.compiler.prepare import Prepared, prepare
from neutronkit.compiler.programs import NpuPart, check_hazards
from neutronkit.compiler.result import (
    CompileResult,
    CpuOperator,
    Memory,
    NpuGraph,
    OperatorCounts,
    Stages,
)
from neutronkit.errors import FORESEEN, InternalError
from neutronkit.graph import Graph, Model, Op
from neutronkit.graph.faults import OperatorFault
from neutronkit.targets import Target
from neutronkit.targets.rules import Reason
from neutronkit.targets.timing import cpu_ms
from neutronkit.tflite import write_model


def compile_model(model: Model, name: str, options: CompileOptions) -> CompileResult:
    """`name` is what messages call the model."""
    prepared = None
    try:
        prepared = prepare(model.main, name, options)
        return _compile_prepared(model, name, prepared, options)
    except OperatorFault as fault:
        raise _with_exclusion(fault, model.main, prepared) from fault
    except FORESEEN:
        raise
    except Exception as error:
        raise InternalError(f"while compiling {name}", error) from error


def _with_exclusion(
    fault: OperatorFault, source: Graph, prepared: Prepared | None
) -> OperatorFault:
    """The fault in terms of the user's operators, with the flag that keeps them on the CPU."""
    names = {op.name for op in fault.ops}
    ops = [op for op in source.ops if op.name in names]
    if prepared and not ops:
        ops = [op for op in source.ops if set(fault.ops).intersection(prepared.replacements[op])]
    ops = ops or list(fault.ops)
    types = ",".join(dict.fromkeys(op.type_name for op in ops))
    remedy = f"To leave it on the CPU, use `neutron-compiler --exclude-operator-types {types}`."
    return OperatorFault(fault.stage, ops, fault.cause, f"{remedy} {fault.remedy}")


def _compile_prepared(
    model: Model, name: str, prepared: Prepared, options: CompileOptions
) -> CompileResult:
    extraction = extract(prepared, options)
    if options.check_hazards:
        for part in extraction.parts:
            check_hazards(part)
    compiled = assemble(model, prepared.graph, extraction, options)
    stages = Stages(name, options.target, model.main, prepared, extraction, compiled.main)
    result = _summarize(stages, write_model(compiled), options)
    if options.sdk_version is not None:
        from neutronkit.targets.forecast import forecast

        expected = forecast(prepared.graph, options.target, options.sdk_version)
        result = replace(result, forecast=expected)
    return replace(
        result,
        notes=tuple(advice.notes(result, model)),
        warnings=tuple(advice.warnings(result, stages)),
    )


def _summarize(stages: Stages, model: bytes, options: CompileOptions) -> CompileResult:
    target, extraction = stages.target, stages.extraction
    cpu_operators = _cpu_operators(stages)
    total, on_cpu = len(stages.source.ops), len(cpu_operators)
    graphs = _graphs(stages, {operator.index for operator in cpu_operators})
    cycles = sum(graph.cycles for graph in graphs)
    host_ms = sum((cpu_ms(op, target) for op in extraction.refused), 0.0)
    handover_ms = len(graphs) * target.handover_us / 1000
    scratch = {
        op: step.schedule.scratch_bytes
        for op, step in zip(stages.compiled.ops, extraction.steps, strict=True)
        if isinstance(step, NpuPart)
    }
    return CompileResult(
        model=model,
        target=target.name,
        optimization_level=options.level,
        reference=options.reference,
        sdk_version=options.sdk_version,
        operators=OperatorCounts(total - on_cpu, on_cpu, total),
        offload_percent=100 * (total - on_cpu) / total if total else 0.0,
        graphs=graphs,
        cpu_operators=cpu_operators,
        cycles=cycles,
        lower_bound_cycles=sum(graph.lower_bound_cycles for graph in graphs),
        npu_ms=target.milliseconds(cycles),
        cpu_ms=host_ms,
        handover_ms=handover_ms,
        total_ms=target.milliseconds(cycles) + host_ms + handover_ms,
        cpu_only_ms=sum((cpu_ms(op, target) for op in stages.prepared.graph.ops), 0.0),
        memory=Memory(
            len(model),
            arena_bytes(stages.compiled, scratch),
            max((graph.tcm_bytes for graph in graphs), default=0),
        ),
        _stages=stages,
    )


def _cpu_operators(stages: Stages) -> tuple[CpuOperator, ...]:
    """The user's operators of which any part runs on the CPU."""
    refused, replacements = stages.extraction.refused, stages.prepared.replacements
    sources = Counter(replacement for op in stages.source.ops for replacement in replacements[op])
    operators = []
    for index, op in enumerate(stages.source.ops):
        on_cpu = [replacement for replacement in replacements[op] if replacement in refused]
        reasons = [
            reason
            for replacement in on_cpu
            for reason in _reasons_for_source(op, replacement, refused[replacement])
        ]
        if not replacements[op] and not stages.extraction.parts:
            reasons = [Reason("it must affect an output", "no effect", "Nothing: it was removed.")]
        if reasons:
            ms = sum(
                (
                    cpu_ms(replacement, stages.target) / sources[replacement]
                    for replacement in on_cpu
                ),
                0.0,
            )
            unique = tuple(dict.fromkeys(reasons))
            operators.append(CpuOperator(op.name, op.type_name, index, unique, ms))
    return tuple(operators)


def _reasons_for_source(op: Op, replacement: Op, reasons: list[Reason]) -> list[Reason]:
    if (replacement.name, replacement.type_name) == (op.name, op.type_name):
        return reasons
    where = f"in the {replacement.type_name} that it became part of"
    return [replace(reason, found=f"{reason.found}, {where}") for reason in reasons]


def _graphs(stages: Stages, on_cpu: set[int]) -> tuple[NpuGraph, ...]:
    parts, replacements = stages.extraction.parts, stages.prepared.replacements
    graph_index = {op: index for index, part in enumerate(parts) for op in part.ops}
    counts = Counter(
        graph_index[replacements[op][-1]] if replacements[op] else 0
        for index, op in enumerate(stages.source.ops)
        if index not in on_cpu
    )
    return tuple(
        _graph(graph_name(index), part, counts[index], stages.target)
        for index, part in enumerate(parts)
    )


def _graph(name: str, part: NpuPart, operators: int, target: Target) -> NpuGraph:
    plan, network = part.schedule, part.network
    return NpuGraph(
        name=name,
        operators=operators,
        inputs=tuple(tensor.name for tensor in network.inputs),
        outputs=tuple(tensor.name for tensor in network.outputs),
        cycles=plan.cycles,
        lower_bound_cycles=plan.lower_bound_cycles,
        ms=target.milliseconds(plan.cycles),
        macs=sum(layer.macs for layer in plan.layers),
        ticks=len(plan.ticks),
        tiles=sum(layer.tiles for layer in plan.layers),
        input_bytes=sum(tensor.nbytes for tensor in network.inputs),
        output_bytes=sum(tensor.nbytes for tensor in network.outputs),
        microcode_bytes=len(plan.program) - plan.constant_bytes,
        weight_bytes=plan.constant_bytes,
        scratch_bytes=plan.scratch_bytes,
        tcm_bytes=plan.tcm_bytes if target.has_tcm else 0,
        dram_read_bytes=plan.read_bytes,
        dram_written_bytes=plan.written_bytes,
    )
