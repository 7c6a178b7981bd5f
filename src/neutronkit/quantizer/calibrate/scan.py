"""Running the float model on many samples, and summing up each one's tensors on the spot."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from neutronkit.datasets import Sample
from neutronkit.evaluation.probe import Probe
from neutronkit.evaluation.workload import effort, threads_each
from neutronkit.graph import Array, Model, Tensor
from neutronkit.parallel import map_in_order, worker_count

R = TypeVar("R")

Values = Mapping[Tensor, Array]
Summarize = Callable[[int, Sample, Values], R]
"""Takes a sample's position, the sample, and its tensors. These are views of the interpreter's
memory, so the result must not refer to them. It may be called from several threads."""


def scan(
    model: Model,
    tensors: Sequence[Tensor],
    samples: Iterable[Sample],
    summarize: Summarize[R],
    name: str = "the model",
) -> Iterator[R]:
    """The summary of each sample, in order."""

    def work(probe: Probe, item: tuple[int, Sample]) -> R:
        return summarize(*item, dict(probe.run(item[1].arrays, copy=False)))

    # An interpreter holds the weights twice: in the file, and packed for its kernels.
    memory = sum(t.nbytes * (1 + t.is_constant) for t in model.main.tensors())
    count = worker_count(effort(model.main), memory)
    threads = threads_each(model.main, count)
    workers = [partial(work, Probe(model, tensors, name, threads)) for _ in range(count)]
    return map_in_order(workers, enumerate(samples))
