"""Finding the layer that a board computes wrongly."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from neutronkit.board.remote import Remote
from neutronkit.graph import Array, Graph, Links, Model, Op, Tensor
from neutronkit.progress import track
from neutronkit.runtime.compare import Difference, difference, matching_order, uniquely_named
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.rounding import Rounding
from neutronkit.tflite import Session, write_model
from neutronkit.vendor.halving import part_of

Compile = Callable[[Model], ModelFile]


@dataclass(frozen=True)
class Suspects:
    """The operators among which the fault lies, and how the last one's result differs."""

    ops: Sequence[Op]
    difference: Difference


@dataclass
class Search:
    """On one sample, best one for which the board's outputs were wrong."""

    remote: Remote
    original: ModelFile
    inputs: Sequence[Array]
    tolerance: float | None

    def __post_init__(self) -> None:
        self._reference = Session(self.original.data, keep_tensors=True, name=self.original.name)
        self._reference.run(self.inputs)

    def by_halving(self, compile_part: Compile) -> Suspects | None:
        """Compile parts of the model, and run each on the board with the reference's inputs.

        No rounding reaches a part from the layers before it, so the check tightens as it narrows.
        None if the board computes the model rightly once it is compiled anew.
        """
        seen: dict[tuple[int, int], Difference | None] = {}
        ops = self.original.model.main.ops

        def is_wrong(start: int, stop: int) -> bool:
            if (start, stop) not in seen:
                seen[start, stop] = self._try_part(ops[start:stop], compile_part)
            return seen[start, stop] is not None

        start, stop = 0, len(ops)
        while stop - start > 1:
            middle = (start + stop) // 2
            if is_wrong(start, middle):
                stop = middle
            elif is_wrong(middle, stop):
                start = middle
            else:
                break
        if not is_wrong(start, stop):
            return None
        # Neither half is wrong alone, as when two operators are fused. Trim both ends.
        stop = start + bisect_left(
            range(stop - start), True, 1, key=lambda n: is_wrong(start, start + n)
        )
        start = stop - bisect_left(
            range(stop - start), True, 1, key=lambda n: is_wrong(stop - n, stop)
        )
        found = seen[start, stop]
        assert found is not None
        return Suspects(ops[start:stop], found)

    def layer_by_layer(self, compile_part: Compile) -> Suspects | None:
        """Slow, but it finds a fault that the rounding of the other layers would hide."""
        for op in track(self.original.model.main.ops, "Checking each layer"):
            if found := self._try_part([op], compile_part):
                return Suspects([op], found)
        return None

    def between_graphs(self, model: ModelFile) -> Suspects | None:
        """Without a compiler, only the tensors outside the NPU graphs can be looked at."""
        source = self.original.model.main
        theirs = {t.name: t for t in uniquely_named(_results(model.model.main))}
        visible = [
            t
            for t in uniquely_named(_results(source))
            if t.name in theirs and (theirs[t.name].size, theirs[t.name].dtype) == (t.size, t.dtype)
        ]
        if not visible:
            return None
        order = matching_order(model.model.main.inputs, source.inputs)
        watched = [theirs[tensor.name] for tensor in visible]
        (actual,) = self.remote.run(model, [[self.inputs[at] for at in order]], 1, watched=watched)
        wanted = [self._value(tensor) for tensor in visible]
        exposed = Model(
            [Graph(source.inputs, visible, source.ops), *self.original.model.graphs[1:]]
        )
        for at in Rounding(exposed, self.tolerance).wrong_outputs(self.inputs, actual, wanted):
            if found := difference(visible[at].name, actual[at], wanted[at]):
                return Suspects(_ops_behind(source, visible[at], set(visible)), found)
        return None

    def _try_part(self, ops: Sequence[Op], compile_part: Compile) -> Difference | None:
        part = part_of(self.original.model, ops)
        if not (part.main.inputs and part.main.outputs):
            return None
        inputs = [self._value(tensor) for tensor in part.main.inputs]
        wanted = Session(write_model(part)).run(inputs)
        compiled = compile_part(part)
        ends = compiled.model.main
        fed = [inputs[at] for at in matching_order(ends.inputs, part.main.inputs)]
        (results,) = self.remote.run(compiled, [fed], 1)
        actual = [results[at] for at in matching_order(part.main.outputs, ends.outputs)]
        for at in Rounding(part, self.tolerance).wrong_outputs(inputs, actual, wanted):
            return difference(part.main.outputs[at].name, actual[at], wanted[at])
        return None

    def _value(self, tensor: Tensor) -> Array:
        return self._reference.tensor(self.original.indices[tensor])


def _results(graph: Graph) -> list[Tensor]:
    """Those that something reads. The others may have no memory."""
    links = Links(graph)
    return [t for op in graph.ops for t in op.outputs if t.size and links.is_used(t)]


def _ops_behind(graph: Graph, tensor: Tensor, visible: set[Tensor]) -> list[Op]:
    """The operators that compute `tensor` from other visible tensors."""
    needed, ops = {tensor}, []
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs):
            ops.append(op)
            needed |= set(op.inputs) - visible
    return ops[::-1]
