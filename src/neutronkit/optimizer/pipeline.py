"""The order in which the rewrites run."""

from collections import Counter
from dataclasses import replace

from neutronkit.errors import FORESEEN, InternalError
from neutronkit.graph import (
    Editor,
    Graph,
    InvalidGraph,
    Op,
    Replacement,
    Rule,
    Skip,
    rewrite,
    verify,
)
from neutronkit.optimizer import (
    activations,
    affine,
    arithmetic,
    attention,
    matmul,
    moves,
    normalization,
    padding,
    rank,
    slices,
    upsampling,
    vector_norms,
)
from neutronkit.optimizer.aliasing import copy_before_overwriting
from neutronkit.optimizer.constants import fold_constants
from neutronkit.optimizer.duplicates import merge_duplicates
from neutronkit.optimizer.layout import choose_layouts
from neutronkit.optimizer.scope import close_batch, hidden, unsafe_ops

_MAX_LAYOUT_ROUNDS = 4


def _for_integers(rule: Rule) -> Rule:
    """A rule that reorders a sum, limited to where that changes no bit."""

    def apply(editor: Editor, op: Op) -> Replacement:
        return Skip("floats would round") if op.inputs[0].is_float else rule.apply(editor, op)

    return replace(rule, apply=apply)


_TIDY = [fold_constants, *moves.RULES, *slices.RULES]
_EXACT = [
    *_TIDY,
    *padding.RULES,
    *matmul.EXACT_RULES,
    activations.fuse_activation,
    moves.sink_move,
    upsampling.repeat_by_resizing,
]
# Formulas are recognised first, before any part of them is folded into a neighbour.
_FORMULAS = [
    *arithmetic.RULES,
    activations.merge_clamps,
    activations.recognize_activation,
    vector_norms.divide_by_length,
]
_RECOGNIZE = [*_TIDY, *normalization.RULES, *_FORMULAS, moves.sink_move]
_FOLD = [
    *arithmetic.RULES,
    *affine.RULES,
    *_EXACT,
    *matmul.RULES,
    activations.merge_clamps,
    activations.share_one_slope,
    attention.scale_before_matmul,
    moves.fold_shuffle_into_weights,
    moves.reduce_before_transposing,
]
_FINISH = [fold_constants, moves.merge_reshapes, activations.shape_slopes_as_one_sample]


def is_quantized(graph: Graph) -> bool:
    return any(tensor.is_quantized for tensor in graph.tensors())


def optimize(graph: Graph, *, exact: bool | None = None) -> Counter[str]:
    """Rewrite `graph` in place, and return how often each rewrite applied.

    With `exact`, every output bit stays as TFLite's reference kernels give it. Otherwise float
    results may round differently. By default, quantized graphs are rewritten exactly.
    """
    if exact is None:
        exact = is_quantized(graph)
    close_batch(graph)
    was_valid = _is_valid(graph)
    try:
        return _optimize(graph, exact)
    except InvalidGraph as error:
        if not was_valid:
            raise
        raise InternalError("in the optimizer", f"it left an invalid graph: {error}") from error
    except FORESEEN:
        raise
    except Exception as error:
        raise InternalError("in the optimizer", error) from error


def _is_valid(graph: Graph) -> bool:
    try:
        verify(graph, shapes=False)
    except InvalidGraph:
        return False
    return True


def _optimize(graph: Graph, exact: bool) -> Counter[str]:
    applied: Counter[str] = Counter()
    with hidden(unsafe_ops(graph)):
        if exact:
            applied += _simplify(
                graph, [*_EXACT, _for_integers(moves.fold_shuffle_into_weights)], exact
            )
        else:
            applied += _rewrite_until_stable(graph, _RECOGNIZE)
            applied += _simplify(graph, _FOLD, exact)
            applied += _rewrite_until_stable(
                graph, [attention.project_queries_with_keys, *moves.RULES]
            )
        applied += _rewrite_until_stable(graph, [*_FINISH, *rank.rules(exact)])
        applied += Counter(copy_before_overwriting=copy_before_overwriting(graph))
    return applied


def recognize_formulas(graph: Graph) -> None:
    """Only merge float elementwise operators, in place. Every tensor that stays keeps its value."""
    with hidden(unsafe_ops(graph)):
        rewrite(graph, _FORMULAS, shapes=False)


def _simplify(graph: Graph, rules: list[Rule], exact: bool) -> Counter[str]:
    applied = _rewrite_until_stable(graph, rules)
    for _ in range(_MAX_LAYOUT_ROUNDS):
        regions = choose_layouts(graph, exact)
        if not regions:
            break
        applied += (
            Counter(choose_layouts=regions)
            + _rewrite_until_stable(graph, _TIDY)
            + _rewrite_until_stable(graph, rules)
        )
    return applied


def _rewrite_until_stable(graph: Graph, rules: list[Rule]) -> Counter[str]:
    applied = Counter(merge_duplicates=merge_duplicates(graph))
    while True:
        applied += rewrite(graph, rules, shapes=False)
        merged = merge_duplicates(graph)
        if not merged:
            return applied
        applied["merge_duplicates"] += merged
