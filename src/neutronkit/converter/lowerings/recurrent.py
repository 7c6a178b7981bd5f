"""LSTM, GRU and RNN, unrolled over time.

TFLite's fused LSTM keeps its state between runs, where ONNX's starts afresh. Unrolled, a net is
made of ordinary operators, which the quantizer and the NPU take like any others.

A small step costs the NPU little but its overheads. So narrow nets that are independent, as the
two directions of one are, run as a single wider net with block-diagonal weights.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from neutronkit.converter.arrays import Value, chunks, concat, dense, flip, part, pick, stack
from neutronkit.converter.lowerings.activations import ACTIVATIONS, clamp, tanh
from neutronkit.converter.lowerings.control import require_steps
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import lowers

_Activation = Callable[[Value], Value]
_State = list[Value]
RECURRENT = ("LSTM", "GRU", "RNN")
_MOST_JOINED_UNITS = 64  # beyond this, the zeros in the joined weights cost too much
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name.lower(): function for name, function in ACTIVATIONS.items()},
    "affine": lambda x, alpha=1.0, beta=0.0: x * alpha + beta,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: tanh(x * beta) * alpha,
}
_DEFAULT_ACTIVATIONS = {
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "RNN": ["Tanh"],
}


@dataclass(frozen=True)
class _Cell:
    """Each step takes the input's share of the gates, and the state."""

    node: Node
    recurrence: Value
    recurrence_bias: Value
    peepholes: Value | None
    activations: list[_Activation]

    def gate(self, index: int, x: Value) -> Value:
        limit = self.node.attr("clip", np.inf)
        return self.activations[index](clamp(x, -limit, limit))

    def rnn(self, inputs: list[Value], state: _State) -> _State:
        return [self.gate(0, inputs[0] + dense(state[0], self.recurrence, self.recurrence_bias))]

    def lstm(self, inputs: list[Value], state: _State) -> _State:
        hidden, cell = state
        i, o, f, c = chunks(inputs[0] + dense(hidden, self.recurrence, self.recurrence_bias), 1, 4)
        peep = chunks(self.peepholes, 0, 3) if self.peepholes else None
        i = self.gate(0, i + _times(cell, peep and peep[0]))
        coupled = self.node.attr("input_forget", 0)
        f = 1 - i if coupled else self.gate(0, f + _times(cell, peep and peep[2]))
        cell = i * self.gate(1, c) + _times(f, cell)
        o = self.gate(0, o + _times(cell, peep and peep[1]))
        return [o * self.activations[2](cell), cell]

    def gru(self, inputs: list[Value], state: _State) -> _State:
        (hidden,), (gate_inputs, new_inputs) = state, inputs
        gate_weights, new_weights = self._gru_parts
        gates = gate_inputs + dense(hidden, *gate_weights)
        update, reset = chunks(self.gate(0, gates), 1, 2)
        if self.node.attr("linear_before_reset", 0):
            recalled = _times(reset, dense(hidden, *new_weights))
        else:
            recalled = dense(hidden if _is_zero(hidden) else reset * hidden, *new_weights)
        new = self.gate(1, new_inputs + recalled)
        return [new + update * (hidden - new)]

    @cached_property
    def _gru_parts(self) -> list[tuple[Value, Value]]:
        """Weights and bias for the two gates, and for the new state. Every step shares them."""
        size = self.recurrence.shape[1]
        return [
            (part(self.recurrence, 0, *rows), part(self.recurrence_bias, 0, *rows))
            for rows in ((0, 2 * size), (2 * size, 3 * size))
        ]


def _is_zero(x: Value) -> bool:
    return x.is_constant and not x.data.any()


def _times(a: Value, b: Value | list[Value] | None) -> Value | float:
    """A product, which costs nothing for the zeros that a state starts as."""
    return a * b if isinstance(b, Value) and not (_is_zero(a) or _is_zero(b)) else 0


@dataclass(frozen=True)
class _Lane:
    """One direction of a net."""

    cell: _Cell
    inputs: Value
    """The input's share of the gates, by time and batch."""
    first_state: _State
    lengths: Value | None
    backwards: bool

    @property
    def units(self) -> int:
        return self.cell.recurrence.shape[1]


