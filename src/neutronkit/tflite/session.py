"""Running a model in LiteRT."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike
from neutronkit.graph import Array, Quant, Tensor
from neutronkit.isolation import (
    Crash,
    contained,
    ignore_warnings_from,
    may_mute_streams,
    native_call,
)
from neutronkit.tflite.kernel_limits import first_problem
from neutronkit.wording import one_line

Kernels = Literal["reference", "builtin", "xnnpack"]
"""The reference kernels define bit-exactness. The other two are faster, and round differently."""

_RESOLVERS = {
    "reference": "BUILTIN_REF",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "BUILTIN",
}
_stderr_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from another thread
    os.register_at_fork(
        before=_stderr_lock.acquire,
        after_in_parent=_stderr_lock.release,
        after_in_child=_stderr_lock.release,
    )


class InterpreterError(NeutronKitError):
    """LiteRT refused to load or run a model."""


class Session:
    """A loaded model. Give it only bytes that `read_model` accepts: LiteRT trusts its input.

    A delegate is a library's path, or one that `load_delegate` returned.
    """

    interpreter: Any

    def __init__(
        self,
        model: bytes,
        kernels: Kernels = "reference",
        *,
        threads: int = 1,
        delegates: Sequence[Any] = (),
        keep_tensors: bool = False,
        name: str = "the model",
        **interpreter_options: Any,
    ) -> None:
        from ai_edge_litert import interpreter as litert

        self._name = name
        self._again = (
            None if delegates else partial(Session, model, kernels, threads=threads, name=name)
        )
        loaded = [load_delegate(d) if isinstance(d, str | os.PathLike) else d for d in delegates]

        def load() -> None:
            self.interpreter = litert.Interpreter(
                model_content=model,
                num_threads=threads,
                experimental_delegates=loaded,
                experimental_op_resolver_type=litert.OpResolverType[_RESOLVERS[kernels]],
                experimental_preserve_all_tensors=keep_tensors,
                **interpreter_options,
            )
            self.interpreter.allocate_tensors()

        if problem := first_problem(model):
            self._try_apart(load, problem)
        with self._explaining("load"), _silenced():
            load()
            inputs = self.interpreter.get_input_details()
            outputs = self.interpreter.get_output_details()
        self.inputs = [_described(details) for details in inputs]
        self.outputs = [_described(details) for details in outputs]
        self.input_indices: list[int] = [details["index"] for details in inputs]
        self.output_indices: list[int] = [details["index"] for details in outputs]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        self.feed(inputs)
        self.invoke()
        return [self.tensor(index) for index in self.output_indices]

    def another(self) -> "Session | None":
        """The same model for a further thread. None with a delegate, which cannot be shared."""
        return self._again() if self._again else None

    def resize(self, shapes: Sequence[tuple[int, ...]]) -> None:
        """Give the inputs other shapes. `inputs` and `outputs` go on describing the file."""
        if list(shapes) == [tensor.shape for tensor in self.inputs]:
            return
        with self._explaining("resize"), _silenced():
            for index, shape in zip(self.input_indices, shapes, strict=True):
                self.interpreter.resize_tensor_input(index, shape)
            self.interpreter.allocate_tensors()

    def feed(self, inputs: Sequence[Array]) -> None:
        with self._explaining("feed"):
            for index, value in zip(self.input_indices, inputs, strict=True):
                self.interpreter.set_tensor(index, value)

    def invoke(self) -> None:
        with self._explaining("run"):
            self.interpreter.invoke()

    def tensor(self, index: int) -> Array:
        """A copy of a tensor. Only inputs and outputs are valid without `keep_tensors`."""
        try:
            return np.asarray(self.interpreter.get_tensor(index))
        except ValueError as error:
            for at, output in zip(self.output_indices, self.outputs, strict=True):
                if at == index and output.size == 0:  # LiteRT gives these no memory
                    return np.zeros(output.shape, output.dtype)
            raise InterpreterError(f"LiteRT cannot read {self._name}: {error}") from error

    def reset(self) -> None:
        """Return variable tensors, such as an LSTM's state, to their first value."""
        self.interpreter.reset_all_variables()

    def _try_apart(self, load: Callable[[], None], problem: str) -> None:
        """Whether the problem does harm depends on the kernels, so try it in another process."""

        def trial() -> None:
            with suppress(RuntimeError, ValueError):  # the real load reports these
                load()
                self.interpreter.invoke()

        try:
            contained(trial)
        except Crash:
            raise InterpreterError(
                f"LiteRT cannot run {self._name}, and crashes at {problem}. Export or "
                "quantize the model again."
            ) from None

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            with native_call("LiteRT", f"trying to {verb} {self._name}"):
                yield
        except (RuntimeError, ValueError) as error:
            cause = one_line(error)
            raise InterpreterError(f"LiteRT cannot {verb} {self._name}: {cause}.") from error


def load_delegate(path: PathLike, options: dict[str, str] | None = None) -> Any:
    from ai_edge_litert import interpreter as litert

    library = os.path.abspath(path) if os.path.exists(path) else os.fspath(path)
    try:
        # LiteRT prints a traceback from its destructor if this is what fails.
        _ = ctypes.CDLL(library).tflite_plugin_destroy_delegate
        return litert.load_delegate(library, options)
    except (OSError, ValueError, AttributeError) as error:
        raise InterpreterError(f"{os.fspath(path)}: cannot load the delegate: {error}") from None


def _described(details: dict[str, Any]) -> Tensor:
    stored = details["quantization_parameters"]
    scales, axis = stored["scales"], stored["quantized_dimension"]
    quant = Quant.of(scales, stored["zero_points"], axis) if len(scales) else None
    shape = tuple(details["shape"].tolist())
    return Tensor(details["name"], shape, np.dtype(details["dtype"]), quant)


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT writes banners straight to stderr. Its errors also come as exceptions."""
    ignore_warnings_from("ai_edge_litert")
    if not may_mute_streams():
        yield
        return
    with _stderr_lock, open(os.devnull, "wb") as sink:
        if sys.stderr is not None:
            sys.stderr.flush()
        saved = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
