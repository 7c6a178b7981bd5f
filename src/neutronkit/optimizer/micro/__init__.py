"""Rewriting what TFLite Micro lacks. Every result keeps its value, but see `as_on_an_mcu`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from neutronkit.errors import NeutronKitError
from neutronkit.graph import Editor, Graph, Model, Op, Replacement, Rule, Skip, rewrite
from neutronkit.graph.ops import operands
from neutronkit.optimizer.aliasing import copy_before_overwriting
from neutronkit.optimizer.micro import functions, nxp_build, spellings
from neutronkit.optimizer.micro.indices import narrow_indices
from neutronkit.optimizer.moves import merge_reshapes
from neutronkit.targets.micro import Lack, lack_of, lacks
from neutronkit.targets.rules.run_time_shapes import run_time_shaped
from neutronkit.wording import some

__all__ = ["as_on_an_mcu", "fit_micro", "narrow_indices", "refuse_what_micro_lacks"]


def fit_micro(graph: Graph) -> Counter[str]:
    """Rewrite `graph` in place, and return how often each rewrite applied. Call it last."""
    applied = Counter(narrow_indices=len(narrow_indices(graph)))
    if lacks(graph):
        unknown = run_time_shaped(graph)

        def is_wanted(op: Op) -> bool:
            return bool(lack_of(op)) and unknown.isdisjoint((*op.inputs, *op.outputs))

        applied += rewrite(graph, [functions.tabulate_islands(graph)], shapes=False)
        rules = (*functions.RULES, *nxp_build.RULES, *spellings.RULES)
        applied += rewrite(graph, [_only_if(is_wanted, rule) for rule in rules], shapes=False)
        if applied["dense_as_convolution"]:
            rewrite(graph, [merge_reshapes], shapes=False)
        applied += Counter(copy_before_overwriting=copy_before_overwriting(graph))
    return +applied


def as_on_an_mcu(model: Model) -> Model:
    """A copy with the two changes of `fit_micro` that show in LiteRT's results.

    Indices are int32, and dense layers round as TFLite Micro's do. Compare a fitted model to it.
    """
    model = model.copy()
    for graph in model.graphs:
        narrow_indices(graph)
        rewrite(graph, [nxp_build.dense_as_convolution], shapes=False)
    return model


def _only_if(is_wanted: Callable[[Op], bool], rule: Rule) -> Rule:
    def apply(editor: Editor, op: Op) -> Replacement:
        return rule.apply(editor, op) if is_wanted(op) else Skip("TFLite Micro runs it")

    return replace(rule, apply=apply)


def refuse_what_micro_lacks(graphs: list[Graph], name: str, target: str) -> None:
    found = [lack for graph in graphs for lack in lacks(graph)]
    if found:
        others = some([f"{lack.op.type_name} {lack.op.name!r}" for lack in found[1:]], 2)
        raise NeutronKitError(
            f"{name}: {target} runs TFLite Micro, which cannot run {found[0]}. {_remedy(found[0])}"
            + (f" Nor can it run {others}." if others else "")
        )


def _remedy(lack: Lack) -> str:
    types = {str(t.dtype) for t in (*lack.op.inputs[:1], *lack.op.outputs) if t.is_quantized}
    if types & {"uint8", "int16"} or operands.weights(lack.op).is_quantized:
        return "Quantize the float model to INT8 instead."
    if any(t.dtype == "int64" and t.quant is None for t in lack.op.inputs):
        return (
            "If its values always fit int32, convert the model with `onnx2tflite MODEL "
            "--cast-int64-to-int32`, and build the result."
        )
    return (
        "Replace that layer, or cut the model before it with `build --outputs` and compute the "
        "rest in your firmware."
    )
