"""Checking a converted model against the ONNX model, on the same random input."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from neutronkit.converter.build import from_onnx
from neutronkit.converter.diagnosis import Diagnosis
from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import ConvertOptions, spell_flag
from neutronkit.converter.reference import ONNX_RUNTIME, REFERENCES, CannotRun, Reference
from neutronkit.converter.samples import samples
from neutronkit.converter.tolerance import Tolerance
from neutronkit.errors import CheckFailed
from neutronkit.graph import Array, Graph, Port, inverse
from neutronkit.isolation import Crash, contained
from neutronkit.tflite import InterpreterError, Session, read_model, write_model


@dataclass(frozen=True)
class Verification:
    reference: str | None = None
    """What the model was compared with. None if it is unverified."""
    error: float | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    reference: str
    sample: dict[str, Array]
    expected: list[Array]

    @property
    def finite_share(self) -> float:
        floats = [array for array in self.expected if array.dtype.kind == "f" and array.size]
        return min((float(np.isfinite(array).mean()) for array in floats), default=1)


@dataclass(frozen=True)
class ConvertedModel:
    """A converted model, which takes and gives arrays in ONNX's form."""

    data: bytes
    inputs: list[Port]
    outputs: list[Port]
    sources: list[str]
    """For each operator, the ONNX node that it came from."""

    def run(self, sample: Mapping[str, Array]) -> list[Array]:
        results = self.results(sample)
        return [r.transpose(inverse(p.order)) for r, p in zip(results, self.outputs, strict=True)]

    def results(self, sample: Mapping[str, Array]) -> list[Array]:
        """In the converted model's own layouts."""
        feed = [from_onnx(port, sample[port.name]) for port in self.inputs]
        try:
            return Session(self.data, "xnnpack", name="the converted model").run(feed)
        except InterpreterError as error:
            number = re.search(r"Node number (\d+)", str(error))
            known = self.sources[int(number[1]) :] if number else []
            origin = f" That operator comes from the node {known[0]!r}." if known else ""
            raise CheckFailed(f"{error}{origin} {_way_out()}") from error


def verify_conversion(
    model: OnnxModel,
    under_test: ConvertedModel,
    index_limits: Mapping[str, int],
    options: ConvertOptions,
) -> Verification:
    """Raise CheckFailed, naming the first node that differs, unless the two models agree."""
    for library in ("onnxruntime", "ai_edge_litert.interpreter"):
        import_module(library)  # once, and not in each forked process
    check = partial(_verify, model, under_test, index_limits, options)
    try:
        return contained(partial(check, REFERENCES))
    except Crash as crash:
        if crash.library != ONNX_RUNTIME:
            raise CheckFailed(
                f"{crash}.{_crashing_operator(under_test, model, index_limits)} {_way_out()}"
            ) from None
        warning = f"{crash}{_crashing_node(model, index_limits)}, on random input."
    others = {name: run for name, run in REFERENCES.items() if name != ONNX_RUNTIME}
    verdict = contained(partial(check, others))
    return replace(verdict, warnings=(warning, *verdict.warnings))


def _way_out() -> str:
    return f"No model was written. Cut it there with {spell_flag('--outputs')}, and report this."


def _crashing_node(model: OnnxModel, index_limits: Mapping[str, int]) -> str:
    def run_up_to(last: int) -> None:
        part = replace(model, nodes=model.nodes[: last + 1], outputs=[model.nodes[last].output[0]])
        for sample in samples(model, index_limits):
            with suppress(CannotRun):
                REFERENCES[ONNX_RUNTIME](part, sample)

    at = _first_crash(run_up_to, len(model.nodes))
    return "" if at is None else f" at {Node(model.nodes[at], {})}"


def _crashing_operator(
    under_test: ConvertedModel, model: OnnxModel, index_limits: Mapping[str, int]
) -> str:
    graph = read_model(under_test.data).main

    def run_up_to(last: int) -> None:
        part = Graph(graph.inputs, graph.ops[last].outputs, graph.ops[: last + 1])
        for sample in samples(model, index_limits):
            with suppress(CheckFailed):
                replace(under_test, data=write_model(part)).results(sample)

    at = _first_crash(run_up_to, len(graph.ops))
    return (
        "" if at is None else f" It stops at {graph.ops[at].kind}, from {under_test.sources[at]!r}."
    )


def _first_crash(run_up_to: Callable[[int], None], count: int) -> int | None:
    """The first of `count` steps that crashes, found by halving."""

    def crashes(last: int) -> bool:
        try:
            contained(partial(run_up_to, last))
        except Crash:
            return True
        return False

    at = bisect_left(range(count), True, key=crashes)
    return at if at < count else None


def _verify(
    model: OnnxModel,
    under_test: ConvertedModel,
    index_limits: Mapping[str, int],
    options: ConvertOptions,
    references: Mapping[str, Reference],
) -> Verification:
    try:
        trial = _best_trial(model, index_limits, references)
    except CannotRun as reason:
        return Verification(warnings=(f"the result is unverified: {reason}.",))
    actual, tolerance = under_test.run(trial.sample), Tolerance(model)
    error, problem, revealing = 0.0, "", True
    for name, got, wanted in zip(model.outputs, actual, trial.expected, strict=True):
        difference = tolerance.compare(name, got, wanted)
        error = max(error, tolerance.relative_error(name, difference))
        problem = problem or (difference.problem and f"output {name!r} {difference.problem}")
        revealing = revealing and tolerance.reveals_faults(name, wanted)

    reference = REFERENCES[trial.reference]
    diagnosis = Diagnosis(model, options, tolerance, reference, trial.sample, actual)
    try:
        agreed = not problem and (revealing or diagnosis.last_layers_agree())
        culprit = None if agreed else diagnosis.first_difference()
    except (CannotRun, InterpreterError) as failure:
        culprit = problem and f"The node at fault could not be found ({failure})."
    if culprit:
        summary = f": {problem}" if problem else ""
        raise CheckFailed(
            f"the converted model does not match {trial.reference}{summary}. {culprit} {_way_out()}"
        )
    if diagnosis.disputed:
        warning = (
            f"{trial.reference} and ONNX's reference evaluator disagree on "
            f"{', '.join(sorted(diagnosis.disputed))}. The converted model follows the evaluator."
        )
        return Verification("ONNX's reference evaluator", None, (warning,))
    magnified = (
        f"every node matches {trial.reference}, but the model magnifies rounding errors, so on "
        f"random input {problem}."
    )
    # Integer kernels round differently in every runtime, which is no cause for a warning.
    quantized = any(node.op_type.startswith(("Quantize", "QLinear")) for node in model.nodes)
    return Verification(trial.reference, error, (magnified,) if problem and not quantized else ())


def _best_trial(
    model: OnnxModel, index_limits: Mapping[str, int], references: Mapping[str, Reference]
) -> Trial:
    """The first reference that runs, on the sample that gives the fewest NaNs and infinities."""
    reasons = {}
    for name, run in references.items():
        trials = []
        for sample in samples(model, index_limits):
            try:
                trials.append(Trial(name, sample, run(model, sample)))
            except CannotRun as error:
                reasons[name] = f"{name} cannot run the model ({error})"
                continue
            if trials[-1].finite_share == 1:
                break
        if trials:
            best = max(trials, key=lambda trial: trial.finite_share)
            if any(array.dtype.kind == "f" and np.isnan(array).all() for array in best.expected):
                raise CannotRun(f"on random input, {name} gives an output that is all NaN")
            return best
    raise CannotRun(", and ".join(reasons.values()))
