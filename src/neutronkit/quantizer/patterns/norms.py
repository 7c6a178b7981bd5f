"""Finding layer, RMS, instance and group normalizations.

Exporters differ in the spelling, so this follows the data: a mean of squares goes through a square
root, and then scales the values that were squared.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from neutronkit.graph import Array, Graph, Links, Op, Shape, Tensor, kinds
from neutronkit.optimizer.matching import axes_of, padded_shape
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.arithmetic import as_affine, exponent

_MOVES = (*kinds.RESHAPES, "TRANSPOSE", "BROADCAST_TO")
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV", "NEG", "POW", "MAXIMUM", "RELU")
_AVERAGES = ("MEAN", "SUM")


@dataclass(frozen=True, eq=False)
class AnyNorm:
    """A normalization in any spelling. This is enough to keep it in float."""

    ops: frozenset[Op]
    """Centring, variance, division, and the learned scale and shift."""
    input: Tensor
    squares: Tensor
    variance: Tensor
    """With epsilon added."""


@dataclass(frozen=True, eq=False)
class Norm(AnyNorm):
    """One that can be rewritten, as its formula is known. `product` gives:

    deviation / ((gain * mean_square + epsilon) ** power + root_offset)
    """

    product: Op
    deviation: Tensor
    centring: Op | None
    """The SUB that gives the deviation, if the mean is over the same axes."""
    axes: tuple[int, ...]
    mean_square: Tensor
    gain: float
    epsilon: Array
    """One number, or one for each channel."""
    power: float
    """0.5, or 1 in a model that divides by the variance itself, as LPRNet does."""
    root_offset: float

    @property
    def output(self) -> Tensor:
        """Before the learned scale and shift."""
        return self.product.output

    @property
    def centres(self) -> bool:
        return self.centring is not None

    @property
    def is_over_channels(self) -> bool:
        return self.axes == (self.deviation.rank - 1,)


def find_norms(graph: Graph) -> list[Norm]:
    return [norm for norm in find_layer_norms(graph) if isinstance(norm, Norm)]


def find_layer_norms(graph: Graph) -> Iterator[AnyNorm]:
    """All that `--quantize-operator-types-except layernorm` means: over any axes."""
    links = Links(graph)
    for root in graph.ops:
        variance = root.input(1 if root.kind == "DIV" else 0)
        is_root = exponent(root) in (0.5, -0.5) or (
            root.kind == "DIV" and variance.size < root.output.size
        )
        if is_root and (chain := _variance_chain(links, variance, root)):
            centring, x = _centring(links, chain)
            ops = frozenset(_with_scaling(links, {*centring, *chain}, x))
            found = AnyNorm(ops, x, chain[0].output, variance)
            yield _with_formula(links, found, chain) or found


def _is_square(op: Op) -> bool:
    return op.kind == "SQUARED_DIFFERENCE" or exponent(op) == 2


def _squared_mean(links: Links, op: Op) -> Tensor | None:
    """The m in Flax's variance, mean(x * x) - m * m."""
    square = links.producer(op.inputs[1]) if op.kind == "SUB" else None
    is_mean = square and exponent(square) == 2 and links.made_by(square.inputs[0], "MEAN")
    return square.inputs[0] if square and is_mean else None


def _upstream(links: Links, op: Op | None) -> Iterator[Op]:
    """From `op` backwards, for as long as each operator has one computed input."""
    while op:
        yield op
        if op.kind not in (*_MOVES, *_ARITHMETIC, *_AVERAGES):
            return
        sources = op.inputs[:1] if _squared_mean(links, op) else computed(op.inputs)
        op = links.producer(sources[0]) if len(sources) == 1 else None


def _variance_chain(links: Links, variance: Tensor, root: Op) -> list[Op]:
    """The operators from a square to `root`, if an average is among them."""
    chain = [root]
    for op in _upstream(links, links.producer(variance)):
        if exponent(op) in (0.5, -0.5):
            break  # a root of its own
        chain.insert(0, op)
        if _is_square(op):
            return chain if any(step.kind in _AVERAGES for step in chain) else []
    return []


def _centring(links: Links, chain: list[Op]) -> tuple[list[Op], Tensor]:
    """The operators that subtract the mean, and the input before that."""
    square = chain[0]
    for op in chain:
        if mean := _squared_mean(links, op):
            return [*filter(None, map(links.producer, (mean, op.inputs[1])))], square.inputs[0]
    centre = _difference(links, square)
    for x, mean in (centre.inputs, centre.inputs[::-1]) if centre else ():
        ops = [centre] if centre else []
        for op in _upstream(links, links.producer(mean)):
            ops.append(op)
            if op.kind in _AVERAGES:
                return ops, x
    return [], square.inputs[0]


def _difference(links: Links, square: Op) -> Op | None:
    if square.kind == "SQUARED_DIFFERENCE":
        return square
    return links.made_by(links.before_reshapes(square.inputs[0]), "SUB", "ADD")