_Unrolled = tuple[Value, _State]
"""The hidden states by time and batch, and the last state."""


@lowers(*RECURRENT, remark="unrolled; every direction, state and option", folds=False)
def recurrent(node: Node, *inputs: Value | None) -> tuple[Value, ...]:
    return side_by_side([(node, inputs)])[0]


def side_by_side(nets: Sequence[tuple[Node, Sequence[Any]]]) -> list[tuple[Value, ...]]:
    """The outputs of recurrent nodes, of which none depends on another."""
    lanes = [_lanes(node, *inputs) for node, inputs in nets]
    unrolled: dict[int, _Unrolled] = {}
    for group in _joinable([lane for own in lanes for lane in own]):
        results = _unroll_joined(group) if len(group) > 1 else [_unroll(group[0])]
        unrolled.update(zip(map(id, group), results, strict=True))
    return [
        _outputs(node, [unrolled[id(lane)] for lane in own])
        for (node, _), own in zip(nets, lanes, strict=True)
    ]


def _time_major(node: Node, value: Value) -> Value:
    return value.move_axis(0, 1) if node.attr("layout", 0) else value


def _lanes(
    node: Node,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_hidden: Value | None = None,
    first_cell: Value | None = None,
    peepholes: Value | None = None,
) -> list[_Lane]:
    direction, (count, gates, size) = node.attr("direction", "forward"), recurrence.shape
    require(count == 1 + (direction == "bidirectional"), f"its weights do not fit {direction!r}")
    x = _time_major(node, x)
    require_steps(x.shape[0])
    if lengths and lengths.is_constant and (lengths.data >= x.shape[0]).all():
        lengths = None
    zeros = x.like(np.zeros((count, x.shape[1], size)))
    given = [first_hidden, first_cell] if node.kind == "LSTM" else [first_hidden]
    firsts = [_time_major(node, state) if state else zeros for state in given]
    bias, activations = bias or x.like(np.zeros((count, 2 * gates))), _activations(node, count)
    lanes = []
    for index in range(count):
        input_bias, recurrence_bias = chunks(pick(bias, 0, index), 0, 2)
        own_peepholes = pick(peepholes, 0, index) if peepholes else None
        cell = _Cell(
            node, pick(recurrence, 0, index), recurrence_bias, own_peepholes, activations[index]
        )
        inputs = dense(x, pick(weights, 0, index), input_bias)  # for all the steps at once
        state = [pick(first, 0, index) for first in firsts]
        lanes.append(_Lane(cell, inputs, state, lengths, direction == "reverse" or index == 1))
    return lanes


def _outputs(node: Node, directions: list[_Unrolled]) -> tuple[Value, ...]:
    sequences, lasts = zip(*directions, strict=True)
    result = stack(sequences, 1)
    finals = (_time_major(node, stack(states, 0)) for states in zip(*lasts, strict=True))
    return (result.move_axis(2, 0) if node.attr("layout", 0) else result, *finals)


def _unroll(lane: _Lane) -> _Unrolled:
    cell, lengths, state = lane.cell, lane.lengths, lane.first_state
    step = {"LSTM": cell.lstm, "GRU": cell.gru, "RNN": cell.rnn}[cell.node.kind]
    (count, batch, gates), split = lane.inputs.shape, 2 * lane.units
    rows = lane.inputs.reshape((count * batch, gates)).settled()
    shares = [part(rows, 1, 0, split), part(rows, 1, split, gates)] if step == cell.gru else [rows]
    if lengths:
        rows.b.index_limits[lengths.tensor] = count + 1
    outputs = {}
    for time in reversed(range(count)) if lane.backwards else range(count):
        new = step([part(share, 0, time * batch, (time + 1) * batch) for share in shares], state)
        running = lengths.unsqueeze(1) > time if lengths else None
        if running is None or (running.is_constant and running.data.all()):
            outputs[time], state = new[0], new
        else:
            outputs[time] = running.where(new[0], 0)
            state = [running.where(*choices) for choices in zip(new, state, strict=True)]
    if lengths and not (lengths.is_constant and lengths.data.all()):
        state = [(lengths.unsqueeze(1) > 0).where(last, 0) for last in state]
    return concat([outputs[time] for time in range(count)], 0).reshape((count, batch, -1)), state


