"""Rolling a recurrent layer's steps into a WHILE loop. Every result keeps its value."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from neutronkit.graph import Builder, Graph, Links, Model, Op, Tensor, remove_dead_ops
from neutronkit.optimizer.loops.steps import SLICES, Steps, contents, find_steps
from neutronkit.optimizer.slices import select, selection


class _Irregular(Exception):
    """The steps do not read or write alike."""


def roll_loops(model: Model) -> int:
    """Roll in place the steps that have the same scales. Returns the number of loops."""
    rolled = 0
    for steps in list(find_steps(model.main)):
        try:
            loop = _Loop(model.main, steps)
        except _Irregular:
            continue
        loop.install(model)
        rolled += 1
    return rolled


class _Loop:
    """The loop for all steps but the first, whose results start the state.

    A tuple called `each` holds what every step reads or writes at one position.
    """

    def __init__(self, graph: Graph, steps: Steps) -> None:
        self._graph, self._links, self._steps = graph, Links(graph), steps[1:]
        self._outside = Builder(Graph(graph.inputs))
        self._outside.source = steps[1][0].name
        self._body = Builder(Graph(name="step"))
        self._first: list[Tensor] = []
        """The first value of each of the body's inputs."""
        self._next: dict[Tensor, Tensor] = {}
        """For each of the body's inputs that changes, its value in the next step."""
        self._shared_states: dict[object, Tensor] = {}
        self._results: dict[Tensor, Tensor] = {}
        """For what is read after the loop, the body's input that ends up holding it."""
        self._joins: dict[Op, list[Tensor]] = {}
        """New inputs for the operators that join the steps' results."""

        self._step_counter(0, 1, ())  # the first state, which the condition reads
        results = [[t for op in step for t in op.outputs] for step in steps]
        self._inner: dict[tuple[Tensor, ...], Tensor] = {
            each[1:]: replace(each[-1]) for each in zip(*results, strict=True)
        }
        """The body's tensor for each position's results."""
        self._earlier = {each[:-1]: each[1:] for each in zip(*results, strict=True)}
        """From a position's results one step earlier to its results."""
        self._carried: dict[tuple[Tensor, ...], Tensor] = {}
        for same in zip(*self._steps, strict=True):
            self._add(same)
        members = {op for step in self._steps for op in step}
        for each in self._inner:
            self._expose(each, members)

    def _state(self, first: Tensor) -> Tensor:
        self._first.append(first)
        return self._body.input(f"state{len(self._first)}", first.shape, first.dtype, first.quant)

    def _step_counter(self, start: int, stride: int, shape: tuple[int, ...]) -> Tensor:
        """Consecutive indices from `start`, which move on by `stride` at each step."""
        if (key := (start, stride, shape)) not in self._shared_states:
            indices = start + np.arange(np.prod(shape, dtype=int)).reshape(shape)
            counter = self._shared_states[key] = self._state(self._outside.ints(indices))
            self._next[counter] = self._body.op("ADD", [counter, self._body.ints(stride)])
        return self._shared_states[key]

    def _unchanging(self, tensor: Tensor) -> Tensor:
        if tensor not in self._shared_states:
            self._shared_states[tensor] = self._state(tensor)
        return self._shared_states[tensor]

    def _add(self, same: Sequence[Op]) -> None:
        outputs = [self._inner[each] for each in zip(*(op.outputs for op in same), strict=True)]
        if any([t.quant for t in op.outputs] != [t.quant for t in outputs] for op in same):
            raise _Irregular
        operands = list(zip(*(op.inputs for op in same), strict=True))
        if same[0].kind in SLICES and len(set(operands[0])) == 1:
            piece = self._moving_piece(operands[0][0], [selection(op) for op in same])
            shape = self._body.ints(outputs[0].shape)
            self._body.append(Op("RESHAPE", [piece, shape], outputs))
        else:
            inputs = list(map(self._operand, operands))
            self._body.append(replace(same[0], inputs=inputs, outputs=outputs))

    def _operand(self, each: tuple[Tensor, ...]) -> Tensor:
        """The body's tensor for what the steps read at one position."""
        if len({tensor.quant for tensor in each}) > 1:
            raise _Irregular
        if all(x.is_constant for x in each) and len(set(map(contents, set(each)))) == 1:
            return each[0]
        if each in self._inner:
            return self._inner[each]
        if each in self._earlier:
            return self._carry(self._earlier[each], each[0])
        if len(set(each)) == 1:
            return self._unchanging(each[0])
        return self._unpacked(each)

    def _carry(self, results: tuple[Tensor, ...], first: Tensor) -> Tensor:
        if results not in self._carried:
            state = self._carried[results] = self._state(first)
            self._next[state] = self._inner[results]
        return self._carried[results]

    def _unpacked(self, each: tuple[Tensor, ...]) -> Tensor:
        op = self._links.made_by(each[0], "UNPACK")
        if op is None or not set(each) <= set(op.outputs):
            raise _Irregular
        x, axis = op.inputs[0], op.options["axis"] % op.inputs[0].rank
        picks = [
            [range(at, at + 1) if a == axis else range(n) for a, n in enumerate(x.shape)]
            for at in map(op.outputs.index, each)
        ]
        return self._body.reshape(self._moving_piece(x, picks), each[0].shape)

    def _moving_piece(self, x: Tensor, picks: Sequence[list[range] | None]) -> Tensor:
        """The part of `x` that each step reads, if that moves evenly along one axis."""
        first, starts = picks[0], np.array([[axis.start for axis in p] for p in picks if p])
        if first is None or len(starts) < len(picks):
            raise _Irregular
        moves = np.diff(starts, axis=0)
        axis = int(np.argmax(moves[0] != 0))
        if (moves != moves[0]).any() or np.count_nonzero(moves[0]) > 1 or first[axis].step != 1:
            raise _Irregular
        size = len(first[axis])
        indices = self._step_counter(first[axis].start, int(moves[0, axis]), (size,))
        piece = self._body.op("GATHER", [self._unchanging(x), indices], axis=axis)
        return select(self._body, piece, [*first[:axis], range(size), *first[axis + 1 :]])

    def _expose(self, each: tuple[Tensor, ...], members: set[Op]) -> None:
        """Make the results at one position available to whatever reads them after the loop."""
        readers = {op for t in each[:-1] for op in self._links.users(t) if op not in members}
        if any(map(self._links.is_output, each[:-1])):
            raise _Irregular
        for op in readers:
            self._collect(each, op)
        last = each[-1]
        if self._links.is_output(last) or set(self._links.users(last)) - members - readers:
            self._results[last] = self._carry(each, self._zeros(last, last.shape))

    def _collect(self, each: tuple[Tensor, ...], join: Op) -> None:
        """TFLite Micro cannot write into a part of a tensor, so each step shifts the sequence."""
        if join.kind not in ("CONCATENATION", "PACK") or join in self._joins:
            raise _Irregular
        places = [at for at, tensor in enumerate(join.inputs) if tensor in each]
        found = tuple(join.inputs[at] for at in places)
        if found not in (each, each[::-1]) or any(b - a > 1 for a, b in pairwise(places)):
            raise _Irregular
        body, axis, shape = (
            self._body,
            join.options["axis"] % join.output.rank,
            [*join.output.shape],
        )
        shape[axis] = size = 1 if join.kind == "PACK" else each[0].shape[axis]
        piece = body.reshape(self._inner[each], shape)
        shape[axis] = total = size * len(each)
        sequence = self._state(self._zeros(piece, shape))
        if found == each:
            parts = [body.slice(sequence, axis, size, total), piece]
        else:
            parts = [piece, body.slice(sequence, axis, 0, total - size)]
        self._next[sequence] = body.concatenation(parts, axis)
        whole = replace(sequence, name=f"{each[-1].name}/steps")
        self._results[whole] = sequence
        self._joins[join] = [*join.inputs[: places[0]], whole, *join.inputs[places[-1] + 1 :]]

    def _zeros(self, like: Tensor, shape: Sequence[int]) -> Tensor:
        return self._outside.constant(np.zeros(shape, like.dtype), quant=like.quant)

    def install(self, model: Model) -> None:
        states = self._body.graph.inputs
        condition = Builder(Graph(name="more steps"))
        counter, *_ = (condition.input(t.name, t.shape, t.dtype, t.quant) for t in states)
        goes_on = condition.op("LESS", [counter, condition.ints(len(self._steps))])
        ends = {state: result for result, state in self._results.items()}
        outputs = [
            ends.get(state) or replace(state, name=f"{self._outside.source}/{state.name}")
            for state in states
        ]
        options = {
            "cond_subgraph_index": len(model.graphs),
            "body_subgraph_index": len(model.graphs) + 1,
        }
        loop = Op("WHILE", self._first, outputs, options, self._outside.source)
        loop.unrolled = [op for step in self._steps for op in step]
        body = self._body.finish(*(self._next.get(state, state) for state in states))
        model.graphs += [condition.finish(goes_on), body]

        members, builder = set(loop.unrolled), Builder(self._graph)
        ops, self._graph.ops = self._graph.ops, []
        for op in ops:
            if op in self._joins:
                _join_anew(builder, op, self._joins[op])
            if op not in members:
                builder.append(op)
            elif op is loop.unrolled[-1]:
                builder.append(loop)
        remove_dead_ops(self._graph)


def _join_anew(builder: Builder, join: Op, inputs: list[Tensor]) -> None:
    if join.kind == "PACK":
        axis = join.options["axis"] % join.output.rank
        one = [1 if at == axis else size for at, size in enumerate(join.output.shape)]
        inputs = [x if x.rank == len(one) else builder.reshape(x, one) for x in inputs]
        join.kind = "CONCATENATION"
        join.options = {"axis": axis, "fused_activation_function": "NONE"}
    join.inputs = inputs
