"""Running a graph a few operators at a time, each time on all the samples."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Graph, Model, Op, Tensor
from neutronkit.parallel import map_in_order, worker_count
from neutronkit.tflite import Session, write_model


class Stream:
    """Holds each live tensor's value for every sample."""

    def __init__(
        self, model: Model, inputs: list[Tensor], samples: Iterable[Sequence[Array]]
    ) -> None:
        self._subgraphs = model.graphs[1:]
        self._rows = [dict(zip(inputs, arrays, strict=True)) for arrays in samples]

    def values(self, tensor: Tensor) -> list[Array]:
        return [row[tensor] for row in self._rows]

    def run(self, ops: list[Op], live: Collection[Tensor]) -> None:
        """Run these operators, and then keep only the live tensors."""
        sources = list({t: None for op in ops for t in op.inputs if t in self._rows[0]})
        results = [tensor for op in ops for tensor in op.outputs if tensor in live]
        if not results:
            return
        graph = Graph(sources, results, ops)
        file = write_model(Model([graph, *self._subgraphs]))
        has_state = any(tensor.is_variable for op in ops for tensor in op.inputs)
        dead = [tensor for tensor in self._rows[0] if tensor not in live]

        def advance(session: Session, row: dict[Tensor, Array]) -> None:
            if has_state:
                session.reset()
            row.update(zip(results, session.run([row[t] for t in sources]), strict=True))
            for tensor in dead:
                del row[tensor]

        count = worker_count(effort(graph), 2 * len(file))
        list(map_in_order([partial(advance, fast_session(file)) for _ in range(count)], self._rows))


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
