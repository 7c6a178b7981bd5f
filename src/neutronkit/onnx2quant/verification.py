"""Comparing the quantized model with the user's float model, in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.reference import ONNX_RUNTIME, CannotRun, load_in_onnx_runtime
from neutronkit.errors import CheckFailed
from neutronkit.evaluation.sqnr import decibels, difference, energy
from neutronkit.graph import Array, Quant
from neutronkit.isolation import Crash, contained
from neutronkit.tflite.quant_rules import INT8

_RANKINGS = ("ArgMax", "ArgMin", "TopK")
_POOR_DB = 15
_POOR_AGREEMENT = 0.9
_ADVICE = (
    "`neutronkit build` on the float model refines the scales, and ranks the layers that lose."
)

Feed = Mapping[str, Array]


@dataclass(frozen=True)
class Verdict:
    reference: str | None = None
    sqnr_db: float | None = None
    """Of the worst float output."""
    warnings: tuple[str, ...] = ()


def verify(
    original: OnnxModel, quantized: OnnxModel, feeds: Sequence[Feed], scales: Mapping[str, Quant]
) -> Verdict:
    import_module("onnxruntime")  # once, and not in each forked process
    try:
        return contained(partial(_verify, original, quantized, feeds, scales))
    except (Crash, CannotRun) as reason:
        return Verdict(warnings=(f"the result is unverified: {reason}.",))


def _verify(
    original: OnnxModel, quantized: OnnxModel, feeds: Sequence[Feed], scales: Mapping[str, Quant]
) -> Verdict:
    names = _judged_values(original, quantized)
    if not names:
        return Verdict(warnings=("the result is unverified: every output is picked by index.",))
    expected = _outputs(replace(original, outputs=names), feeds)
    try:
        actual = _outputs(replace(quantized, outputs=names), feeds)
    except CannotRun as reason:
        raise CheckFailed(
            f"{ONNX_RUNTIME} cannot run the quantized model ({reason}). No model was written. Use "
            "`neutronkit build`, and please report this."
        ) from None
    figures, warnings = {}, []
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            scale = None if name in original.outputs else scales.get(name)
            figures[name] = _sqnr(wanted, actual[name], scale)
        elif (share := np.mean(wanted == actual[name])) < _POOR_AGREEMENT:
            warnings.append(f"{name!r} equals the float model's in {share:.0%} of its elements.")
    worst = min(figures, key=figures.__getitem__, default=None)
    if worst is not None and figures[worst] < _POOR_DB:
        origin = _origin_of_loss(original, quantized, feeds[0], scales, worst)
        warnings.append(
            f"{worst!r} is far from the float model's, at {figures[worst]:.1f} dB. The loss sets "
            f"in at {origin}."
        )
    advised = tuple(f"{warning} {_ADVICE}" for warning in warnings)
    return Verdict(ONNX_RUNTIME, None if worst is None else figures[worst], advised)


def _judged_values(original: OnnxModel, quantized: OnnxModel) -> list[str]:
    """The outputs. For those that a ranking picks, in any order, the values it picks from."""
    ranked: set[str] = set()
    read: list[str] = []
    for node in original.nodes:
        if node.op_type in _RANKINGS or not ranked.isdisjoint(node.input):
            ranked.update(filter(None, node.output))
            read += node.input
    kept = {name for node in quantized.nodes for name in node.output}
    names = [*original.outputs, *(name for name in read if name in kept)]
    return [name for name in dict.fromkeys(names) if name not in ranked]


def _outputs(model: OnnxModel, feeds: Sequence[Feed]) -> dict[str, Array]:
    """Each output's elements, over all the samples."""
    run = load_in_onnx_runtime(model)
    columns = zip(*map(run, feeds), strict=True)
    return {
        name: np.concatenate([array.reshape(-1) for array in column])
        for name, column in zip(model.outputs, columns, strict=True)
    }


def _sqnr(expected: Array, actual: Array, quant: Quant | None) -> float:
    """Inside a model, masks saturate on purpose, as does what a later node would clamp anyway."""
    if quant:
        expected = np.clip(expected, *quant.span(INT8))
    return decibels(*map(energy, difference(expected, actual)))


def _origin_of_loss(
    original: OnnxModel, quantized: OnnxModel, feed: Feed, scales: Mapping[str, Quant], output: str
) -> str:
    """Going back from an output, the last of the user's nodes whose result is still poor."""
    writers = {name: node for node in original.nodes for name in node.output}
    names = [name for node in quantized.nodes for name in node.output if name in writers]
    expected, actual = (
        _outputs(replace(model, outputs=names), [feed]) for model in (original, quantized)
    )
    figures = {
        name: _sqnr(wanted, actual[name], scales.get(name))
        for name, wanted in expected.items()
        if wanted.dtype.kind == "f"
    }
    for node in original.nodes:  # what was merged away is as good as its inputs
        inherited = min((figures.get(name, np.inf) for name in node.input), default=np.inf)
        figures.update({name: inherited for name in node.output if name and name not in figures})
    name = output
    while name in writers:
        node = writers[name]
        name = min(node.input, key=lambda read: figures.get(read, np.inf), default="")
        if figures.get(name, np.inf) >= _POOR_DB + 5:
            return str(Node(node, {}))
    return f"input {name!r}"
