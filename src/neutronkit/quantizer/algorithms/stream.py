"""Running a graph one operator at a time, each on all the samples."""

from collections.abc import Iterable

from neutronkit.evaluation.probe import fast_session
from neutronkit.graph import OTHER, Array, Graph, Model, Op, Tensor
from neutronkit.targets.rules.run_time_shapes import run_time_shaped
from neutronkit.tflite import write_model


class Stream:
    """Holds each live tensor's value for every sample."""

    def __init__(self, model: Model, inputs: list[Tensor], samples: list[list[Array]]) -> None:
        self._subgraphs = model.graphs[1:]
        self.values = {tensor: [row[at] for row in samples] for at, tensor in enumerate(inputs)}
        self._count = len(samples)

    def run(self, op: Op) -> None:
        sources = [tensor for tensor in dict.fromkeys(op.inputs) if tensor in self.values]
        graph = Graph(sources, op.outputs, [op])
        session = fast_session(write_model(Model([graph, *self._subgraphs])))
        has_state, results = any(tensor.is_variable for tensor in op.inputs), []
        for turn in range(self._count):
            if has_state:
                session.reset()
            results.append(session.run([self.values[tensor][turn] for tensor in sources]))
        for at, tensor in enumerate(op.outputs):
            self.values[tensor] = [row[at] for row in results]

    def drop(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            self.values.pop(tensor, None)


def can_stream(graph: Graph) -> bool:
    """Not if operators share what no array holds, or if a size depends on the data."""
    unsized = run_time_shaped(graph)
    return all(
        op.outputs and all(t.dtype != OTHER for t in op.outputs) and unsized.isdisjoint(op.inputs)
        for op in graph.ops
    )


def last_reads(graph: Graph) -> dict[Op, list[Tensor]]:
    """For each operator, the tensors that nothing reads after it."""
    last = {tensor: op for op in graph.ops for tensor in (*op.inputs, *op.outputs)}
    done: dict[Op, list[Tensor]] = {op: [] for op in graph.ops}
    for tensor, op in last.items():
        if not tensor.is_constant:
            done[op].append(tensor)
    return done


def peak_bytes(graph: Graph) -> int:
    """The most memory that one sample's live tensors take."""
    live = peak = sum(tensor.nbytes for tensor in graph.inputs)
    for op, done in last_reads(graph).items():
        live += sum(tensor.nbytes for tensor in op.outputs)
        peak = max(peak, live)
        live -= sum(tensor.nbytes for tensor in done)
    return peak
