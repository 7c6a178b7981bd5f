"""The quantizer from start to finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.closed_loop import telling_frames, with_states
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.sampling import few_samples_warning, finite_part, spread
from neutronkit.graph import Model, Port
from neutronkit.graph.states import states_of
from neutronkit.quantizer import summary
from neutronkit.quantizer.algorithms.stream import can_stream
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import Profile
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.emit.graph import emit, finished_model
from neutronkit.quantizer.float_model import FloatModel
from neutronkit.quantizer.options import Options, type_name
from neutronkit.quantizer.patterns.concatenation import (
    clash_warning,
    find_clashes,
    with_float_tails,
)
from neutronkit.quantizer.patterns.mask_paths import with_finite_masks
from neutronkit.quantizer.patterns.norm_inputs import even_instance_norms
from neutronkit.quantizer.patterns.states import tie_states
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.ports import with_output_headroom, with_port_ranges
from neutronkit.quantizer.results import QuantizeResult, Step, TransformerRewrites
from neutronkit.quantizer.risks import port_warnings, risk_warnings
from neutronkit.quantizer.search.goals import Goals
from neutronkit.quantizer.search.mending import Mended, Mending
from neutronkit.quantizer.search.refinements import Refinement
from neutronkit.quantizer.search.rewrites import blocks_to_rewrite, try_rewrites
from neutronkit.quantizer.search.trials import Search
from neutronkit.tflite import write_model

__all__ = ["Goals", "Quantized", "quantize_model"]

_MOST_FRAMES = 1024
_MOST_SAMPLES = 256  # for the search: more would add time and memory, and little else
_NOT_FITTED = (
    "biases and weights were not fitted: the model has resource variables or sizes that depend on "
    "the data, so it cannot run layer by layer."
)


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
    plan = _completed(make_plan(graph, histograms, options), source, goals)
    found = _Found(plan)
    if dataset is not None:
        samples, spoiled = finite_part(spread(dataset, _MOST_SAMPLES))
        if profiles_given:  # otherwise profiling has said the same of these samples
            warnings += [*spoiled, *few_samples_warning(len(samples))]
        found = _searched(Search(source.model.with_main(graph), plan, samples, goals), source)
    plan, mended = found.plan, found.mended
    notes += [*found.notes, *mended.notes, *summary.float_port_notes(plan)]
    warnings += [clash_warning(c) for c in find_clashes(plan) if c.tail or dataset is None]
    warnings += port_warnings(plan)
    if dataset is None:  # with samples, the caller measures the result instead
        warnings += risk_warnings(plan, calibration.histograms)
    model = finished_model(source.model, plan)
    result = QuantizeResult(
        write_model(model),
        type_name(options.scheme.variable_type),
        tuple(map(Port.of, model.main.inputs)),
        tuple(map(Port.of, model.main.outputs)),
        calibration.inputs,
        summary.quantized_operators(plan),
        summary.exceptions(plan),
        steps=found.steps,
        sqnr_db=found.sqnr_db,
        notes=tuple(notes),
        warnings=tuple(dict.fromkeys(warnings)),
        tried=mended.tried,
        evaluation=mended.evaluation,
        transformer=found.transformer,
        max_latency=found.budget_ms,
        needs_latency=mended.needs_ms,
    )
    return Quantized(model, profiles, result, plan)


@dataclass
class _Found:
    plan: Plan
    transformer: TransformerRewrites | None = None
    steps: tuple[Step, ...] = ()
    sqnr_db: float | None = None
    budget_ms: float | None = None
    mended: Mended = field(default_factory=Mended)
    notes: list[str] = field(default_factory=list)


def _searched(search: Search, source: FloatModel) -> _Found:
    goals, found, refinement = search.goals, _Found(search.plan), None
    if goals.refine and not search.fitting:
        raise NeutronKitError(
            "--refine holds samples out to judge by, so it needs at least 2. Give it 100 or more."
        )
    blocks = blocks_to_rewrite(search.model.main, search.plan.options)
    if blocks and search.fitting:
        completed = partial(_completed, source=source, goals=goals)
        found.transformer, found.notes = try_rewrites(search, blocks, completed)
    elif blocks:
        found.notes.append("rewriting a transformer needs at least 2 samples.")
    if goals.refine or goals.evaluate:
        search.start_budget()
        found.budget_ms = search.budget_ms
    if goals.refine:
        refinement = Refinement(search)
        refinement.run()
        found.notes += [_NOT_FITTED] * (not can_stream(search.plan.graph))
    sqnr_db = math.nan
    if goals.evaluate:
        first = goals.evaluate(finished_model(source.model, search.plan), True)
        found.mended = Mending(search, refinement, goals.evaluate).run(first)
        sqnr_db = (found.mended.evaluation or first).sqnr_db
    elif refinement:
        sqnr_db = Judge(search.model, search.held_out, goals.metric).score(emit(search.plan)).worst
    found.plan, found.steps = search.plan, refinement.steps if refinement else ()
    found.sqnr_db = None if math.isnan(sqnr_db) else sqnr_db
    return found


def _completed(plan: Plan, source: FloatModel, goals: Goals) -> Plan:
    plan = tie_states(with_port_ranges(plan, goals.metric), states_of(source.model))
    return with_float_tails(with_output_headroom(plan, goals.metric) if goals.refine else plan)


def _prepared(dataset: Dataset, source: FloatModel) -> Dataset:
    return with_states(source.model, with_finite_masks(dataset, source.graph))
