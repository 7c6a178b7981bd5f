"""Telling a chip's rounding from a wrong result.

A chip rescales with fewer bits than TFLite's reference, so each layer may be one step off. That
adds up, by an amount that depends on the model and on the sample. So it is measured: the model runs
here with random steps added after each layer that rounds, and a chip may differ twice as much.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Links, Model, Op, Quant, Tensor
from neutronkit.graph.ops import Trait, definition
from neutronkit.tflite import Session, write_model

_SHARE_DISTURBED = 1 / 3  # two unrelated roundings of one value differ about this often
_MARGIN = 2
_TRIALS = 32
_FLOAT_STEP = 1e-4  # of a float tensor's largest magnitude
_OTHER_INDEX = 2  # in steps: an index is either right or wrong, and one step is always allowed


@dataclass(frozen=True)
class Deviation:
    """How far a tensor is from the reference's, in steps of its scale."""

    largest: float = 0.0
    rms: float = 0.0

    def is_within(self, rounding: "Deviation") -> bool:
        near = self.largest <= _MARGIN * rounding.largest + 1 and self.rms <= _MARGIN * rounding.rms
        return near or self.largest <= 1


class Rounding:
    """Judges the outputs that a chip gave for `model`, a standard quantized model.

    `tolerance`, in steps, takes the place of the measured bound.
    """

    def __init__(self, model: Model, tolerance: float | None = None) -> None:
        self._model, self._tolerance = model, tolerance
        self._links = Links(model.main)

    def deviations(self, actual: Sequence[Array], wanted: Sequence[Array]) -> list[Deviation]:
        triples = zip(self._model.main.outputs, actual, wanted, strict=True)
        return [self._deviation(*triple) for triple in triples]

    def wrong_outputs(
        self, inputs: Sequence[Array], actual: Sequence[Array], wanted: Sequence[Array]
    ) -> list[int]:
        """The positions of the outputs that rounding does not explain."""
        found = self.deviations(actual, wanted)
        if self._tolerance is not None:
            return [at for at, each in enumerate(found) if each.largest > self._tolerance]
        wrong = [at for at, each in enumerate(found) if not each.is_within(Deviation())]
        for bounds in islice(self._bounds(inputs), _TRIALS) if wrong else ():
            if not (wrong := [at for at in wrong if not found[at].is_within(bounds[at])]):
                break
        return wrong

    def _bounds(self, inputs: Sequence[Array]) -> Iterator[list[Deviation]]:
        """For each output, the most that rounding has moved it, after one more trial each time."""
        rng = np.random.default_rng(0)
        session, rounded = self._disturbable
        count = len(self._model.main.outputs)
        session.reset()
        exact = session.run([*inputs, *(np.zeros(t.shape, t.dtype) for t in rounded)])
        masks = list(map(_is_unclamped, rounded, exact[count:]))
        bounds = [Deviation()] * count
        while True:
            steps = [_steps(rng, m).astype(t.dtype) for t, m in zip(rounded, masks, strict=True)]
            session.reset()
            moved = self.deviations(session.run([*inputs, *steps])[:count], exact[:count])
            bounds = [
                Deviation(max(old.largest, new.largest), max(old.rms, new.rms))
                for old, new in zip(bounds, moved, strict=True)
            ]
            yield bounds

    @cached_property
    def _disturbable(self) -> tuple[Session, list[Tensor]]:
        graph = self._model.main.copy()
        rounded = _add_step_inputs(graph)
        model = Model([graph, *self._model.graphs[1:]])
        return Session(write_model(model), "builtin", name="the INT8 model"), rounded

    def _deviation(self, tensor: Tensor, actual: Array, wanted: Array) -> Deviation:
        if actual.size != wanted.size:
            return Deviation(np.inf, np.inf)
        got, right = (array.reshape(-1).astype(np.float64) for array in (actual, wanted))
        differs = (got != right) & ~(np.isnan(got) & np.isnan(right))
        if not differs.any():
            return Deviation()
        gaps = np.nan_to_num(np.abs(got[differs] - right[differs]), nan=np.inf, posinf=np.inf)
        if tensor.is_float:
            gaps = np.round(gaps / self._float_step(tensor, right), 2)
        elif tensor.quant is None:
            gaps[:] = _OTHER_INDEX
        return Deviation(float(gaps.max()), float(np.sqrt(np.square(gaps).sum() / right.size)))

    def _float_step(self, tensor: Tensor, values: Array) -> float:
        op = self._links.producer(tensor)
        if op and op.kind == "DEQUANTIZE" and (quant := op.inputs[0].quant):
            return max(quant.scales)
        return _FLOAT_STEP * float(np.abs(values[np.isfinite(values)]).max(initial=1e-6))


def _rounds(op: Op) -> bool:
    traits = definition(op.kind).traits
    picks = op.kind in ("MAX_POOL_2D", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN")
    if picks or traits & (Trait.MOVES_DATA | Trait.UNSCALED) or len(op.outputs) != 1:
        return False
    y = op.output
    if y.quant is None or y.quant.per_channel or y.dtype not in (np.int8, np.int16):
        return False
    source = op.inputs[0].quant if op.inputs else None
    only_shifts = op.kind == "QUANTIZE" and source is not None and source.scales == y.quant.scales
    return not only_shifts


def _add_step_inputs(graph: Graph) -> list[Tensor]:
    """Add a new input to each rounded result. Returns those results, now further outputs too."""
    builder, ops, rounded = Builder(graph), graph.ops, []
    graph.ops = []
    for op in ops:
        graph.ops.append(op)
        if _rounds(op):
            y = op.output
            assert y.quant is not None
            op.outputs = [Tensor(builder.unique_name(y.name), y.shape, y.dtype, y.quant)]
            steps = builder.input("steps", y.shape, y.dtype, Quant.of(y.quant.scale))
            builder.op("ADD", [op.output, steps])
            graph.ops[-1].outputs = [y]
            rounded.append(op.output)
    graph.outputs = [*graph.outputs, *rounded]
    return rounded


def _is_unclamped(tensor: Tensor, value: Array) -> Array:
    """A value that an activation clamped comes out the same, however it was rounded."""
    limits = np.iinfo(tensor.dtype)
    return np.asarray((limits.min < value) & (value < limits.max))


def _steps(rng: np.random.Generator, mask: Array) -> Array:
    draw = rng.random(mask.shape, np.float32)
    signs = (draw < _SHARE_DISTURBED / 2).astype(np.int8) - (draw > 1 - _SHARE_DISTURBED / 2)
    return np.asarray(signs * mask)
