"""Running the float model with errors added to some layers' outputs.

The model is cut into parts, so that a run begins at the first of those layers, and only the parts
that hold them pay for the additions.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.workload import effort
from neutronkit.graph import OTHER, Array, Graph, Model, Op, Tensor
from neutronkit.targets.rules.run_time_shapes import run_time_shaped
from neutronkit.tflite import Session, write_model

_MOST_PARTS = 8
_LEAST_EFFORT = 5e6  # of a part: below this, calling it costs more than running it

Values = Mapping[Tensor, Array]


def can_stream(graph: Graph) -> bool:
    """Whether it can run a few operators at a time.

    It cannot if operators share what no array holds, or if a size depends on the data.
    """
    unsized = run_time_shaped(graph)
    return all(
        op.outputs and all(t.dtype != OTHER for t in op.outputs) and unsized.isdisjoint(op.inputs)
        for op in graph.ops
    )


class Injector:
    def __init__(
        self, model: Model, layers: Collection[Tensor], samples: Sequence[Sequence[Array]]
    ) -> None:
        """`layers` are all that may get an error."""
        self._graph = model.main
        self._parts = [_Part(graph, model, layers) for graph in _cut(model.main)]
        self._exact = [dict(zip(model.main.inputs, arrays, strict=True)) for arrays in samples]
        for part in self._parts:
            for values in self._exact:
                values |= part.run(values, {})

    def outputs(self, sample: int, errors: Values) -> list[Array]:
        exact = self._exact[sample]
        changed = {t: exact[t] + errors[t] for t in self._graph.inputs if t in errors}
        for part in self._parts:
            own = {tensor: errors[tensor] for tensor in part.noises.keys() & errors.keys()}
            if own or not changed.keys().isdisjoint(part.graph.inputs):
                changed |= part.run(exact | changed, own)
        values = exact | changed
        return [t.value if t.is_constant else values[t] for t in self._graph.outputs]


class _Part:
    def __init__(self, graph: Graph, whole: Model, layers: Collection[Tensor]) -> None:
        self.graph, self._subgraphs = graph, whole.graphs[1:]
        self.noises = {t: replace(t) for op in graph.ops for t in op.outputs if t in layers}
        """For each of its layers, the further input that is added to it."""
        self._plain = self._load(graph)
        self._filled = set(self.noises)

    def run(self, values: Values, errors: Values) -> dict[Tensor, Array]:
        session = self._noisy if errors else self._plain
        slots = dict(zip([*self.graph.inputs, *self.noises], session.input_indices, strict=False))
        fed = {tensor: values[tensor] for tensor in self.graph.inputs} | dict(errors)
        if errors:
            fed |= {t: np.zeros(t.shape, np.float32) for t in self._filled - errors.keys()}
            self._filled = set(errors)
        for tensor, array in fed.items():
            session.interpreter.set_tensor(slots[tensor], array)
        session.reset()
        session.invoke()
        results = map(session.tensor, session.output_indices)
        return dict(zip(self.graph.outputs, results, strict=True))

    @cached_property
    def _noisy(self) -> Session:
        noisy: dict[Tensor, Tensor] = {}
        ops = []
        for op in self.graph.ops:
            ops.append(replace(op, inputs=[noisy.get(tensor, tensor) for tensor in op.inputs]))
            for tensor in filter(self.noises.__contains__, op.outputs):
                noisy[tensor] = replace(tensor)
                ops.append(Op("ADD", [tensor, self.noises[tensor]], [noisy[tensor]]))
        outputs = [noisy.get(tensor, tensor) for tensor in self.graph.outputs]
        return self._load(Graph([*self.graph.inputs, *self.noises.values()], outputs, ops))

    def _load(self, graph: Graph) -> Session:
        return fast_session(write_model(Model([graph, *self._subgraphs])))


def _cut(graph: Graph) -> Iterator[Graph]:
    """Parts of about equal effort. Each gives what a later one reads."""
    efforts = list(accumulate(effort(Graph([], [], [op])) for op in graph.ops))
    total = efforts[-1] + 1 if efforts else 1
    size = max(total / _MOST_PARTS, _LEAST_EFFORT) if can_stream(graph) else total
    numbers = {op: so_far // size for op, so_far in zip(graph.ops, efforts, strict=True)}
    last_read = {tensor: numbers[op] for op in graph.ops for tensor in op.inputs}
    last_read |= dict.fromkeys(graph.outputs, np.inf)
    earlier = set(graph.inputs)
    for number, members in groupby(graph.ops, numbers.__getitem__):
        ops = list(members)
        inputs = list({t: None for op in ops for t in op.inputs if t in earlier})
        outputs = [t for op in ops for t in op.outputs if last_read.get(t, -1) > number]
        earlier.update(outputs)
        if outputs:
            yield Graph(inputs, outputs, ops)