def _with_scaling(links: Links, statistics: set[Op], x: Tensor) -> set[Op]:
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
            if op.kind == "RELU" or op.kind not in (*_MOVES, *_ARITHMETIC) or min(steps) >= 2:
                continue
            shifts, full = op.kind in ("ADD", "SUB"), all(t.size == size for t in sources)
            if full and (op.kind in _MOVES or (shifts and x in sources)):
                continue  # the result goes on, or into a residual connection
            members.add(op)
            learned[op.output] = max(steps) + (full and len(sources) == 1) * (2 if shifts else 1)
            pending.append(op.output)
    return members


def _with_formula(links: Links, found: AnyNorm, chain: list[Op]) -> Norm | None:
    *steps, root = chain[1:]
    mean, *steps = (op for op in steps if op.kind not in kinds.RESHAPES)
    division, terms = _division(links, root), _variance_terms(links, mean, steps)
    if not (division and terms):
        return None
    product, deviation, scale, root_offset = division
    pairs = enumerate(zip(deviation.shape, padded_shape(scale, deviation.rank), strict=True))
    axes = tuple(axis for axis, (size, kept) in pairs if size != kept)
    if not (axes and _averages(mean, deviation.shape, axes) and _squares(links, chain, deviation)):
        return None
    centring = links.made_by(deviation, "SUB")
    centring = centring if centring and _subtracts_mean(links, centring, scale, axes) else None
    x, power = centring.inputs[0] if centring else deviation, 1.0 if root is product else 0.5
    formula = product, deviation, centring, axes, *terms, power, root_offset
    return Norm(found.ops | {product}, x, found.squares, found.variance, *formula)


def _variance_terms(links: Links, mean: Op, steps: list[Op]) -> tuple[Tensor, float, Array] | None:
    """The mean square, gain and epsilon, from the operators between the average and the root."""
    mean_square, gain, epsilon = mean.output, 1.0, np.zeros(())
    for op in steps:
        if (op.kind == "RELU" or _squared_mean(links, op)) and gain == 1 and not epsilon.any():
            mean_square = op.output
        elif affine := as_affine(op):
            gain, epsilon = gain * affine.gain, epsilon * affine.gain + affine.offset
        elif op.kind == "ADD" and op.input(1).is_constant and op.input(1).rank == 1:
            epsilon = epsilon + op.inputs[1].value
        else:
            return None
    fits = mean.kind == "MEAN" and gain > 0 and epsilon.min() >= 0
    return (mean_square, gain, epsilon) if fits else None


def _squares(links: Links, chain: list[Op], deviation: Tensor) -> bool:
    """Whether the chain squares this tensor, or its twin: Keras and Flax centre twice."""
    square, centring = chain[0], links.made_by(deviation, "SUB")
    x, centred = square.inputs[0], centring.inputs if centring else None
    if means := [mean for op in chain if (mean := _squared_mean(links, op))]:
        return centred == [x, *means]
    twin = _difference(links, square)
    if twin and twin.kind != "ADD" and twin.inputs == centred:
        return True
    return twin is not square and links.before_reshapes(deviation) is links.before_reshapes(x)


def _division(links: Links, root: Op) -> tuple[Op, Tensor, Tensor, float] | None:
    """The operator that divides by the root, its two inputs, and what is added to the root."""
    if root.kind == "DIV":
        x, scale = root.inputs
        return (root, x, scale, 0.0) if x.shape == root.output.shape else None
    scale, offset, kind = root.output, 0.0, "DIV" if exponent(root) == 0.5 else "MUL"
    while op := links.only_user(scale):
        if op.kind == kind and len(set(computed(op.inputs))) == 2:
            x = op.inputs[1] if kind == "MUL" and op.inputs[0] is scale else op.inputs[0]
            return (op, x, scale, offset) if x is not scale and x.shape == op.output.shape else None
        if kind == "DIV" and (affine := as_affine(op)) and affine.gain == 1:
            offset += affine.offset
        elif op.kind not in kinds.RESHAPES:
            break
        scale = op.output
    return None


def _subtracts_mean(links: Links, op: Op, scale: Tensor, axes: Collection[int]) -> bool:
    x, centre = op.inputs
    mean = links.made_by(links.before_reshapes(centre), "MEAN")
    fits = op.activation == "NONE" and centre.shape == scale.shape
    return bool(fits and mean and mean.inputs[0] is x and _averages(mean, x.shape, axes))


def _averages(mean: Op, shape: Shape, axes: Collection[int]) -> bool:
    """Whether it averages the same elements as these axes would. Its input may be reshaped."""

    def runs(shape: Shape, axes: Collection[int]) -> list[tuple[bool, int]]:
        groups = groupby((at for at, size in enumerate(shape) if size > 1), axes.__contains__)
        return [(reduced, math.prod(shape[at] for at in run)) for reduced, run in groups]

    x, own = mean.inputs
    return own.is_constant and runs(x.shape, axes_of(own, x.rank)) == runs(shape, axes)
