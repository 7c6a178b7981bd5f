"""The moves that rewrite attention, norms and GELU. Each must leave the float model equal."""

from collections.abc import Callable
from weakref import WeakValueDictionary

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.workload import affordable
from neutronkit.graph import Graph, Tensor
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.results import TransformerRewrites
from neutronkit.quantizer.search.trials import Choice, Search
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

_ONLY_WEIGHTS = {Rewrite.ROTATION, Rewrite.BALANCE}  # these may add no operator
_EQUAL_DB = 55.0  # float32 rounding, after a deep model has amplified it
_EQUAL_WITH_GELU_DB = 30.0  # the erf form is only approximated
_VERIFIED, _MOST_FOR_TRIALS = 2, 16  # samples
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
    """Start from all, and leave each out in turn: one rewrite's gain is too small to measure alone.

    Returns what was rewritten, or else a note on why nothing was.
    """
    rewriter, plain, note = _Rewriter(search, blocks, completed), search.best, _NOT_EQUAL
    moves = [rewrite.value for rewrite in Rewrite if blocks.allows(rewrite)]
    choice = Choice(search, rewriter.quick_plan, moves)
    choice.toggle(moves, "Choosing rewrites")
    best = rewriter.candidate(choice.chosen)
    if choice.trial and rewriter.is_equal(best.graph):
        trial = search.trial(rewriter.plan(best))
        before_db, after_db = plain.score.typical, trial.score.typical
        if search.accept(trial):
            added = multiplications(best.graph) / max(multiplications(search.model.main), 1) - 1
            summary = TransformerRewrites(
                attention_blocks=len(blocks.attention),
                norms=len(blocks.norms),
                steps=choice.steps(accepted=True),
                added_multiplications_percent=100 * added,
                float_sqnr_db=rewriter.original.score(best.graph).worst,
                sqnr_before_db=before_db,
                sqnr_after_db=after_db,
            )
            return summary, []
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
        self._blocks, self._completed = blocks, completed
        self._model = model = search.model
        self._plain = search.plan
        self._fitting = search.fitting.at_most(8 * affordable(model.main, 4))
        self._few = self._fitting.at_most(min(affordable(model.main, 4) // 2 + 2, _MOST_FOR_TRIALS))
        self._measured = blocks.measure(model, self._fitting)
        verified, pins = self._fitting.at_most(_VERIFIED), dict[Tensor, Pin]()
        self.original = self._reference = Judge(model, verified)
        self.gelu_alone: Candidate | None = None
        spelled = spell_gelu(blocks.graph, pins)
        if pins and self.original.score(spelled).worst >= _EQUAL_WITH_GELU_DB:
            self._reference = Judge(model.with_main(spelled), verified)
            self.gelu_alone = Candidate(spelled, pins)
        self._plans = WeakValueDictionary[object, Plan]()  # each holds a copy of the weights
        self._sound: frozenset[str] | None = None

    def candidate(self, names: frozenset[str]) -> Candidate:
        return rewritten(self._blocks, self._measured, frozenset(map(Rewrite, names)))

    def is_equal(self, graph: Graph) -> bool:
        return not self._reference.score(graph).worst < _EQUAL_DB

    def plan(self, candidate: Candidate, samples: Dataset | None = None) -> Plan:
        samples = samples or self._fitting
        return self._completed(plan_for(candidate, self._model, self._plain, samples))

    def quick_plan(self, names: frozenset[str]) -> Plan | None:
        """None if the float model changes. A part of a sound set is checked only if it wins."""
        new = self.candidate(names)
        if self._sound is None or not names <= self._sound:
            if not self.is_equal(new.graph):
                return None
            self._sound = names
        # A rewrite that adds no operator found nothing to do.
        key = len(new.graph.ops), names & {rewrite.value for rewrite in _ONLY_WEIGHTS}
        if (plan := self._plans.get(key)) is None:
            plan = self._plans[key] = self.plan(new, self._few)
        return plan
