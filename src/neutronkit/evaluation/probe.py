"""Running a model so that the tensors inside it can be read."""

from collections.abc import Iterator, Sequence
from typing import Any

from neutronkit.graph import Array, Graph, Model, Tensor
from neutronkit.parallel import release_freed_memory
from neutronkit.tflite import InterpreterError, Session, write_model


def fast_session(model: bytes, name: str = "the model", **options: Any) -> Session:
    """XNNPACK if it accepts the model, and LiteRT's own kernels otherwise."""
    try:
        return Session(model, "xnnpack", name=name, **options)
    except InterpreterError:
        return Session(model, "builtin", name=name, **options)


class Probe:
    """Watched tensors become outputs, which keeps them alive without giving up XNNPACK."""

    def __init__(
        self, model: Model, watched: Sequence[Tensor], name: str = "the model", threads: int = 1
    ) -> None:
        release_freed_memory()
        graph = model.main
        inputs = set(graph.inputs)
        outputs = [t for t in watched if t not in inputs and not t.is_variable]
        probed = Graph(graph.inputs, list(dict.fromkeys([*graph.outputs, *outputs])), graph.ops)
        file = write_model(Model([probed, *model.graphs[1:]]))
        self._session = fast_session(file, name, threads=threads)
        self._index = {tensor: index for index, tensor in enumerate(probed.tensors())}
        self._inputs, self._watched = graph.inputs, watched

    def run(self, inputs: Sequence[Array], copy: bool = True) -> Iterator[tuple[Tensor, Array]]:
        """Each watched tensor with its value, from a fresh state. Read them before the next run.

        Without `copy` they are views of the interpreter's memory, and must be gone by then.
        """
        self._session.reset()
        self._session.feed(inputs)
        self._session.invoke()
        fed = dict(zip(self._inputs, inputs, strict=True))
        for tensor in self._watched:
            if tensor in fed:
                yield tensor, fed[tensor]
            elif tensor.size and not copy and tensor.is_float:
                yield tensor, self._session.interpreter.tensor(self._index[tensor])()
            elif tensor.size:
                yield tensor, self._session.tensor(self._index[tensor])