def _joinable(lanes: list[_Lane]) -> list[list[_Lane]]:
    """The lanes in groups that can run as one, each with its forward lanes first."""
    groups: list[list[_Lane]] = []
    for lane in sorted(lanes, key=lambda lane: lane.backwards):
        fitting = (
            group
            for group in groups
            if (kind := _kind_of(lane)) and kind == _kind_of(group[0])
            if sum(other.units for other in (*group, lane)) <= _MOST_JOINED_UNITS
        )
        if group := next(fitting, None):
            group.append(lane)
        else:
            groups.append([lane])
    return groups


def _kind_of(lane: _Lane) -> tuple[object, ...] | None:
    """What lanes must share to be joined. None for one that always runs alone."""
    cell, node = lane.cell, lane.cell.node
    is_plain = all(
        x.is_constant and not x.tensor.quant for x in (cell.recurrence, cell.recurrence_bias)
    )
    has_own = any(name.startswith("activation_") for name in node.attributes)
    if not is_plain or has_own or lane.lengths or cell.peepholes or lane.inputs.shape[0] == 1:
        return None
    options = (node.attr(name, None) for name in ("clip", "input_forget", "linear_before_reset"))
    functions = tuple(getattr(function, "func", function) for function in cell.activations)
    return (node.kind, lane.inputs.shape[:2], functions, *options)


def _unroll_joined(lanes: list[_Lane]) -> list[_Unrolled]:
    first, edges = lanes[0], np.cumsum([0, *(lane.units for lane in lanes)]).tolist()
    (count, batch, width), total = first.inputs.shape, edges[-1]
    spans, gates = list(pairwise(edges)), width // first.units
    weights, bias = np.zeros((gates, total, total)), np.zeros((gates, total))
    for lane, (start, stop) in zip(lanes, spans, strict=True):
        recurrence = lane.cell.recurrence.data
        weights[:, start:stop, start:stop] = recurrence.reshape(gates, lane.units, -1)
        bias[:, start:stop] = lane.cell.recurrence_bias.data.reshape(gates, -1)
    like = first.inputs.like
    cell = replace(
        first.cell, recurrence=like(weights.reshape(-1, total)), recurrence_bias=like(bias.ravel())
    )
    parts = []
    for backwards, alike in groupby(lanes, lambda lane: lane.backwards):
        joined = concat([lane.inputs.reshape((count, batch, gates, -1)) for lane in alike], 3)
        parts.append(flip(joined, 0) if backwards else joined)
    inputs = concat(parts, 3).reshape((count, batch, -1))
    state = [concat(x, 1) for x in zip(*(lane.first_state for lane in lanes), strict=True)]
    sequence, state = _unroll(_Lane(cell, inputs, state, None, backwards=False))
    reverse = flip(sequence, 0)
    return [
        (
            part(reverse if lane.backwards else sequence, 2, *span),
            [part(x, 1, *span) for x in state],
        )
        for lane, span in zip(lanes, spans, strict=True)
    ]


def _activations(node: Node, directions: int) -> list[list[_Activation]]:
    """For each direction. The alphas and betas go, in order, to the functions that take them."""
    defaults = _DEFAULT_ACTIVATIONS[node.kind]
    numbers = {name: node.listed(f"activation_{name}") for name in ("alpha", "beta")}
    bound: list[_Activation] = []
    for name in node.listed("activations") or defaults * directions:
        require(name.lower() in _FUNCTIONS, f"it has the unknown activation {name!r}")
        function = _FUNCTIONS[name.lower()]
        taken = [key for key in inspect.signature(function).parameters if numbers.get(key)]
        bound.append(partial(function, **{key: numbers[key].pop(0) for key in taken}))
    return [bound[at * len(defaults) : (at + 1) * len(defaults)] for at in range(directions)]
