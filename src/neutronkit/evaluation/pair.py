"""Running two models on the same samples."""

from collections.abc import Callable
from functools import partial

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.answers import Answers
from neutronkit.evaluation.closed_loop import Feedback
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import Array, Tensor
from neutronkit.tflite import Session


class Pair:
    """A reference model and another, which take the same samples.

    If the other model is cut, either `tail` works the reference's outputs out from its own, or
    `same_outputs` is False and only a metric can compare the two.
    """

    def __init__(
        self,
        reference: Session,
        other: Session,
        names: str,
        *,
        same_outputs: bool = True,
        tail: Callable[[list[Array]], list[Array]] | None = None,
        answers: Answers | None = None,
    ) -> None:
        self.reference, self.same_outputs = reference, same_outputs
        self._other, self._tail, self._names = other, tail, names
        self._answers = answers
        self._loops = Feedback(), Feedback()
        self._feeding = pair_ports(other.inputs, reference.inputs, "inputs", names)
        self._reading = list(range(len(other.outputs)))
        if same_outputs and not tail:
            self._reading = pair_ports(reference.outputs, other.outputs, "outputs", names)

    def another(self) -> "Pair | None":
        """The same pair for a further thread. None if a part of it cannot be had twice."""
        other = None if self._tail else self._other.another()
        reference = other and self.reference.another()
        if not (reference and other):
            return None
        return Pair(
            reference, other, self._names, same_outputs=self.same_outputs, answers=self._answers
        )

    def run(self, sample: Sample) -> tuple[list[Array], list[Array]]:
        """Both models' outputs as real values. If they correspond, in the reference's order."""
        ports = self.reference.inputs
        ours, theirs = (loop.states_for(sample) for loop in self._loops)
        fed = _inputs(self.reference, sample, ours, ports, list(range(len(ports))))
        run = partial(_run, self.reference, fed)
        expected = self._answers.get(fed, run) if self._answers else run()
        found = _run(self._other, _inputs(self._other, sample, theirs, ports, self._feeding))
        self._loops[0].keep(sample, expected)
        found = [found[at] for at in self._reading]
        if self._tail:
            found = self._tail(found)
            described = [Tensor("", array.shape, array.dtype) for array in (*expected, *found)]
            pair_ports(
                described[: len(expected)], described[len(expected) :], "outputs", self._names
            )
        if self.same_outputs:
            pairs = zip(expected, found, strict=True)
            found = [b.reshape(a.shape) if a.size == b.size else b for a, b in pairs]
            self._loops[1].keep(sample, found)
        return expected, found

    @property
    def stored_outputs(self) -> list[Tensor]:
        """The other model's, in the reference's order. Empty unless they are compared directly."""
        direct = self.same_outputs and not self._tail
        return [self._other.outputs[at] for at in self._reading] if direct else []


def matching_order(ours: list[Tensor], theirs: list[Tensor]) -> list[int] | None:
    """For each of our inputs or outputs, the position of theirs: by name, or else by order."""
    positions = {tensor.name: at for at, tensor in enumerate(theirs)}
    by_name = len(positions) == len(theirs) and set(positions) == {t.name for t in ours}
    order = [positions[t.name] for t in ours] if by_name else list(range(len(theirs)))
    alike = [_squeezed(t) for t in ours] == [_squeezed(theirs[at]) for at in order]
    return order if alike else None


def pair_ports(ours: list[Tensor], theirs: list[Tensor], what: str, names: str) -> list[int]:
    order = matching_order(ours, theirs)
    if order is None:
        shapes = [", ".join(str(list(t.shape)) for t in side) for side in (ours, theirs)]
        raise NeutronKitError(
            f"{names} cannot be compared: the {what} of one are {shapes[0]}, and those of the "
            f"other {shapes[1]}. Give two forms of one model, in the same layout."
        )
    return order


def _squeezed(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


def _inputs(
    session: Session,
    sample: Sample,
    states: dict[int, Array],
    ports: list[Tensor],
    order: list[int],
) -> list[Array]:
    arrays = [
        states[at]
        if at in states
        else sample.arrays[at]
        if (ports[at].dtype, ports[at].quant) == (tensor.dtype, tensor.quant)
        else real_values(ports[at], sample.arrays[at])
        for tensor, at in zip(session.inputs, order, strict=True)
    ]
    pairs = zip(session.inputs, stored_values(session.inputs, arrays), strict=True)
    return [array.astype(t.dtype, copy=False).reshape(t.shape) for t, array in pairs]


def _run(session: Session, inputs: list[Array]) -> list[Array]:
    session.reset()
    return [real_values(*pair) for pair in zip(session.outputs, session.run(inputs), strict=True)]
