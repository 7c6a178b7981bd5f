"""The residual stream's sums, with the error of each rounding carried beside them.

Every addition rounds the stream, and over dozens of layers that is most of a model's noise. But
if the totals before and after lie on one grid, their difference is exact, and what it lacks of the
addend is the rounding error. This is Kahan's compensated summation. In float the error is 0. In
INT8 it is a second tensor with far finer steps, which the norms read together with the total.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.quantizer.calibrate.ranges import Range, quant_for
from neutronkit.quantizer.transformers.draft import Draft, resolve, scaled
from neutronkit.tflite.quant_rules import INT8

_HEADROOM = 1.3  # a total that is clipped loses more than the error can hold
_ONE_ERROR = 1.3  # steps: one rounding, on a chip that may round the other way
_MANY_ERRORS = 1.8  # six standard deviations of one rounding


@dataclass(frozen=True)
class Sum:
    """A tensor of a stream, as addends of one shape."""

    branches: tuple[Tensor, ...] = ()
    """Addends that are still to be multiplied by `scale`."""
    parts: tuple[Tensor, ...] = ()
    error: Tensor | None = None
    """The rounding error of the only part."""
    scale: Tensor | None = None
    """The factor by which each stored token is multiplied."""
    scale_in_samples: Array | float = 1.0
    """That factor's approximate value for each token of the samples."""

    def __add__(self, other: "Sum") -> "Sum":
        stream, branch = (self, other) if self.parts else (other, self)
        return replace(stream, branches=(*stream.branches, *branch.branches, *branch.parts))

    def map(self, move: Callable[[Tensor], Tensor]) -> "Sum":
        branches, parts = tuple(map(move, self.branches)), tuple(map(move, self.parts))
        return replace(self, branches=branches, parts=parts, error=self.error and move(self.error))

    def rounded(self, d: Draft) -> Tensor:
        """As one tensor. The smaller addends come first, as their sum rounds less."""
        errors = [] if self.error is None else [self.error]
        return d.total([*errors, *self.branches, *self.parts])

    def times(self, d: Draft, factor: Tensor) -> "Sum":
        """With the parts and their error multiplied by a factor for each token."""
        parts = tuple(times(d, part, factor) for part in self.parts)
        if self.error is None:
            return replace(self, parts=parts)
        pins = d.pins[self.error], d.pins[factor]
        error = d.pinned(
            times(d, self.error, factor),
            lambda seen: scaled(resolve(pins[0], seen), resolve(pins[1], seen).high),
        )
        return replace(self, parts=parts, error=error)


def times(d: Draft, x: Tensor, factor: Tensor) -> Tensor:
    """`x` with each token scaled. Rare large values that were kept whole stay so."""
    product = d.apply("MUL", x, d.reshape(factor, (*x.shape[:-1], 1)))
    return d.unclipped(product) if x in d.pins and not isinstance(d.pins[x], _Grid) else product


@dataclass(frozen=True, eq=False)
class _Grid:
    """The range of a total. Its step is a power of two, so one grid always contains the other."""

    covers: list[Tensor]
    """The total itself, and the addends that lead to it and away from it."""

    def step(self, seen: Mapping[Tensor, Range]) -> float:
        largest = max(
            (Range.of(t.value) if t.is_constant else seen[t]).magnitude for t in self.covers
        )
        return float(2.0 ** math.ceil(math.log2(_HEADROOM * largest / 127 + 1e-12)))

    def __call__(self, seen: Mapping[Tensor, Range]) -> Range:
        return Range(-128 * self.step(seen), 127 * self.step(seen))


@dataclass(frozen=True)
class _Errors:
    """The range of the errors of rounding to these grids."""

    grids: tuple[_Grid, ...]

    def __call__(self, seen: Mapping[Tensor, Range]) -> Range:
        steps = [grid.step(seen) for grid in self.grids]
        bound = min(_ONE_ERROR * sum(steps), _MANY_ERRORS * math.hypot(*steps))
        return Range(-bound, bound)


def compensated(d: Draft, stream: Sum) -> Sum:
    """With its parts added into one, and the error of that."""
    addends = [piece for part in stream.parts for piece in _pieces(d, part)]
    addends.sort(key=lambda t: (not isinstance(d.pins.get(t), _Grid), t.is_constant))
    total, error = addends.pop(0), stream.error
    if not isinstance(d.pins.get(total), _Grid):
        first, total = total, d.apply("MUL", total, 1.0)
        grid = d.pins[total] = _Grid([total])
        lost = d.pinned(d.apply("SUB", first, total), _Errors((grid,)))
        if error is not None:
            addends.append(error)
        error = lost
    for addend in addends:
        assert error is not None
        total, error = _add(d, total, error, addend)
    return replace(stream, parts=(total,), error=error)


def _add(d: Draft, total: Tensor, error: Tensor, addend: Tensor) -> tuple[Tensor, Tensor]:
    before, earlier = d.pins[total], d.pins[error]
    assert isinstance(before, _Grid) and isinstance(earlier, _Errors)
    result = d.apply("ADD", total, addend)
    after = d.pins[result] = _Grid([result, addend])
    before.covers.append(addend)
    gained = d.apply("SUB", result, total)
    d.pinned(gained, lambda seen: min(before(seen), after(seen), key=lambda span: span.high))
    lost = d.pinned(d.apply("SUB", addend, gained), _Errors((after,)))
    return result, d.pinned(d.apply("ADD", error, lost), _Errors((*earlier.grids, after)))


def _pieces(d: Draft, addend: Tensor) -> list[Tensor]:
    """A constant, such as the positions, as what INT8 stores of it and the rest."""
    if not addend.is_constant:
        return [addend]
    quant = quant_for(Range.of(addend.value), INT8, symmetric=False)
    stored = quant.dequantize(quant.quantize(addend.value, INT8))
    return [d.floats(piece) for piece in (stored, addend.value - stored) if np.any(piece)]
