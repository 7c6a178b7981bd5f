"""The moves that rewrite attention, norms and GELU. Each must leave the float model equal."""

import math
from collections.abc import Callable
from functools import lru_cache

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.workload import affordable, effort
from neutronkit.graph import Graph, Tensor
from neutronkit.progress import task, track
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import Step, TransformerRewrites
from neutronkit.quantizer.search.trials import Choice, Search, Trial
from neutronkit.quantizer.transformers.calibration import plan_for
from neutronkit.quantizer.transformers.draft import Pin
from neutronkit.quantizer.transformers.gelu import spell_gelu
from neutronkit.quantizer.transformers.recipe import (
    Blocks,
    Candidate,
    Rewrite,
    multiplications,
    rewritten,
)
from neutronkit.tflite.quant_rules import INT8

Names = frozenset[str]

_ONLY_WEIGHTS = {Rewrite.ROTATION.value, Rewrite.BALANCE.value}  # these may add no operator
_CLEAR_GAIN_DB = 6.0
_LEAST_SAVING = 0.05  # that is worth 0.2 dB, and a trial cannot measure less
_EQUAL_DB = 55.0  # float32 rounding, after a deep model has amplified it
_EQUAL_WITH_GELU_DB = 30.0  # the erf form is only approximated
_MOST_VERIFIED, _FEWEST_FOR_TRIALS, _MOST_FOR_TRIALS = 2, 2, 16  # samples
_NOT_EQUAL = (
    "the rewrites for transformers were dropped: in float, they did not give this model's outputs."
)


def blocks_to_rewrite(graph: Graph, options: Options) -> Blocks | None:
    """None with other types, with scales that the model brought, or with norms kept in float."""
    float_norms = any(w.lower().replace("_", "") == "layernorm" for w in options.except_types)
    is_wanted = options.rewrite_transformers and options.scheme.variable_type == INT8
    if not is_wanted or float_norms or any(tensor.quant for tensor in graph.tensors()):
        return None
    return Blocks.of(graph)


def try_rewrites(
    search: Search, blocks: Blocks, completed: Callable[[Plan], Plan]
) -> tuple[TransformerRewrites | None, list[str]]:
    """What was rewritten, or else a note on why nothing was."""
    with task("Rewriting attention and norms"):
        rewriter, note = _Rewriter(search, blocks, completed), _NOT_EQUAL
        if search.fitting.is_random and rewriter.is_equal(rewriter.everything):
            # Trials on noise decide nothing, and real samples most often keep all.
            search.plan = rewriter.plan(rewriter.candidate(rewriter.everything))
            return rewriter.summary(rewriter.everything, (), math.nan, math.nan), []
        chosen, steps, trial = rewriter.choose()
        if trial:
            before_db, after_db = search.best.score.typical, trial.score.typical
            if search.accept(trial):
                return rewriter.summary(chosen, steps, before_db, after_db), []
            note = (
                f"the rewrites for transformers were dropped: they gave {after_db:.1f} dB, and the "
                f"model as it is {before_db:.1f} dB."
            )
        # GELU can go onto the NPU even where the norms and attention are better left as they are.
        if rewriter.gelu_alone:
            search.accept(search.trial(rewriter.plan(rewriter.gelu_alone)))
        return None, [note]


