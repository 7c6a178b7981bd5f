"""What lowering hands to scheduling: layers that can be computed a tile at a time.

The scheduler knows nothing about operators. A `Kernel` says which part of each operand a tile
needs, how it may be split, how much work it is, and how to make its job. A `Copy` only moves
data, and the scheduler turns it into addressing wherever it can.

Layers act as if they ran whole and in order. Several may each write a part of one tensor, but
only a state is ever overwritten. Lowering is free to make tensors of its own. A tensor that has
`data` is stored in the program, so packed weights and tables are operands like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from neutronkit.graph import Tensor
from neutronkit.microcode import Job
from neutronkit.microcode import View as Placed

Shape = tuple[int, ...]
Span = tuple[int, int]
"""The indices from a start up to, but not including, a stop."""
Box = tuple[Span, ...]


def dense_strides(shape: Shape, unit: int = 1) -> Shape:
    """The strides of a row-major array whose elements lie `unit` apart."""
    strides = []
    for size in reversed(shape):
        strides.append(unit)
        unit *= size
    return tuple(reversed(strides))


class View(NamedTuple):
    """Element `index` of the view is element `offset + index . strides` of the flat tensor.

    Strides may be negative, and 0 repeats an element.
    """

    tensor: Tensor
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(tensor: Tensor, shape: Sequence[int] | None = None) -> View:
        """All of a tensor, reshaped to `shape` if that is given."""
        sizes = tuple(tensor.shape if shape is None else shape)
        return View(tensor, sizes, dense_strides(sizes))

    def cut(self, axis: int, start: int, count: int, step: int = 1) -> View:
        """`count` indices of one axis, `step` apart."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return View(self.tensor, tuple(shape), tuple(strides), offset)

    def permute(self, order: Sequence[int]) -> View:
        shape = tuple(self.shape[axis] for axis in order)
        return View(self.tensor, shape, tuple(self.strides[axis] for axis in order), self.offset)


class Reach(Protocol):
    """How one axis of an operand follows one axis of its layer. Any monotone rule will do."""

    @property
    def axis(self) -> int:
        """The layer's axis."""

    def __call__(self, start: int, stop: int) -> Span:
        """The operand's indices that the layer's `start` to `stop` need, before clipping."""


class Slide(NamedTuple):
    """Index `i` of the layer needs `span` indices from `i * stride - before` on."""

    axis: int
    stride: int = 1
    span: int = 1
    before: int = 0

    def __call__(self, start: int, stop: int) -> Span:
        return start * self.stride - self.before, (stop - 1) * self.stride - self.before + self.span


class Blocks(NamedTuple):
    """Each `size` indices of the layer share `span` indices: packed weights, channel groups."""

    axis: int
    size: int
    span: int = 1

    def __call__(self, start: int, stop: int) -> Span:
        return start // self.size * self.span, -(-stop // self.size) * self.span


class Listed(NamedTuple):
    """Index `i` of the layer needs `firsts[i]` to `lasts[i]`, both included. Neither may fall."""

    axis: int
    firsts: Sequence[int]
    lasts: Sequence[int]

    def __call__(self, start: int, stop: int) -> Span:
        return int(self.firsts[start]), int(self.lasts[stop - 1]) + 1


SAME: tuple[Reach | None, ...] = (Slide(0), Slide(1), Slide(2), Slide(3))
"""The operand has the layer's shape, and a tile needs just its own part."""
WHOLE: tuple[Reach | None, ...] = (None, None, None, None)
"""Every tile needs all of the operand."""


class Operand(NamedTuple):
    """A 4-D view, and for each axis what a tile needs of it.

    None stands for the whole axis: one that is reduced, or of size 1 and broadcast.
    """

    view: View
    reaches: tuple[Reach | None, ...] = SAME


class Work(NamedTuple):
    """Each element of the layer's shape takes `taps` dot products of length `depth`.

    A convolution has a tap for each kernel row, as deep as the row's inputs; so has a depthwise
    one. Pools, reductions and elementwise steps have depth 1, and a tap for each value they touch.
    """

    taps: int = 1
    depth: int = 1
    columns: int = 1
    """The kernel columns that share `depth`. Neutron-C starts a new dot product for each."""


ELEMENTWISE = Work()


class Tile(NamedTuple):
    """One job's share of a kernel, with its operands where the scheduler has put them."""

    box: Box
    """The part of the layer's shape to compute."""
    inputs: Sequence[Placed]
    outputs: Sequence[Placed]
    regions: Sequence[Box]
    """The part of its operand that each of `inputs` holds. It is clipped to the operand, so a
    window's padding is `regions[i][axis][0] - reach(*box[reach.axis])[0]`. A tile that lies wholly
    in the padding gets the one nearest index.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    """A layer that the cores compute."""

    name: str
    kind: str
    origin: object = None
    """Whatever the caller wants back if this layer fails: its source operator."""
    shape: Shape
    """What is cut into tiles: batches, rows, columns and channels, as a rule the output's."""
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    """Tiles must not overlap in an output. A state that is updated is an input as well."""
    granules: Shape = (1, 1, 1, 1)
    """Tiles start at multiples of these. An axis's full size forbids splitting it."""
    work: Work = ELEMENTWISE
    job: Callable[[Tile], Job]
    in_place: bool = False
    """The job still works if an output lies exactly on an input of the same shape and type."""
    smaller: Callable[[int], Sequence[Layer]] | None = None
    """For when even one granule does not fit, as in a long reduction: layers to run instead, such
    as partial sums. Their smallest tiles should need at most the given bytes; any that still do
    not fit are asked in turn.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Copy:
    """A layer that moves elements between two views of one shape, of any rank.

    Reshapes, slices, transposes and the parts of a concatenation are copies. So is a fill, from a
    constant with strides of 0.
    """

    name: str
    kind: str
    origin: object = None
    source: View
    destination: View


Layer = Kernel | Copy


class Network(NamedTuple):
    """One NPU graph. The order of inputs, states and outputs is that of the custom operator."""

    layers: Sequence[Layer]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    states: Sequence[Tensor] = ()
    named: frozenset[Tensor] = frozenset()
    """The tensors that the source model has too, which probes may refer to."""
