"""Running a model on a board, and checking its answers, as neutron-runner --board does."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from neutronkit.board.findings import OURS_ON_CPU
from neutronkit.board.remote import Remote
from neutronkit.board.ssh import ConnectionFailed
from neutronkit.board.wrong_layer import Compile, Search, Suspects
from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array
from neutronkit.progress import task, track
from neutronkit.runtime.compare import (
    BoardComparison,
    NamedOperator,
    difference,
    matching_order,
)
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.nxp_files import COMPILE_FOR_NPU
from neutronkit.runtime.rounding import Rounding
from neutronkit.runtime.runner import RunResult, state_notes
from neutronkit.tflite import Session


@dataclass(frozen=True)
class BoardJob:
    remote: Remote
    model: ModelFile
    original: ModelFile | None
    """The INT8 model to compare with."""
    compile_part: Compile | None
    """None if the compiler that made the model is not at hand."""
    tolerance: float | None
    each_layer: bool
    reset_state: bool


def run_on_board(
    plan: BoardJob, dataset: Dataset, on_outputs: Callable[[list[Array]], None]
) -> RunResult:
    remote, board, model, reset_state = plan.remote, plan.remote.board, plan.model, plan.reset_state
    judge = _Judge(plan, plan.original) if plan.original else None
    inputs = (sample.arrays for sample in track(dataset, f"Running on {board.host}"))
    results = remote.run(model, inputs, len(dataset), reset_state=reset_state)
    for index, outputs in enumerate(track(results, "Reading the results", len(dataset))):
        on_outputs(outputs)
        if judge:
            sample = dataset[index]
            judge.add(sample.name, list(sample.arrays), outputs)
    comparison, notes = judge.conclude() if judge else (None, [])

    graphs = model.graph_count
    warnings = [*dataset.warnings, *dict.fromkeys(remote.complaints)]
    if not graphs:
        warnings.append(f"{model.name} is not compiled, so it ran on the CPU. {COMPILE_FOR_NPU}")
    notes += [OURS_ON_CPU] if model.graphs else []
    return RunResult(
        samples=len(dataset),
        neutron_runtime=bool(graphs),
        npu_graphs=graphs,
        cpu_operators=tuple(NamedOperator(op.name, op.type_name) for op in model.cpu_ops if graphs),
        comparison=comparison,
        host=board.host,
        on_npu=model.has_nxp_graphs,
        notes=(*dataset.notes, *state_notes(model, dataset, reset_state), *notes),
        warnings=tuple(warnings),
    )


class _Judge:
    """Runs the original here. Call `add` for each sample in order."""

    def __init__(self, plan: BoardJob, original: ModelFile) -> None:
        self._plan, self._original = plan, original
        self._reference = Session(original.data, name=original.name)
        self._rounding = Rounding(original.model, plan.tolerance)
        self._so_far = BoardComparison(bit_exact=True, samples=0)
        self._search_inputs: list[Array] = []
        """Of the first wrong sample, or else of the first sample."""

    def add(self, name: str, fed: list[Array], results: list[Array]) -> None:
        ours, theirs = self._original.model.main, self._plan.model.model.main
        order = matching_order(ours.inputs, theirs.inputs)
        inputs = [fed[at].reshape(t.shape) for at, t in zip(order, ours.inputs, strict=True)]
        actual = [results[at] for at in matching_order(ours.outputs, theirs.outputs)]
        if self._plan.reset_state:
            self._reference.reset()
        wanted = self._reference.run(inputs)
        largest = max(
            (each.largest for each in self._rounding.deviations(actual, wanted)), default=0
        )
        wrong = self._rounding.wrong_outputs(inputs, actual, wanted)
        found = self._so_far
        self._search_inputs = self._search_inputs or inputs
        if wrong and not found.differing_samples:
            self._search_inputs = inputs
            each = (difference(ours.outputs[at].name, actual[at], wanted[at]) for at in wrong)
            found = replace(found, first_sample=name, outputs=tuple(filter(None, each)))
        self._so_far = replace(
            found,
            samples=found.samples + 1,
            bit_exact=found.bit_exact and not largest,
            within_rounding=found.within_rounding and not wrong,
            differing_samples=found.differing_samples + bool(wrong),
            max_steps=max(found.max_steps, largest),
        )

    def conclude(self) -> tuple[BoardComparison, list[str]]:
        """The comparison, and notes on the search for a wrong layer."""
        plan, suspects, notes = self._plan, None, list[str]()
        if self._so_far.within_rounding and not plan.each_layer:
            return self._so_far, notes
        search = Search(plan.remote, self._original, self._search_inputs, plan.tolerance)
        if plan.each_layer and plan.compile_part:
            suspects = search.layer_by_layer(plan.compile_part)
            notes += [] if suspects else ["each layer alone is within rounding."]
        try:
            if not (suspects or self._so_far.within_rounding):
                with task("Finding the first wrong layer"):
                    suspects = self._locate(search, notes)
        except NeutronKitError as error:  # the verdict stands all the same
            notes.append(f"the search for the layer stopped: {error}")
        if suspects is None:
            return self._so_far, notes
        last = suspects.ops[-1]
        comparison = replace(
            self._so_far,
            bit_exact=False,
            within_rounding=False,
            first_layer=suspects.difference,
            first_layer_type=last.type_name,
            suspects=tuple(NamedOperator(op.name, op.type_name) for op in suspects.ops),
        )
        return comparison, notes

    def _locate(self, search: Search, notes: list[str]) -> Suspects | None:
        plan = self._plan
        if plan.compile_part:
            try:
                if suspects := search.by_halving(plan.compile_part):
                    return suspects
                notes.append(
                    f"compiled anew, {self._original.name} is right on that sample. So "
                    f"{plan.model.name} may come from another model, SDK or set of flags."
                )
            except ConnectionFailed:
                raise
            except NeutronKitError as error:
                notes.append(f"a part of the model could not be tried: {error}")
        suspects = search.between_graphs(plan.model)
        if suspects and len(suspects.ops) > 1 and not plan.compile_part:
            notes.append(
                "the fault is inside an NPU graph, which cannot be looked into. Add "
                "--vendor-compiler auto, to compile and run its parts."
            )
        return suspects
