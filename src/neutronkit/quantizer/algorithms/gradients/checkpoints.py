"""A sample's tensors for a backward pass, where all of them at once would take too much memory.

One pass keeps only what the segments of the graph hand to each other. Each segment runs again when
the backward pass reaches it. Attention over 1,500 tokens needs gigabytes otherwise.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from neutronkit.datasets import Sample
from neutronkit.evaluation.injection import can_stream
from neutronkit.evaluation.probe import Probe
from neutronkit.evaluation.workload import in_parts
from neutronkit.graph import Array, Graph, Model, Op, Tensor
from neutronkit.quantizer.calibrate.scan import Summarize, Values, scan

R = TypeVar("R")

_MOST_BYTES = 1_500_000_000
_SEGMENTS_IN_THAT = 6


def scan_backwards(model: Model, samples: Iterable[Sample], summarize: Summarize[R]) -> Iterator[R]:
    """`scan` of every tensor, for a summary that reads them from the last to the first."""
    graph = model.main
    tensors = [tensor for tensor in graph.tensors() if not tensor.is_constant]
    can_repeat = can_stream(graph) and not any(tensor.is_variable for tensor in tensors)
    if sum(tensor.nbytes for tensor in tensors) <= _MOST_BYTES or not can_repeat:
        return scan(model, tensors, samples, summarize)
    cut = in_parts(graph.ops, _bytes_written, _MOST_BYTES / _SEGMENTS_IN_THAT)
    segments = [model.with_main(_as_graph(ops)) for ops in cut]
    kept = dict.fromkeys([*(t for part in segments for t in part.main.inputs), *graph.outputs])
    homes = {t: part for part in segments for t in part.main.outputs if t.size}

    def recomputing(at: int, sample: Sample, values: Values) -> R:
        return summarize(at, sample, _Recomputed(values, homes))

    return scan(model, list(kept), samples, recomputing)


def _bytes_written(op: Op) -> int:
    return sum(tensor.nbytes for tensor in op.outputs)


def _as_graph(ops: list[Op]) -> Graph:
    written = dict.fromkeys(tensor for op in ops for tensor in op.outputs)
    read = dict.fromkeys(t for op in ops for t in op.inputs if t.size and not t.is_constant)
    return Graph([tensor for tensor in read if tensor not in written], list(written), ops)


class _Recomputed(Mapping[Tensor, Array]):
    """Holds the kept tensors, and those of the segment that was read last."""

    def __init__(self, kept: Values, homes: Mapping[Tensor, Model]) -> None:
        self._kept, self._homes = kept, homes
        self._segment: dict[Tensor, Array] = {}

    def __getitem__(self, tensor: Tensor) -> Array:
        if tensor in self._kept:
            return self._kept[tensor]
        if tensor not in self._segment:
            part, self._segment = self._homes[tensor], {}
            inputs = [self._kept[source] for source in part.main.inputs]
            self._segment = dict(Probe(part, part.main.outputs).run(inputs, copy=False))
        return self._segment[tensor]

    def __contains__(self, tensor: object) -> bool:
        return tensor in self._kept or tensor in self._homes

    def __iter__(self) -> Iterator[Tensor]:
        return iter({**self._kept, **self._homes})

    def __len__(self) -> int:
        return len(self._kept.keys() | self._homes.keys())
