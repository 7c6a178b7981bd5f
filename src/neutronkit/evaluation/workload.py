"""How much work a model is. Searches size themselves by this, never by the clock."""

from neutronkit.graph import Graph
from neutronkit.graph.macs import multiply_accumulates

_MULTIPLICATIONS_PER_ELEMENT = 20  # what writing one value to memory costs, roughly


def effort(graph: Graph) -> int:
    """Of one inference, in multiplications."""
    written = sum(tensor.size for op in graph.ops for tensor in op.outputs)
    macs = sum(map(multiply_accumulates, graph.ops))
    return 1 + macs + _MULTIPLICATIONS_PER_ELEMENT * written
