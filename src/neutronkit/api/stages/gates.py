"""The checks that make a build exit with 1."""

from collections.abc import Iterator

from neutronkit.api.recipe import Recipe
from neutronkit.evaluation.gates import failed_gates
from neutronkit.frontends.audio import AudioFeatures
from neutronkit.frontends.base import FrontEnd
from neutronkit.options import size
from neutronkit.report.build_record import BuildResult
from neutronkit.report.console import byte_size
from neutronkit.targets import Target
from neutronkit.targets.micro import MicroUsage
from neutronkit.wording import layer_name


def failed_accuracy_checks(result: BuildResult, recipe: Recipe) -> list[str]:
    failed = []
    if result.verification and not result.verification.bit_exact:
        layer = result.verification.first_layer
        failed.append(
            "the compiled model is not bit-exact"
            + (f", from {layer.name!r} on" if layer else "")
            + ". This is a fault in neutronkit; please report it."
        )
    if result.evaluation:
        failed += failed_gates(
            result.evaluation, min_sqnr=recipe.min_sqnr, max_drop=recipe.max_drop
        )
    if result.verdict == "broken" and not failed:
        failed.append(f"the model is broken: {result.verdict_reasons[0]} {result.next_step}")
    return failed


def failed_chip_checks(
    result: BuildResult, recipe: Recipe, front_end: FrontEnd | None
) -> Iterator[str]:
    """These are about NXP's compiler, which is the one that ships, and not about ours."""
    forecast, least = result.forecast, recipe.min_offload
    if least is not None and forecast.offload_percent < least:
        puts = "put" if forecast.source == "vendor" else "is forecast to put"
        yield (
            f"NXP's compiler {puts} {forecast.offload_percent:.4g}% of the operators on the NPU, "
            f"and --min-offload asks for {least:g}%. The report has a fix for each of the others."
        )
    takes = f"the model takes an estimated {forecast.total_ms:.4g} ms"
    if recipe.max_latency is not None:
        if forecast.total_ms > recipe.max_latency:
            asked = f"--max-latency asks for {recipe.max_latency:g} ms"
            yield f"{takes}, and {asked}. {_slowest(result)}"
    elif isinstance(front_end, AudioFeatures) and forecast.total_ms > 1000 * front_end.seconds:
        yield (
            f"{takes}, and its next input comes after {1000 * front_end.seconds:.4g} ms. "
            f"{_slowest(result)} If it keeps no state, run it less often with stride=N in "
            "--features. If it need not keep up, give --max-latency."
        )
    if result.micro:
        yield from _misfits(result.micro, recipe, result._target)


def _slowest(result: BuildResult) -> str:
    forecast = result.forecast
    if forecast.cpu_ms < forecast.npu_ms or not forecast.cpu_operators:
        return "`neutronkit forecast` names the layers that cost most."
    worst = max(forecast.cpu_operators, key=lambda operator: operator.ms)
    return f"On the CPU, {worst.type} {layer_name(worst.name)} alone takes {worst.ms:.3g} ms."


def _misfits(micro: MicroUsage, recipe: Recipe, target: Target) -> Iterator[str]:
    limits = [
        ("RAM", micro.ram_bytes, recipe.max_ram, target.sram_bytes, micro.fullest_layers),
        ("flash", micro.flash_bytes, recipe.max_flash, target.flash_bytes, micro.heaviest_layers),
    ]
    for memory, needed, asked, built_in, layers in limits:
        if not (most := size(asked) if asked else built_in) or needed <= most:
            continue
        flag = f"--max-{memory.lower()}"
        limit = f"{flag} asks for" if asked else f"{target.name} has"
        named = ", ".join(
            f"{layer_name(name)} ({byte_size(count)})" for name, count in layers.items()
        )
        text = f"the model does not fit: it needs {byte_size(needed)} of {memory}, and {limit} "
        text += f"{byte_size(most)}. Shrink the layers that need most: {named}."
        if memory == "RAM" and micro.file == "int8_model":
            text += " NXP's compiler may need less: --vendor-compiler shows."
        yield text if asked else f"{text} With external {memory}, give its size to {flag}."
