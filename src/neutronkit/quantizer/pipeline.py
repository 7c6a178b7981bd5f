"""The quantizer from start to finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from neutronkit.datasets import Dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.closed_loop import select_frames, with_states
from neutronkit.evaluation.injection import can_stream
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.evaluation.sampling import few_samples_warning, finite_part, spread
from neutronkit.graph import Model, Port
from neutronkit.graph.states import states_of
from neutronkit.quantizer import summary
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import Profile
from neutronkit.quantizer.calibrate.profiler import profile_model
from neutronkit.quantizer.calibrate.survey import Survey
from neutronkit.quantizer.emit.graph import finished_model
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
from neutronkit.quantizer.results import QuantizeResult, TransformerRewrites
from neutronkit.quantizer.risks import port_warnings, risk_warnings
from neutronkit.quantizer.search.goals import Goals
from neutronkit.quantizer.search.mending import Mended, Mending, excess, is_poor
from neutronkit.quantizer.search.refinements import Refinement
from neutronkit.quantizer.search.rewrites import blocks_to_rewrite, try_rewrites
from neutronkit.quantizer.search.trials import Search
from neutronkit.tflite import write_model
from neutronkit.wording import some

__all__ = ["Goals", "Quantized", "Quantizer", "quantize_model"]

_MOST_FRAMES = 1024
_MOST_SAMPLES = 256  # for the search: more would add time and memory, and little else
_TOO_FEW = "--refine holds samples out to judge by, so it needs at least 2. Give it 100 or more."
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


def quantize_model(
    source: FloatModel,
    dataset: Dataset | None,
    options: Options,
    goals: Goals,
    profiles: Sequence[Profile] = (),
    notes: Sequence[str] = (),
) -> Quantized:
    """Quantize a model in memory. Without profiles, the data set is profiled first."""
    return Quantizer(source, dataset, options, goals, profiles, notes).finished(goals)


class Quantizer:
    """Does what no bound affects: profiling, rewrites and refinements."""

    def __init__(
        self,
        source: FloatModel,
        dataset: Dataset | None,
        options: Options,
        goals: Goals,
        profiles: Sequence[Profile] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self._source, self._options, self._goals, self._profiles = source, options, goals, profiles
        self._notes, self._warnings = [*notes, *source.notes], list[str]()
        self._search: Search | None = None
        self._refinement: Refinement | None = None
        self._transformer: TransformerRewrites | None = None
        self._survey = Survey(source.graph) if goals.refine else None
        self._outliers: dict[int, str] = {}
        self._dataset = dataset = dataset and self._profiled(dataset)
        self._calibration = calibration_from(source, self._profiles)
        self._warnings += self._calibration.warnings
        graph, histograms = source.graph, self._calibration.histograms
        if dataset and goals.refine:
            graph, histograms = even_instance_norms(source.model, histograms, dataset, options)
        self._plan = self._completed(make_plan(graph, histograms, options))
        if dataset:
            samples, spoiled = finite_part(spread(dataset, _MOST_SAMPLES))
            if profiles:  # otherwise profiling has said the same of these samples
                self._warnings += [*spoiled, *few_samples_warning(len(samples))]
            self._search = Search(source.model.with_main(graph), self._plan, samples, goals)
            self._rewrite(self._search)
            self._refine(self._search)

    def finished(self, goals: Goals) -> Quantized:
        """Mended as far as these goals ask. Only their verdict and their bounds may be new."""
        search = self._search
        if search is None or goals.evaluate is None:
            return self._result(Mended(self.plan))
        first = goals.evaluate(finished_model(self._source.model, search.plan), True)
        if goals.mend and is_poor(first) and (other := self._without_outliers()):
            second = goals.evaluate(finished_model(self._source.model, other.plan), True)
            if excess(second) < excess(first) / 2:
                return other._mended(goals, second)
        return self._mended(goals, first)

    @property
    def plan(self) -> Plan:
        return self._search.plan if self._search else self._plan

    def _profiled(self, dataset: Dataset) -> Dataset:
        self._notes += dataset.notes
        self._warnings += dataset.warnings
        dataset = with_states(self._source.model, with_finite_masks(dataset, self._source.graph))
        dataset = select_frames(dataset, _MOST_FRAMES)
        if not self._profiles:
            taken = profile_model(self._source, dataset, survey=self._survey)
            self._profiles, self._outliers = [taken.profile], taken.outliers
            self._warnings += taken.warnings
        return dataset

    def _completed(self, plan: Plan) -> Plan:
        goals = self._goals
        plan = tie_states(with_port_ranges(plan, goals.metric), states_of(self._source.model))
        if goals.refine or goals.mend:
            plan = with_output_headroom(plan, goals.metric)
        return with_float_tails(plan)

    def _rewrite(self, search: Search) -> None:
        blocks = blocks_to_rewrite(search.model.main, self._options)
        if blocks and search.fitting:
            self._transformer, notes = try_rewrites(search, blocks, self._completed)
            self._notes += notes
        elif blocks:
            self._notes.append("rewriting a transformer needs at least 2 samples.")

    def _refine(self, search: Search) -> None:
        if self._goals.refine or self._goals.evaluate:
            search.start_budget()
        if self._goals.refine:
            if not search.fitting:
                raise NeutronKitError(_TOO_FEW)
            self._refinement = Refinement(search, self._survey)
            self._refinement.run()
            self._notes += [_NOT_FITTED] * (not can_stream(search.plan.graph))

    def _without_outliers(self) -> "Quantizer | None":
        """One such sample makes every range too wide. But it may be the event that matters."""
        if not (self._dataset and self._outliers):
            return None
        usual = self._dataset.subset(
            i for i in range(len(self._dataset)) if i not in self._outliers
        )
        note = (
            f"calibration left out {some(list(self._outliers.values()))}, on which the model's "
            "values are far larger than on the other samples."
        )
        return Quantizer(self._source, usual, self._options, self._goals, (), [*self._notes, note])

    def _mended(self, goals: Goals, first: EvaluateResult) -> Quantized:
        assert self._search is not None
        return self._result(Mending(self._search, self._refinement, goals).run(first))

    def _result(self, mended: Mended) -> Quantized:
        plan, search, evaluation = mended.plan, self._search, mended.evaluation
        warnings = [*self._warnings, *port_warnings(plan)]
        warnings += [clash_warning(c) for c in find_clashes(plan) if c.tail or not search]
        if search is None:  # with samples, the caller measures the result instead
            warnings += risk_warnings(plan, self._calibration.histograms)
        sqnr_db = evaluation.sqnr_db if evaluation else math.nan
        if search and self._refinement and not evaluation:
            sqnr_db = search.plain_sqnr(plan)
        model = finished_model(self._source.model, plan)
        result = QuantizeResult(
            write_model(model),
            type_name(self._options.scheme.variable_type),
            tuple(map(Port.of, model.main.inputs)),
            tuple(map(Port.of, model.main.outputs)),
            self._calibration.inputs,
            summary.quantized_operators(plan),
            summary.exceptions(plan),
            steps=self._refinement.steps if self._refinement else (),
            sqnr_db=None if math.isnan(sqnr_db) else sqnr_db,
            notes=(*dict.fromkeys(self._notes), *mended.notes, *summary.float_port_notes(plan)),
            warnings=tuple(dict.fromkeys(warnings)),
            tried=mended.tried,
            evaluation=evaluation,
            transformer=self._transformer,
            max_latency=search.budget_ms if search and math.isfinite(search.budget_ms) else None,
            needs_latency=mended.needs_ms,
        )
        return Quantized(model, self._profiles, result)
