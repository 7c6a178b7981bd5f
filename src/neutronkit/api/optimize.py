"""Simplifying a TFLite model from any exporter."""

from collections import Counter

from neutronkit import optimizer
from neutronkit.errors import NeutronKitError
from neutronkit.files import (
    Loaded,
    PathLike,
    Source,
    check_outputs,
    protects_inputs,
    read_source,
    write_file,
)
from neutronkit.graph import Model
from neutronkit.optimizer.check import check_same_outputs
from neutronkit.optimizer.loops.rolling import roll_loops
from neutronkit.optimizer.loops.unrolling import unroll_loops
from neutronkit.optimizer.micro import as_on_an_mcu, fit_micro, refuse_what_micro_lacks
from neutronkit.optimizer.old_tflite import fit_old_tflite
from neutronkit.optimizer.repairs import read_repaired
from neutronkit.optimizer.result import OptimizeResult, UnmappedOperator
from neutronkit.optimizer.scope import has_open_batch
from neutronkit.optimizer.sdk import fit_sdk
from neutronkit.progress import task
from neutronkit.runtime.model_file import is_npu_graph
from neutronkit.targets import Target, TargetLike, load_target
from neutronkit.targets.forecast import forecast
from neutronkit.targets.rules import rule_book
from neutronkit.tflite import InterpreterError, write_model


@task("Optimizing")
@protects_inputs
def optimize(
    model: Source,
    *,
    output: PathLike | None = None,
    target: TargetLike | None = None,
    sdk_version: str | None = None,
) -> OptimizeResult:
    """Rewrite a TFLite model into a simpler one that is still standard TFLite.

    A quantized model keeps every output bit. With `sdk_version`, operators are also brought within
    the limits that this version of NXP's SDK has on `target` (by default imx95). For an MCU
    `target`, what TFLite Micro lacks is rewritten, or else refused.
    """
    check_outputs([output], [model, target])
    result, _ = optimize_file(read_source(model), target, sdk_version)
    if output is not None:
        write_file(output, result.model)
    return result


def optimize_file(
    source: Loaded, target: TargetLike | None = None, sdk_version: str | None = None
) -> tuple[OptimizeResult, Model]:
    """`optimize`, which also gives the graph, for a stage that goes on with it."""
    chip = load_target("imx95" if target is None else target)
    rules = rule_book(chip, sdk_version)
    source, imported, warnings = read_repaired(source)
    _refuse_compiled(imported, source.name)
    graph, notes = imported.main, _notes(imported)
    before, exact = graph.type_counts(), optimizer.is_quantized(graph)

    types = port_types(imported)
    if chip.is_mcu and exact:  # a dense layer rounds differently there
        source = Loaded(source.name, write_model(as_on_an_mcu(imported)))
    applied = Counter(unroll_loops=unroll_loops(imported))
    applied += _rewrite(imported, source.name, chip, sdk_version)
    graph = imported.main
    notes += narrowing_notes(types, imported)
    if any(op.kind in ("WHILE", "IF") for op in graph.ops):
        notes.append("the bodies of the model's loops and branches are not rewritten.")
    data = write_model(imported)
    is_verified = True
    try:
        check_same_outputs(source, data, exact=exact)
    except InterpreterError as error:
        is_verified = False
        warnings.append(f"the result is unverified. {error}")

    targeted = target is not None or sdk_version is not None
    if targeted and not exact:
        notes.append("the target's limits apply to quantized models. Optimize again once it is.")
    elif sdk_version is not None and target is None:
        notes.append(f"no target is named, so the limits are those on {chip.name}.")
    expected = forecast(graph, chip, sdk_version) if sdk_version is not None and exact else None
    if expected is not None:
        unmapped = [UnmappedOperator(op.name, op.type, op.reasons) for op in expected.cpu_operators]
    else:
        refused = rules.check(graph) if targeted and exact else {}
        unmapped = [UnmappedOperator(op.name, op.type_name, (*why,)) for op, why in refused.items()]
    result = OptimizeResult(
        data,
        before,
        graph.type_counts(),
        dict(applied.most_common()),
        exact,
        is_verified,
        tuple(unmapped),
        tuple(notes),
        tuple(warnings),
        expected,
    )
    return result, imported


def optimize_model(model: Model, name: str, target: Target, sdk_version: str | None) -> Model:
    """`optimize` for a model in memory, which is left as it is. `name` is for messages.

    Nothing is run: the caller checks the result against `model`.
    """
    _refuse_compiled(model, name)
    optimized = model.copy()
    _rewrite(optimized, name, target, sdk_version)
    return optimized


def _rewrite(model: Model, name: str, target: Target, sdk_version: str | None) -> Counter[str]:
    graph = model.main
    is_for_micro = target.is_mcu and graph.computes_quantized()
    applied = Counter(roll_loops=roll_loops(model) if is_for_micro else 0)
    applied += optimizer.optimize(graph)
    if sdk_version is not None:
        applied += fit_sdk(graph, target, sdk_version)
    applied += fit_old_tflite(graph)
    if target.is_mcu and optimizer.is_quantized(graph):
        for each in model.graphs:
            applied += fit_micro(each)
        refuse_what_micro_lacks(model.graphs, name, target.name)
    return applied


def port_types(model: Model) -> dict[str, str]:
    return {tensor.name: str(tensor.dtype) for tensor in (*model.main.inputs, *model.main.outputs)}


def narrowing_notes(before: dict[str, str], after: Model) -> list[str]:
    """`before` is the `port_types` of the model before it was fitted to an MCU."""
    return [
        f"{name!r} is {now}, not {before[name]}, as TFLite Micro has no {before[name]} indices."
        for name, now in port_types(after).items()
        if before.get(name, now) != now
    ]


def _refuse_compiled(model: Model, name: str) -> None:
    if any(map(is_npu_graph, model.main.ops)):
        raise NeutronKitError(
            f"{name}: this model is already compiled. Optimize the model that it came from."
        )


def _notes(model: Model) -> list[str]:
    notes = []
    if has_open_batch(model.main):
        notes.append("the open batch axis is now fixed, because the NPU needs static shapes.")
    elif open_inputs := [repr(tensor.name) for tensor in model.main.inputs if tensor.open_axes]:
        notes.append(
            f"input {' and '.join(open_inputs)} has open axes, so the operators that depend on it "
            "are left as they are. Export the model with a static shape."
        )
    return notes