class _Rewriter:
    def __init__(self, search: Search, blocks: Blocks, completed: Callable[[Plan], Plan]) -> None:
        self._search, self._blocks, self._completed = search, blocks, completed
        self._plain, model = search.plan, search.model
        self._moves = [rewrite.value for rewrite in Rewrite if blocks.allows(rewrite)]
        self.everything = frozenset(self._moves)
        self._fitting = search.fitting.at_most(8 * affordable(model.main, 4))
        few = min(affordable(2 * effort(model.main), _FEWEST_FOR_TRIALS), _MOST_FOR_TRIALS)
        self._few = self._fitting.at_most(few)
        measured = blocks.measure(model, self._fitting)

        @lru_cache(maxsize=2)  # the best so far and its rival, each with a copy of the weights
        def candidate(names: Names) -> Candidate:
            return rewritten(blocks, measured, frozenset(map(Rewrite, names)))

        self.candidate = candidate
        verified, pins = self._few.at_most(min(few // 2, _MOST_VERIFIED)), dict[Tensor, Pin]()
        self._original = self._reference = Judge(model, verified)
        self.gelu_alone: Candidate | None = None
        spelled = spell_gelu(blocks.graph, pins)
        if pins and self._original.score(spelled).worst >= _EQUAL_WITH_GELU_DB:
            self._reference = Judge(model.with_main(spelled), verified)
            self.gelu_alone = Candidate(spelled, pins)
        self._float_db: dict[Names, float] = {}

    def choose(self) -> tuple[Names, tuple[Step, ...], Trial | None]:
        """Start from all, and leave each out in turn: one's gain is too small to measure alone.

        Where they clearly help, one stays without a trial if leaving it out could save little.
        The result has no trial if no choice leaves the float model equal.
        """
        choice, untried = Choice(self._search, self._quick_plan, self._moves), list[Step]()
        clear_db = self._search.best.merit + _CLEAR_GAIN_DB
        helps = choice.trial is not None and choice.trial.merit >= clear_db
        for move in track(self._moves, "Choosing rewrites"):
            if self._finds_nothing(choice.chosen, move):
                continue
            if not helps or self._saving(choice.chosen, move) >= _LEAST_SAVING:
                choice.toggle([move], f"Trying without {move}")
            else:
                untried.append(Step(move, math.nan, kept=True))
        steps = [*choice.steps(accepted=True), *untried]
        steps.sort(key=lambda step: self._moves.index(step.name))
        chosen, trial = choice.chosen, choice.trial if self.is_equal(choice.chosen) else None
        if trial and len(self._few) < len(self._fitting):
            trial = self._search.trial(self.plan(self.candidate(chosen)))
        return chosen, tuple(steps), trial

    def is_equal(self, names: Names) -> bool:
        if names not in self._float_db:
            self._float_db[names] = self._reference.score(self.candidate(names).graph).worst
        return not self._float_db[names] < _EQUAL_DB

    def plan(self, candidate: Candidate, samples: Dataset | None = None) -> Plan:
        samples = samples or self._fitting
        return self._completed(plan_for(candidate, self._search.model, self._plain, samples))

    def summary(
        self, chosen: Names, steps: tuple[Step, ...], before_db: float, after_db: float
    ) -> TransformerRewrites:
        graph, float_db = self.candidate(chosen).graph, self._float_db[chosen]
        added = multiplications(graph) / max(multiplications(self._search.model.main), 1) - 1
        return TransformerRewrites(
            attention_blocks=len(self._blocks.attention),
            norms=len(self._blocks.norms),
            steps=steps,
            added_multiplications_percent=100 * added,
            float_sqnr_db=self._original.score(graph).worst if self.gelu_alone else float_db,
            sqnr_before_db=before_db,
            sqnr_after_db=after_db,
        )

    def _finds_nothing(self, chosen: Names, move: str) -> bool:
        return move not in _ONLY_WEIGHTS and self._saving(chosen, move) == 0

    def _saving(self, chosen: Names, move: str) -> float:
        """The share of the operators or of the arithmetic, if that is more, that the move adds."""
        if move == Rewrite.BALANCE.value:
            return 0.0
        now, without = (self.candidate(names).graph for names in (chosen, chosen - {move}))
        return max(1 - len(without.ops) / len(now.ops), 1 - effort(without) / effort(now))

    def _quick_plan(self, names: Names) -> Plan | None:
        """None if the float model changes. A part of an equal set is checked only if it wins."""
        is_part = any(names <= other and self.is_equal(other) for other in self._float_db)
        is_sound = is_part or self.is_equal(names)
        return self.plan(self.candidate(names), self._few) if is_sound else None
