"""Unrolling a float model's WHILE loops, as Keras 3 writes a GRU or an LSTM.

Inside a loop nothing is quantized or offloaded. Unrolled, the steps are ordinary operators.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from neutronkit.graph import Builder, Graph, Model, Op, ShapeError, Tensor, kinds, output_shapes
from neutronkit.graph.links import remove_dead_ops
from neutronkit.optimizer.constants import constant_outputs
from neutronkit.optimizer.scope import close_batch
from neutronkit.optimizer.slices import selection

MOST_STEPS = 256
_MOST_OPERATORS = 50_000


class _NotStatic(Exception):
    """The number of steps or a shape depends on the data, or there are too many steps."""


def unroll_loops(model: Model) -> int:
    """Unroll in place, if every loop has a constant number of steps. Returns their count."""
    loops = sum(op.kind == "WHILE" for op in model.main.ops)
    if not loops or any(graph.computes_quantized() for graph in model.graphs):
        return 0
    main = model.main.copy()
    close_batch(main)
    inliner = _Inliner(model.graphs, Graph(main.inputs, name=main.name))
    try:
        results = inliner.inline(main, main.inputs)
    except (_NotStatic, ShapeError, RecursionError):
        return 0
    for port, result in zip(main.outputs, results, strict=True):
        copy = inliner.op("RESHAPE", [result, inliner.ints(result.shape)])  # a writer of its own
        copy.name = port.name
        inliner.graph.outputs.append(copy)
    remove_dead_ops(inliner.graph)
    model.graphs[0] = inliner.graph
    _drop_unused_graphs(model)
    return loops


class _Inliner(Builder):
    """Copies operators into one graph, and folds those that have become constant."""

    def __init__(self, graphs: Sequence[Graph], into: Graph) -> None:
        super().__init__(into)
        self._graphs = graphs
        self._parts: dict[Tensor, list[Tensor]] = {}
        """For each concatenation along the first axis, as a list of steps is, what it joins."""

    def inline(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(graph.inputs, inputs, strict=True))
        for op in graph.ops:
            self.source = op.name
            copy = replace(op, inputs=[values.get(tensor, tensor) for tensor in op.inputs])
            results = self._loop(copy) if op.kind == "WHILE" else self._operator(copy)
            values.update(zip(op.outputs, results, strict=True))
        return [values.get(tensor, tensor) for tensor in graph.outputs]

    def _loop(self, op: Op) -> list[Tensor]:
        condition, body = (
            self._graphs[op.options[f"{x}_subgraph_index"]] for x in ("cond", "body")
        )
        state = op.inputs
        for step in count():
            (goes_on,) = self.inline(condition, state)
            if (
                not goes_on.is_constant
                or step > MOST_STEPS
                or len(self.graph.ops) > _MOST_OPERATORS
            ):
                raise _NotStatic
            if not goes_on.value.all():
                break
            state = self.inline(body, state)
        return state

    def _operator(self, op: Op) -> list[Tensor]:
        if any(tensor.open_axes for tensor in op.inputs):
            raise _NotStatic
        if op.kind == "CONCATENATION":
            op.inputs = [tensor for tensor in op.inputs if tensor.size] or op.inputs
        if (steps := self._list_operation(op)) is not None:
            return [steps]
        shapes = output_shapes(op) or [tensor.shape for tensor in op.outputs]
        op.outputs = [
            replace(old, name=self.unique_name(old.name), shape=shape, open_axes=())
            for old, shape in zip(op.outputs, shapes, strict=True)
        ]
        if not kinds.has_side_effects(op) and (values := constant_outputs(op)):
            return [self.constant(value) for value in values]
        self.append(op)
        return op.outputs

    def _list_operation(self, op: Op) -> Tensor | None:
        """Each step cuts the list of results and joins it again, in quadratic time if copied."""
        x = op.input(0)
        if not x.is_float or not x.rank:
            return None
        if op.kind == "CONCATENATION" and op.options["axis"] == 0 and op.activation == "NONE":
            return self._joined([part for x in op.inputs for part in self._rows(x, 0, x.shape[0])])
        if op.kind == "DYNAMIC_UPDATE_SLICE" and op.inputs[2].is_constant:
            update, start = op.inputs[1], op.inputs[2].ints()[0]
            stop = start + update.shape[0]
            if update.shape[1:] == x.shape[1:] and 0 <= start < stop <= x.shape[0]:
                before, after = self._rows(x, 0, start), self._rows(x, stop, x.shape[0])
                return self._joined([*before, update, *after])
        if op.kind == "SLICE" and x in self._parts and (shapes := output_shapes(op)):
            picks = selection(replace(op, outputs=[replace(op.output, shape=shapes[0])]))
            if picks and picks[0] and shapes[0][1:] == x.shape[1:]:
                return self._joined(self._rows(x, picks[0].start, picks[0].stop))
        return None

    def _rows(self, x: Tensor, start: int, stop: int) -> list[Tensor]:
        rows = []
        for part in self._parts.get(x, [x]):
            first, end = max(start, 0), min(stop, part.shape[0])
            if first < end and part.is_constant:
                rows.append(self.constant(part.value[first:end]))
            elif first < end:
                rows.append(self.slice(part, 0, first, end))
            start, stop = start - part.shape[0], stop - part.shape[0]
        return rows

    def _joined(self, parts: list[Tensor]) -> Tensor | None:
        if not parts:
            return None
        joined = self.concatenation(parts, 0)
        self._parts[joined] = parts
        return joined


def _drop_unused_graphs(model: Model) -> None:
    used = list(dict.fromkeys([0, *(signature.graph for signature in model.signatures)]))
    for index in used:  # grows as we go
        for op in model.graphs[index].ops:
            called = {k: v for k, v in op.options.items() if k.endswith("subgraph_index")}
            used += [graph for graph in dict.fromkeys(called.values()) if graph not in used]
            op.options = op.options | {key: used.index(graph) for key, graph in called.items()}
    model.graphs = [model.graphs[index] for index in used]
    model.signatures = [replace(s, graph=used.index(s.graph)) for s in model.signatures]
