"""How much work a model is. Searches size themselves by this, never by the clock."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from neutronkit.datasets import Dataset
from neutronkit.graph import Graph
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.parallel import core_count, worker_count

T = TypeVar("T")

_MULTIPLICATIONS_PER_ELEMENT = 20  # what writing one value to memory costs, roughly
_LIVE_TENSORS = 6
_SAMPLES_A_SESSION = 4  # fewer do not pay for loading the model again
_EFFORT_A_THREAD = 2e9  # with less, the threads of one inference mostly wait for each other
_PASS_EFFORT = 1e11  # for one pass over some samples: about two seconds of one core


def effort(graph: Graph) -> int:
    """Of one inference, in multiplications."""
    written = sum(tensor.size for op in graph.ops for tensor in op.outputs)
    macs = sum(map(multiply_accumulates, graph.ops))
    return 1 + macs + _MULTIPLICATIONS_PER_ELEMENT * written


def affordable(work: Graph | float, fewest: int = 1) -> int:
    """How many inferences, or jobs of that effort, one pass of a search may take."""
    return max(int(_PASS_EFFORT / (effort(work) if isinstance(work, Graph) else work)), fewest)


def sessions_that_fit(graph: Graph, samples: Dataset) -> int:
    """How many copies of a model to run side by side. Each packs the weights for itself."""
    if samples.states:  # each frame waits for the one before
        return 1
    weights = sum(tensor.nbytes for tensor in graph.tensors() if tensor.is_constant)
    largest = max((tensor.nbytes for op in graph.ops for tensor in op.outputs), default=0)
    count = worker_count(effort(graph), 2 * weights + _LIVE_TENSORS * largest)
    return min(count, 1 + len(samples) // _SAMPLES_A_SESSION)


def threads_each(graph: Graph, sessions: int = 1) -> int:
    """The cores that further copies of a large model have no memory for help within each copy."""
    return max(1, min(core_count() // sessions, int(effort(graph) / _EFFORT_A_THREAD)))


def in_parts(items: list[T], size_of: Callable[[T], int], full: float) -> Iterator[list[T]]:
    """Consecutive items. A part ends with the one that makes it full."""
    start = size = 0
    for end, item in enumerate(items, 1):
        size += size_of(item)
        if size >= full or end == len(items):
            yield items[start:end]
            start, size = end, 0
