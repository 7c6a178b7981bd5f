"""The quantizer from start to finish."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from neutronkit.datasets import Dataset
from neutronkit.errors import CheckFailed
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.sampling import few_samples_warning, finite_part, spread
from neutronkit.graph import Model, Port
from neutronkit.quantizer import summary
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import Profile
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import FloatModel
from neutronkit.quantizer.options import Options, type_name
from neutronkit.quantizer.patterns.concatenation import (
    clash_warning,
    find_clashes,
    with_float_tails,
)
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.results import NpuCost, QuantizeResult, Step
from neutronkit.quantizer.risks import risk_warnings
from neutronkit.quantizer.search.promote import npu_cost, promote
from neutronkit.quantizer.search.refine import MAX_SAMPLES, refine
from neutronkit.targets import Target
from neutronkit.tflite import write_model


@dataclass(frozen=True)
class Goals:
    """What is asked for beyond the vendor's quantizer."""

    refine: bool
    min_sqnr: float | None
    target: Target
    metric: Metric | None = None
    """What refinement and the precision search judge by. None means decibels alone."""


@dataclass(frozen=True)
class Quantized:
    model: Model
    """The quantized model. `result.model` is the same as a file."""
    profiles: Sequence[Profile]
    """Those that were given, or else the one that was taken."""
    result: QuantizeResult


@dataclass
class _Findings:
    """What the result tells besides the model. Each stage adds to it."""

    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    steps: tuple[Step, ...] = ()
    sqnr_db: float | None = None
    npu_cost: NpuCost | None = None


def quantize_model(
    source: FloatModel,
    dataset: Dataset | None,
    options: Options,
    goals: Goals,
    profiles: Sequence[Profile] = (),
    notes: Sequence[str] = (),
) -> Quantized:
    """Quantize a model in memory. Without profiles, the data set is profiled first."""
    found = _Findings([*notes, *source.notes])
    if dataset is not None:
        found.notes += dataset.notes
        found.warnings += dataset.warnings
    profiles_given = bool(profiles)
    if dataset is not None and not profiles_given:
        taken = profile_model(source, dataset)
        found.warnings += taken.warnings
        profiles = [taken.profile]
    calibration = calibration_from(source, profiles)
    found.warnings += calibration.warnings
    plan = make_plan(source.graph, calibration.histograms, options)
    if dataset is not None and (goals.refine or goals.min_sqnr is not None):
        samples, spoiled = finite_part(spread(dataset, MAX_SAMPLES))
        if profiles_given:  # otherwise profiling has said the same of these samples
            found.warnings += [*spoiled, *few_samples_warning(len(samples))]
        plan = _improved(source, plan, samples, goals, found)
    found.notes += summary.float_port_notes(plan)
    found.warnings += [clash_warning(clash, refined=goals.refine) for clash in find_clashes(plan)]
    if goals.min_sqnr is None:
        found.warnings += risk_warnings(plan, calibration.histograms)
    graph = emit(plan)
    model = source.model.with_main(graph)
    result = QuantizeResult(
        write_model(model),
        type_name(options.scheme.variable_type),
        tuple(map(Port.of, graph.inputs)),
        tuple(map(Port.of, graph.outputs)),
        calibration.inputs,
        summary.quantized_operators(plan),
        summary.exceptions(plan),
        found.steps,
        found.sqnr_db,
        found.npu_cost,
        tuple(found.notes),
        tuple(dict.fromkeys(found.warnings)),
    )
    return Quantized(model, profiles, result)


def _improved(
    source: FloatModel, plan: Plan, samples: Dataset, goals: Goals, found: _Findings
) -> Plan:
    starts, unseen = [plan], []
    if goals.refine:
        plain = with_float_tails(plan)
        refined = refine(source.model, plain, samples, goals.metric)
        found.steps, found.sqnr_db = refined.steps, refined.judge.score(emit(refined.plan)).worst
        found.notes += refined.notes
        # Equalized layers are not quite the original even in float, so a high target may need that.
        starts, unseen = [refined.plan, plain], [refined.judge]
    if goals.min_sqnr is None:
        return starts[0]
    judge = Judge(source.model, samples, goals.metric)
    for start in starts:
        if promoted := promote(source.model, start, samples, [*unseen, judge], goals.min_sqnr):
            found.sqnr_db = judge.score(emit(promoted)).worst
            found.npu_cost = npu_cost(emit(start), emit(promoted), goals.target)
            return promoted
    raise CheckFailed(
        f"{source.name}: --min-sqnr {goals.min_sqnr:g} is out of reach, even with every layer in "
        "float. Ask for less, or leave out --input-type and --output-type, whose rounding counts."
    )
