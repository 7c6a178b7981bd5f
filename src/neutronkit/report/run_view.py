"""What neutron-runner prints."""

from neutronkit.report.console import note, say, table, warn
from neutronkit.runtime.compare import BoardComparison, Comparison, Difference
from neutronkit.runtime.job_profile import JobProfile
from neutronkit.runtime.runner import RunResult
from neutronkit.wording import counted


def show_run(result: RunResult) -> None:
    note(result.notes)
    samples = counted(result.samples, "sample")
    if result.host:
        say(f"Ran {samples} on {result.host}: {_placement(result)}.")
    elif result.neutron_runtime:
        graphs = counted(result.npu_graphs, "NPU graph")
        say(f"Ran {samples} in Neutron mode: {graphs} in neutronkit's software executor.")
        fallbacks = [(op.type, op.name) for op in result.cpu_operators]
        say(f"Operators that fell back to TFLite's reference kernels: {len(fallbacks) or 'none'}")
        if fallbacks:
            say(*table(fallbacks))
    else:
        say(f"Ran {samples} in vanilla mode, with TFLite's reference kernels.")
    if result.files:
        last = f" to {result.files[-1]}" if len(result.files) > 1 else ""
        say(f"Wrote {result.files[0]}{last}.")
    if result.job_profile:
        show_job_profile(result.job_profile)
    if result.comparison and result.comparison.bit_exact:
        say(f"Bit-exact: every output equals the original's on {samples}.")
    elif isinstance(result.comparison, BoardComparison):
        say(*_board_lines(result.comparison))
    elif result.comparison:
        say(*_mismatch_lines(result.comparison))
    warn(result.warnings)


def _placement(result: RunResult) -> str:
    if not result.npu_graphs:
        return "every operator on its CPU"
    executor = "NXP's delegate" if result.on_npu else "neutronkit's software executor"
    others = counted(len(result.cpu_operators), "operator")
    return f"{counted(result.npu_graphs, 'NPU graph')} in {executor}, and {others} in TFLite"


def _board_lines(comparison: BoardComparison) -> list[str]:
    if comparison.within_rounding:
        samples, steps = counted(comparison.samples, "sample"), f"{comparison.max_steps:g}"
        return [f"Within rounding on {samples}. The largest difference, in steps: {steps}."]
    heading = f"Differences beyond rounding on {comparison.first_sample}:"
    lines = [heading] if comparison.outputs else []
    lines += (f"  output {_described(output)}" for output in comparison.outputs)
    if comparison.first_layer is None:
        return lines
    title = "First wrong layer" if len(comparison.suspects) == 1 else "First wrong result seen"
    return [*lines, f"{title}: {comparison.first_layer_type} {_described(comparison.first_layer)}"]


def blame(comparison: BoardComparison) -> str:
    """Where a board's fault lies, and what to do."""
    layers = [f"{layer.type} {layer.name!r}" for layer in comparison.suspects]
    if not layers:
        return "Check that it was compiled from that model, and run `neutronkit doctor` on it."
    if len(layers) > 1:
        return f"The fault is among {len(layers)} operators, from {layers[0]} to {layers[-1]}."
    return (
        f"The first wrong layer is {layers[0]}. If the NPU runs it, try another version of NXP's "
        f"SDK, or `neutron-compiler --exclude-operator-types {comparison.first_layer_type}`."
    )


def _mismatch_lines(comparison: Comparison) -> list[str]:
    lines = [f"Differences on {comparison.first_sample}:"]
    lines += (f"  output {_described(output)}" for output in comparison.outputs)
    if comparison.first_layer:
        layer = f"{comparison.first_layer_type} {_described(comparison.first_layer)}"
        return [*lines, f"First layer that differs: {layer}"]
    return [*lines, "To find the first layer that differs, use `neutron-compiler --keep-graphs`."]


def _described(difference: Difference) -> str:
    return (
        f"'{difference.name}': {difference.differing:,} of {difference.elements:,} values differ, "
        f"by up to {difference.max_difference:g}"
    )


def show_job_profile(profile: JobProfile) -> None:
    total = sum(kernel.time_us for kernel in profile.kernels) or 1.0
    rows = [
        (k.kernel, k.jobs, f"{k.time_us:.1f}", f"{k.time_us / total:.1%}", k.layer)
        for k in profile.kernels
    ]
    say(
        "",
        f"Per-kernel profile of the software executor (mean of {counted(profile.runs, 'run')}):",
        *table([("kernel", "jobs", "us", "share", "layer"), *rows], "<>>>"),
    )
    if profile.ticks:
        ticks = [
            (
                t.graph,
                t.tick,
                f"{t.start_us:.1f}",
                f"{t.duration_us:.1f}",
                t.compute_jobs,
                t.dma_jobs,
            )
            for t in profile.ticks
        ]
        heading = ("graph", "tick", "start us", "us", "compute jobs", "DMA jobs")
        say("", "Per-tick profile (last run):", *table([heading, *ticks], "<>>>>>"))
    if profile.trace:
        say(f"Wrote {profile.trace}. Open it in Perfetto (ui.perfetto.dev).")
