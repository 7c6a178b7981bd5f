"""One float pass for all the evaluations of a search."""

from collections.abc import Callable, Sequence

from neutronkit.datasets.dataset import hash_arrays
from neutronkit.datasets.media.spool import Spool
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Array, Graph

_EFFORT_PER_BYTE = 150  # to hash or to store it
_EFFORT_PER_ARRAY = 1_000_000


class Answers:
    """One model's outputs, by its inputs. They wait in a temporary file, as far as it has room."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._known: dict[str, list[Callable[[], Array]]] = {}

    def get(self, inputs: Sequence[Array], run: Callable[[], list[Array]]) -> list[Array]:
        key = hash_arrays(inputs)
        if key in self._known:
            return [read().copy() for read in self._known[key]]
        outputs = run()
        kept = [*filter(None, map(self._spool.keep_if_room, outputs))]
        if len(kept) == len(outputs):
            self._known[key] = kept
        return outputs


def is_worth_keeping(graph: Graph) -> bool:
    """Whether running the model takes longer than looking its outputs up."""
    ports = [*graph.inputs, *graph.outputs]
    return effort(graph) > sum(_EFFORT_PER_ARRAY + _EFFORT_PER_BYTE * t.nbytes for t in ports)
