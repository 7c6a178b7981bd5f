"""Finding the operators that together spell a layer normalization.

Exporters differ in the spelling, so this follows the data instead of matching one pattern:
a mean of squares goes through a square root and then scales the values that were squared.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.float_model import computed

_GLUE = (*kinds.RESHAPES, "TRANSPOSE", "BROADCAST_TO")
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV", "NEG", "POW", "MAXIMUM")
_AVERAGES = ("MEAN", "SUM")


@dataclass(frozen=True)
class LayerNorm:
    ops: frozenset[Op]
    """All of it: centring, variance, normalizing, and the learned scale and shift."""
    input: Tensor
    squares: Tensor
    variance: Tensor


def find_layer_norms(graph: Graph) -> Iterator[LayerNorm]:
    links = Links(graph)
    for op in graph.ops:
        is_root = op.kind in ("RSQRT", "SQRT") or _is_power(op, (0.5, -0.5))
        if is_root and (chain := _variance_chain(links, op)):
            centring, x = _centring(links, chain[0])
            ops = _whole(links, {*centring, *chain}, x)
            yield LayerNorm(frozenset(ops), x, chain[0].output, op.inputs[0])


def _is_power(op: Op, exponents: tuple[float, ...]) -> bool:
    exponent = op.input(1)
    constant = op.kind == "POW" and exponent.is_constant and exponent.size > 0
    return constant and float(exponent.value.flat[0]) in exponents


def _is_square(op: Op) -> bool:
    self_product = op.kind == "MUL" and op.inputs[0] is op.inputs[1]
    return self_product or op.kind in ("SQUARE", "SQUARED_DIFFERENCE") or _is_power(op, (2.0,))


def _only_source(op: Op) -> Tensor | None:
    sources = computed(op.inputs)
    return sources[0] if len(sources) == 1 else None


def _variance_chain(links: Links, root: Op) -> list[Op]:
    """The operators from a square to `root`, if an average is among them."""
    chain = [root]
    while (source := _only_source(chain[0])) and (op := links.producer(source)):
        chain.insert(0, op)
        if _is_square(op):
            return chain if any(step.kind in _AVERAGES for step in chain) else []
        if op.kind not in (*_GLUE, *_ARITHMETIC, *_AVERAGES):
            break
    return []


def _centring(links: Links, square: Op) -> tuple[list[Op], Tensor]:
    """The operators that take the mean away before squaring, and the uncentred input."""
    centre = square if square.kind == "SQUARED_DIFFERENCE" else links.producer(square.inputs[0])
    if centre is not None and centre.kind in ("SQUARED_DIFFERENCE", "SUB", "ADD"):
        for x, mean in (centre.inputs, centre.inputs[::-1]):
            chain: list[Op] = []
            at: Tensor | None = mean
            while at and (op := links.made_by(at, *_GLUE, *_ARITHMETIC, *_AVERAGES)):
                chain.append(op)
                at = _only_source(op)
                if op.kind in _AVERAGES:
                    return [centre, *chain], x
    return [], square.inputs[0]


def _whole(links: Links, statistics: set[Op], x: Tensor) -> set[Op]:
    """The operators that compute the statistics of `x`, and those that apply them."""
    members, size = set(statistics), x.size
    pending = [op.output for op in members]
    # Each value may take one learned scale and one shift. What comes after is another layer.
    learned = dict.fromkeys([x, *pending], 0)
    while pending:
        for op in links.users(pending.pop()):
            sources = computed(op.inputs)
            if op in members or not all(tensor in learned for tensor in sources):
                continue
            steps = [learned[tensor] for tensor in sources]
            if op.kind not in (*_GLUE, *_ARITHMETIC) or min(steps) >= 2:
                continue
            shifts, full = op.kind in ("ADD", "SUB"), all(t.size == size for t in sources)
            if full and (op.kind in _GLUE or (shifts and x in sources)):
                continue  # the result goes on, or into a residual connection
            members.add(op)
            learned[op.output] = max(steps) + (full and len(sources) == 1) * (2 if shifts else 1)
            pending.append(op.output)
    return members
