"""Compiling a quantized TFLite model for a Neutron NPU."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from neutronkit.api import compile_checks
from neutronkit.compiler.options import LEVELS, REFERENCES, CompileOptions, TypeFilter
from neutronkit.compiler.pipeline import compile_model
from neutronkit.compiler.result import CompileResult
from neutronkit.compiler.schedule.result import DEFAULT_EFFORT
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import (
    Loaded,
    PathLike,
    Source,
    check_outputs,
    protects_inputs,
    read_source,
    write_files,
)
from neutronkit.graph import Model
from neutronkit.optimizer.repairs import read_repaired
from neutronkit.progress import task
from neutronkit.targets import TargetLike, load_target
from neutronkit.targets.micro import planned_bytes
from neutronkit.tflite import read_model
from neutronkit.tflite.privacy import remove_private_text
from neutronkit.wording import choice

Files = list[tuple[Path, bytes | str]]


@task("Compiling")
@protects_inputs
def compile(
    model: Source,
    *,
    output: PathLike | None = None,
    target: TargetLike = "mcxn94x",
    optimization_level: str = "OFast",
    effort: float | None = None,
    reference: str = "litert",
    sdk_version: str | None = None,
    include_operator_types: Iterable[str] = (),
    exclude_operator_types: Iterable[str] = (),
    min_num_ops_per_graph: int = 1,
    min_offload: float | None = None,
    keep_graphs: bool = False,
    use_profiling: bool = False,
    use_profiling_tick_trace: bool = False,
    run_after_import: bool = False,
    run_after_generate: bool = False,
    report: PathLike | None = None,
    dump_statistics_file: bool = False,
    dump_header_file_input: bool = False,
    dump_header_file_output: bool = False,
) -> CompileResult:
    """Compile a quantized TFLite model. The arguments are `neutron-compiler`'s flags.

    `target` is a chip's name or the path of a target file. Operators that cannot run on the NPU
    stay on the CPU, and the result says why. If less than `min_offload` percent of the operators
    map, this raises CheckFailed and writes only the report. The `dump_` files go beside `output`.
    """
    if output is None and (
        dump_statistics_file or dump_header_file_input or dump_header_file_output
    ):
        raise NeutronKitError("header and statistics files go beside the output. Name an output.")
    if min_offload is not None and not 0 <= min_offload <= 100:
        raise NeutronKitError(f"the least offload is a percentage, not {min_offload}.")
    chip = load_target(target)
    check_outputs([output, report], [model, target])
    source, imported, repairs = read_repaired(read_source(model))
    notes = [compile_checks.run_imported(source, imported)] if run_after_import else []
    options = CompileOptions(
        target=chip,
        level=choice(optimization_level, "optimization level", LEVELS),
        effort=DEFAULT_EFFORT if effort is None else effort,
        reference=choice(reference, "reference", REFERENCES),
        sdk_version=sdk_version,
        types=TypeFilter.of(include_operator_types, exclude_operator_types, imported.main),
        min_ops_per_graph=min_num_ops_per_graph,
        keep_graphs=keep_graphs,
        profiling="ticks" if use_profiling_tick_trace else "kernels" if use_profiling else "off",
        check_hazards=run_after_generate,
    )
    result = _compile(imported, source.name, options)
    if effort is not None and result.optimization_level == "OFast":
        notes.append("the effort bounds OOpt's search, and has no effect on OFast.")
    if run_after_generate:
        notes.append(compile_checks.run_generated(source, result.model, result.reference))
    result = replace(result, notes=(*result.notes, *notes), warnings=(*repairs, *result.warnings))

    files = [] if report is None else _report(result, Path(report))
    if min_offload is not None and result.offload_percent < min_offload:
        write_files(dict(files))
        raise CheckFailed(
            f"{source.name}: {result.operators.npu} of {result.operators.total} operators "
            f"({result.offload_percent:.4g}%) run on the NPU, and --min-offload asks for "
            f"{min_offload:g}%. The compiled model was not written.",
            result,
        )
    if output is not None:
        path = Path(output)
        files.append((path, result.model))
        files += _statistics(result, path) if dump_statistics_file else []
        files += _input_header(result, source, path) if dump_header_file_input else []
        files += _output_header(result, path) if dump_header_file_output else []
    paths = tuple(path for path, _ in files)
    check_outputs(paths, [model, target])
    write_files(dict(files))
    return replace(result, files=paths)


def compile_in_memory(
    model: Model, name: str, *, optimization_level: str = "OFast", **options: Any
) -> CompileResult:
    """`compile`, with no files and with the hazard check. `options` are those of CompileOptions."""
    level = choice(optimization_level, "optimization level", LEVELS)
    return _compile(model, name, CompileOptions(level=level, check_hazards=True, **options))


def _compile(model: Model, name: str, options: CompileOptions) -> CompileResult:
    model = model.copy()
    remove_private_text(model)
    for op in model.main.ops:  # as in a file, where an operator has its first output's name
        op.source = op.output.name if op.outputs else ""
    compile_checks.admit(model, name)
    return compile_model(model, name, options)


def _report(result: CompileResult, path: Path) -> Files:
    from neutronkit.report.html import render_report

    return [(path, render_report(result))]


def _statistics(result: CompileResult, output: Path) -> Files:
    from neutronkit.report.statistics import statistics_files

    return [
        (output.with_name(f"{output.stem}_{name}_statistics.txt"), text)
        for name, text in statistics_files(result).items()
    ]


def _input_header(result: CompileResult, source: Loaded, output: Path) -> Files:
    from neutronkit.report.header import c_header

    own = source.path is not None and source.path.stem != output.stem
    stem = Path(source.name).stem if own else f"{output.stem}_input"
    graphs = read_model(source).graphs
    text = c_header(Path(source.name).name, source.data, graphs, planned_bytes(graphs))
    return [(output.with_name(f"{stem}.h"), text)]


def _output_header(result: CompileResult, output: Path) -> Files:
    from neutronkit.report.header import c_header

    graphs = read_model(result.model).graphs
    text = c_header(output.name, result.model, graphs, result.memory.arena_bytes)
    return [(output.with_suffix(".h"), text)]
