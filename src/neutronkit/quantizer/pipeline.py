"""The quantizer from start to finish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from neutronkit.datasets import Dataset
from neutronkit.evaluation.closed_loop import telling_frames, with_states
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.sampling import few_samples_warning, finite_part, spread
from neutronkit.graph import Model, Port
from neutronkit.graph.states import states_of
from neutronkit.optimizer.old_tflite import fit_old_tflite
from neutronkit.quantizer import summary
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import Profile
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.calibrate.ranges import Range
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import FloatModel, computed
from neutronkit.quantizer.options import Options, type_name
from neutronkit.quantizer.patterns.concatenation import (
    clash_warning,
    find_clashes,
)
from neutronkit.quantizer.patterns.mask_paths import with_finite_masks
from neutronkit.quantizer.patterns.norm_inputs import even_instance_norms
from neutronkit.quantizer.patterns.states import tie_states
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.results import QuantizeResult
from neutronkit.quantizer.risks import port_warnings, risk_warnings
from neutronkit.quantizer.search.goals import Goals, Outcome, pursue
from neutronkit.quantizer.search.refine import MAX_SAMPLES
from neutronkit.quantizer.transformers import Rewritten, rewrite_transformer
from neutronkit.tflite import write_model

__all__ = ["Goals", "Quantized", "quantize_model"]

_MOST_FRAMES = 1024
_HEADROOM = 1.25  # other photos hold more confident detections than those that calibrated


@dataclass(frozen=True)
class Quantized:
    model: Model
    """The quantized model. `result.model` is the same as a file."""
    profiles: Sequence[Profile]
    """Those that were given, or else the one that was taken."""
    result: QuantizeResult
    plan: Plan


def quantize_model(
    source: FloatModel,
    dataset: Dataset | None,
    options: Options,
    goals: Goals,
    profiles: Sequence[Profile] = (),
    notes: Sequence[str] = (),
) -> Quantized:
    """Quantize a model in memory. Without profiles, the data set is profiled first."""
    notes, warnings = [*notes, *source.notes], list[str]()
    if dataset is not None:
        notes += dataset.notes
        warnings += dataset.warnings
        dataset = telling_frames(_prepared(dataset, source), _MOST_FRAMES)
    if goals.held_out is not None:
        goals = replace(goals, held_out=_prepared(goals.held_out, source))
    profiles_given = bool(profiles)
    if dataset is not None and not profiles_given:
        taken = profile_model(source, dataset)
        warnings += taken.warnings
        profiles = [taken.profile]
    calibration = calibration_from(source, profiles)
    warnings += calibration.warnings
    graph, histograms = source.graph, calibration.histograms
    if dataset is not None and goals.refine:
        graph, histograms = even_instance_norms(source.model, histograms, dataset, options)
    plan = make_plan(graph, histograms, options)
    rewritten = Rewritten(_with_port_ranges(plan, goals.metric))
    if dataset is not None:
        model = source.model.with_main(graph)
        rewritten = rewrite_transformer(model, rewritten.plan, dataset, goals.target, goals.metric)
        notes += rewritten.notes
    plan = _with_port_ranges(rewritten.plan, goals.metric) if rewritten.summary else rewritten.plan
    outcome = Outcome(tie_states(plan, states_of(source.model)))
    if dataset is not None and (goals.refine or goals.bound):
        samples, spoiled = finite_part(spread(dataset, MAX_SAMPLES))
        if profiles_given:  # otherwise profiling has said the same of these samples
            warnings += [*spoiled, *few_samples_warning(len(samples))]
        outcome = pursue(goals, source, outcome.plan, samples)
    plan = outcome.plan
    notes += [*outcome.notes, *summary.float_port_notes(plan)]
    warnings += [clash_warning(clash, refined=goals.refine) for clash in find_clashes(plan)]
    warnings += port_warnings(plan)
    if dataset is None:  # with samples, the caller measures the result instead
        warnings += risk_warnings(plan, calibration.histograms)
    graph = emit(plan)
    fit_old_tflite(graph, exact=False)
    model = source.model.with_main(graph)
    result = QuantizeResult(
        write_model(model),
        type_name(options.scheme.variable_type),
        tuple(map(Port.of, graph.inputs)),
        tuple(map(Port.of, graph.outputs)),
        calibration.inputs,
        summary.quantized_operators(plan),
        summary.exceptions(plan),
        outcome.steps,
        outcome.sqnr_db,
        outcome.npu_cost,
        tuple(notes),
        tuple(dict.fromkeys(warnings)),
        outcome.tried,
        transformer=rewritten.summary,
    )
    return Quantized(model, profiles, result, plan)


def _prepared(dataset: Dataset, source: FloatModel) -> Dataset:
    return with_states(source.model, with_finite_masks(dataset, source.graph))


def _with_port_ranges(plan: Plan, metric: Metric | None) -> Plan:
    """Inputs get the range that was asked for, and outputs only as much as the task can use."""
    graph, asked = plan.graph, plan.options.input_range
    inputs = dict.fromkeys(computed(graph.inputs), Range(*asked)) if asked else {}
    useful = {
        graph.outputs[at]: ends for at, ends in (metric.useful_ranges() if metric else {}).items()
    }
    outputs = {
        tensor: Range(*(_HEADROOM * end for end in plan.observed[tensor])).within(Range(*ends))
        for tensor, ends in useful.items()
        if tensor in plan.observed
    }
    return replace(plan, observed=plan.observed | outputs, pinned=plan.pinned | inputs)
