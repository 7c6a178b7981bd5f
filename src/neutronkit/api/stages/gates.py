"""The checks that make a build exit with 1."""

from collections.abc import Iterator

from neutronkit.api.recipe import Recipe
from neutronkit.evaluation.gates import failed_gates
from neutronkit.options import size
from neutronkit.report.build_record import BuildResult
from neutronkit.report.console import byte_size
from neutronkit.targets import Target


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


def failed_chip_checks(result: BuildResult, recipe: Recipe, target: Target) -> Iterator[str]:
    """These are about NXP's compiler, which is the one that ships, and not about ours."""
    forecast, least = result.forecast, recipe.min_offload
    if least is not None and forecast.offload_percent < least:
        puts = "put" if forecast.source == "vendor" else "is forecast to put"
        yield (
            f"NXP's compiler {puts} {forecast.offload_percent:.4g}% of the operators on the NPU, "
            f"and --min-offload asks for {least:g}%. The report has a fix for each of the others."
        )
    if recipe.max_latency is not None and forecast.total_ms > recipe.max_latency:
        yield (
            f"the model takes an estimated {forecast.total_ms:.4g} ms, and --max-latency asks for "
            f"{recipe.max_latency:g} ms."
        )
    if (micro := result.micro) is None:
        return
    less = "Use a smaller input, or fewer channels in the first layers."
    if micro.file == "int8_model":
        less += " NXP's compiler may need less: --vendor-compiler shows."
    limits = [
        ("RAM", micro.arena_bytes, recipe.max_ram, target.sram_bytes, less),
        ("flash", micro.model_bytes, recipe.max_flash, target.flash_bytes, "Use a narrower model."),
    ]
    for memory, needed, asked, built_in, remedy in limits:
        if (most := size(asked) if asked else built_in) and needed > most:
            flag = f"--max-{memory.lower()}"
            limit = f"{flag} asks for" if asked else f"{target.name} has"
            external = "" if asked else f" With external {memory}, give its size to {flag}."
            yield (
                f"the model does not fit: it needs {byte_size(needed)} of {memory}, and {limit} "
                f"{byte_size(most)}. {remedy}{external}"
            )
