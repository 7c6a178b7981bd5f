"""Choosing the rewrites: each must leave the float model equal, and make the INT8 one better."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.sampling import finite_part
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Graph, Model
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step, TransformerRewrites
from neutronkit.quantizer.transformers.calibration import plan_for
from neutronkit.quantizer.transformers.gelu import spell_gelu
from neutronkit.quantizer.transformers.recipe import (
    Blocks,
    Candidate,
    Rewrite,
    multiplications,
    rewritten,
)
from neutronkit.targets import Target
from neutronkit.targets.forecast import forecast
from neutronkit.tflite.quant_rules import INT8

MOST_ADDED = 0.25
"""Of the original's multiplications."""
_COSTLY = (Rewrite.ROTATION, Rewrite.PROBABILITIES, Rewrite.NEURONS)  # the most needed first
_ONLY_WEIGHTS = (Rewrite.ROTATION, Rewrite.BALANCE)  # these may add no operator
_EQUAL_DB = 55.0  # float32 rounding, after a deep model has amplified it
_EQUAL_WITH_GELU_DB = 30.0  # the erf form is only approximated
_USABLE_DB, _SOUND_DB, _MUCH_BETTER_DB = 10.0, 24.0, 3.0
_HELD_OUT = 4  # one sample in this many, as in refinement
_VERIFIED = 2
# The work that each use of the samples may take, and the fewest and most samples for it.
_CALIBRATION, _TRIAL = (8e11, 32, 192), (6e10, 4, 24)
_NOT_EQUAL = (
    "the rewrites for transformers were dropped: in float, they did not give this model's outputs."
)


@dataclass(frozen=True)
class Rewritten:
    plan: Plan
    """The one that was given, if nothing was rewritten."""
    summary: TransformerRewrites | None = None
    notes: tuple[str, ...] = ()


