"""The checks that make a build exit with 1."""

from neutronkit.api.recipe import Recipe
from neutronkit.evaluation.gates import failed_gates
from neutronkit.report.build_record import BuildResult


def failed_accuracy_checks(result: BuildResult, recipe: Recipe) -> list[str]:
    failed = []
    if not result.verification.bit_exact:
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
    return failed


def failed_offload_checks(result: BuildResult, recipe: Recipe) -> list[str]:
    """The gate is on NXP's compiler, which is the one that ships, and not on ours."""
    forecast, least = result.forecast, recipe.min_offload
    if least is None or forecast.offload_percent >= least:
        return []
    puts = "put" if forecast.source == "vendor" else "is forecast to put"
    return [
        f"NXP's compiler {puts} {forecast.offload_percent:.4g}% of the operators on the NPU, and "
        f"--min-offload asks for {least:g}%. The report has a fix for each of the others."
    ]
