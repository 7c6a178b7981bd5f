"""How much work a model is. Searches size themselves by this, never by the clock."""

from neutronkit.graph import Graph
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.parallel import worker_count

_MULTIPLICATIONS_PER_ELEMENT = 20  # what writing one value to memory costs, roughly
_LIVE_TENSORS = 6


def effort(graph: Graph) -> int:
    """Of one inference, in multiplications."""
    written = sum(tensor.size for op in graph.ops for tensor in op.outputs)
    macs = sum(map(multiply_accumulates, graph.ops))
    return 1 + macs + _MULTIPLICATIONS_PER_ELEMENT * written


def sessions_that_fit(graph: Graph, file: bytes) -> int:
    """How many copies of a model to run side by side. Each packs the weights for itself."""
    largest = max((tensor.nbytes for op in graph.ops for tensor in op.outputs), default=0)
    return worker_count(effort(graph), 2 * len(file) + _LIVE_TENSORS * largest)