def rewrite_transformer(
    model: Model, plain: Plan, dataset: Dataset, target: Target, metric: Metric | None
) -> Rewritten:
    """A plan for the rewritten model, if it is a transformer and that is better than `plain`."""
    blocks = Blocks.of(model.main) if _is_wanted(model.main, plain) else None
    if blocks is None:
        return Rewritten(plain)
    samples, _ = finite_part(dataset.at_most(_CALIBRATION[2] * _HELD_OUT // (_HELD_OUT - 1)))
    if len(samples) < 2:
        return Rewritten(plain, notes=("rewriting a transformer needs at least 2 samples.",))
    search = _Search(model, blocks, plain, samples, metric)
    best, steps = search.run()
    if best is None:
        return Rewritten(plain, notes=(_NOT_EQUAL,))
    plan = plan_for(best, model, plain, search.fitting)
    before, after = emit(plain), emit(plan)
    before_db, after_db = search.decibels(before), search.decibels(after)
    on_cpu = [len(forecast(graph, target).cpu_operators) for graph in (before, after)]
    # Getting onto the NPU is worth some noise, but not the model's use.
    usable_db = _USABLE_DB
    if before_db > _SOUND_DB and any(
        op.kind == "SOFTMAX" and op.output.is_float for op in before.ops
    ):
        usable_db = _SOUND_DB  # a long softmax in float was all that the model needed
    bearable = after_db > min(usable_db, before_db - _MUCH_BETTER_DB)
    if not (after_db > before_db or (on_cpu[1] < on_cpu[0] and bearable)):
        note = (
            f"the rewrites for transformers were dropped: they gave {after_db:.1f} dB, and the "
            f"model as it is {before_db:.1f} dB."
        )
        return Rewritten(plain, notes=(note,))
    summary = TransformerRewrites(
        attention_blocks=len(blocks.attention),
        norms=len(blocks.norms),
        steps=tuple(steps),
        added_multiplications_percent=100 * search.added(best),
        float_sqnr_db=search.float_sqnr(best),
        sqnr_before_db=before_db,
        sqnr_after_db=after_db,
    )
    return Rewritten(plan, summary, search.notes)


def _is_wanted(graph: Graph, plain: Plan) -> bool:
    """Not with other types, with scales that the model brought, or with norms asked to be float."""
    options = plain.options
    float_norms = any(w.lower().replace("_", "") == "layernorm" for w in options.except_types)
    return (
        options.rewrite_transformers
        and options.scheme.variable_type == INT8
        and not float_norms
        and not any(tensor.quant for tensor in graph.tensors())
    )


class _Search:
    def __init__(
        self, model: Model, blocks: Blocks, plain: Plan, samples: Dataset, metric: Metric | None
    ) -> None:
        def affordable(some: Dataset, work: float, fewest: int, most: int) -> Dataset:
            return some.at_most(min(max(int(work / effort(model.main)), fewest), most))

        fitting, held_out = samples.split(max(1, len(samples) // _HELD_OUT))
        self.fitting = affordable(fitting, *_CALIBRATION)
        self.notes: tuple[str, ...] = ()
        self._model, self._blocks, self._plain = model, blocks, plain
        self._trial = affordable(self.fitting, *_TRIAL)
        self._judge = Judge(model, affordable(held_out, *_TRIAL), metric)
        self._measured = blocks.measure(model, self.fitting)
        self._original = Judge(model, held_out.at_most(_VERIFIED))
        spelled = spell_gelu(blocks.graph, {})
        self._spelled = Judge(model.with_main(spelled), held_out.at_most(_VERIFIED))
        self._gelu_is_close = self._original.reaches(spelled, _EQUAL_WITH_GELU_DB)

    def run(self) -> tuple[Candidate | None, list[Step]]:
        """Start from all, and leave each out in turn: alone, none shows through the noise."""
        if not self._gelu_is_close:
            return None, []
        chosen, best = self._within_budget()
        score = self._score(best) if self._is_equal(best) else None
        steps = []
        for rewrite in (rewrite for rewrite in Rewrite if rewrite in chosen):
            if not self._blocks.allows(rewrite):
                continue
            without = rewritten(self._blocks, self._measured, chosen - {rewrite})
            if rewrite not in _ONLY_WEIGHTS and len(without.graph.ops) == len(best.graph.ops):
                continue  # it found nothing to do
            other = self._score(without)
            kept = (score is not None and score > other) or not self._is_equal(without)
            if score is not None:
                steps.append(Step(rewrite.value, score - other, kept))
            if not kept:
                chosen, best, score = chosen - {rewrite}, without, other
        return (None if score is None else best), steps

    def _within_budget(self) -> tuple[frozenset[Rewrite], Candidate]:
        for left_out in _subsets(_COSTLY):
            chosen = frozenset(Rewrite) - left_out
            candidate = rewritten(self._blocks, self._measured, chosen)
            if self.added(candidate) < MOST_ADDED:
                break
        if left_out:
            names = " and ".join(repr(each.value) for each in _COSTLY if each in left_out)
            self.notes = (
                f"{names} was left out, to add less than {MOST_ADDED:.0%} to the multiplications.",
            )
        return chosen, candidate

    def added(self, candidate: Candidate) -> float:
        return multiplications(candidate.graph) / max(multiplications(self._model.main), 1) - 1

    def float_sqnr(self, candidate: Candidate) -> float:
        return self._original.score(candidate.graph).worst

    def decibels(self, quantized: Graph) -> float:
        return self._judge.score(quantized, with_card=False).typical

    def _is_equal(self, candidate: Candidate) -> bool:
        return self._spelled.reaches(candidate.graph, _EQUAL_DB)

    def _score(self, candidate: Candidate) -> float:
        return self.decibels(emit(plan_for(candidate, self._model, self._plain, self._trial)))


def _subsets(rewrites: tuple[Rewrite, ...]) -> Iterator[frozenset[Rewrite]]:
    """From none to all, such that an earlier one is taken only after every mix of later ones."""
    for taken in product((False, True), repeat=len(rewrites)):
        yield frozenset(rewrite for rewrite, take in zip(rewrites, taken, strict=True) if take)
