"""The moves that rewrite attention, norms and GELU. Each must leave the float model equal."""

from collections.abc import Callable
from weakref import WeakValueDictionary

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
_VERIFIED = 2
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
    model, plain = search.model, search.best
    fitting = search.fitting.at_most(8 * affordable(model.main, 4))
    few, verified = fitting.at_most(affordable(model.main, 4) // 2 + 2), fitting.at_most(_VERIFIED)
    pins: dict[Tensor, Pin] = {}
    spelled = model.with_main(spell_gelu(blocks.graph, pins))
    original, with_gelu = Judge(model, verified), Judge(spelled, verified)
    gelu_is_close = original.score(spelled.main).worst >= _EQUAL_WITH_GELU_DB
    measured = blocks.measure(model, fitting)
    plans = WeakValueDictionary[object, Plan]()  # each holds a copy of the weights

    def candidate(names: frozenset[str]) -> Candidate:
        return rewritten(blocks, measured, frozenset(map(Rewrite, names)))

    def is_equal(graph: Graph) -> bool:
        if gelu_is_close and with_gelu.score(graph).worst >= _EQUAL_DB:
            return True
        return original.score(graph).worst >= _EQUAL_DB

    def apply(names: frozenset[str]) -> Plan | None:
        new = candidate(names)
        # A rewrite that adds no operator found nothing to do.
        key = len(new.graph.ops), names & {rewrite.value for rewrite in _ONLY_WEIGHTS}
        if (plan := plans.get(key)) is None and is_equal(new.graph):
            plan = plans[key] = completed(plan_for(new, model, plain.plan, few))
        return plan

    moves = [rewrite.value for rewrite in Rewrite if blocks.allows(rewrite)]
    choice = Choice(search, apply, moves)
    choice.toggle(moves, "Choosing rewrites")
    forms = [candidate(choice.chosen)] if choice.trial else []
    # GELU can go onto the NPU even where the norms and attention are better left as they are.
    forms += [Candidate(spelled.main, pins)] * (gelu_is_close and bool(pins))
    note = _NOT_EQUAL
    for best in forms:
        trial = search.trial(completed(plan_for(best, model, plain.plan, fitting)))
        if search.accept(trial):
            break
        if choice.trial and best is forms[0]:
            note = (
                f"the rewrites for transformers were dropped: they gave {trial.score.typical:.1f} "
                f"dB, and the model as it is {plain.score.typical:.1f} dB."
            )
    if search.best is plain or best.graph is spelled.main:
        return None, [note]
    added = multiplications(best.graph) / max(multiplications(model.main), 1) - 1
    return TransformerRewrites(
        attention_blocks=len(blocks.attention),
        norms=len(blocks.norms),
        steps=choice.steps(accepted=True),
        added_multiplications_percent=100 * added,
        float_sqnr_db=original.score(best.graph).worst,
        sqnr_before_db=plain.score.typical,
        sqnr_after_db=trial.score.typical,
    ), []
