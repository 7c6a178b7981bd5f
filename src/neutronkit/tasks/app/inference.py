"""Running a model: on the NPU through NXP's delegate if possible, and else on the CPU."""

from __future__ import annotations

import ctypes
import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.base import Array, Input
from neutronkit.tasks.app.errors import Unusable
from neutronkit.tasks.portable.fields import Tensors

MODEL, VENDOR_MODEL, HEAD = "model.tflite", "model_vendor.tflite", "head.tflite"
DECODER = "decoder.py"
DELEGATE = "/usr/lib/libneutron_delegate.so"


class Network:
    """A loaded model. NXP's compiler may reorder inputs and outputs, so they follow `like`'s."""

    def __init__(self, load: Callable[[], Any], like: Network | None = None) -> None:
        self._load, self._interpreter = load, load()
        self._has_variables = "VAR_HANDLE" in _operators(self._interpreter)
        self._interpreter.allocate_tensors()
        self._inputs = _ordered(self._interpreter.get_input_details(), like.inputs if like else ())
        outputs = self._interpreter.get_output_details()
        self._outputs = _ordered(outputs, like.outputs if like else ())
        self.inputs: list[Input] = [_port(details) for details in self._inputs]
        self.outputs: list[Input] = [_port(details) for details in self._outputs]
        indices = [details["index"] for details in outputs]
        self.output_positions = [indices.index(details["index"]) for details in self._outputs]
        self.delegated: Path | None = None
        """The file that the NPU runs, if it does."""

    def run(self, inputs: Sequence[Array]) -> Tensors:
        self._interpreter.reset_all_variables()  # a fused LSTM starts anew with each sample
        for details, array in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(details["index"], array)
        self._interpreter.invoke()
        arrays = [self._interpreter.get_tensor(details["index"]) for details in self._outputs]
        return Tensors(arrays, [port.quant for port in self.outputs])

    def restart(self) -> None:
        if self._has_variables:
            self._interpreter = self._load()
            self._interpreter.allocate_tensors()


def open_network(model: Path, compiled: Path, delegate: str | None) -> tuple[Network, str]:
    """The network, and a line that says where it runs and why."""
    on_cpu = open_on_cpu(model.read_bytes(), str(model))
    if delegate is None:
        return on_cpu, f"the CPU, with {model.name}."
    file = compiled if compiled.exists() else model
    advice = "" if file == compiled else f". Compile it with NXP's compiler to {compiled.name}"
    try:
        on_npu = Network(lambda: _delegated(file, delegate, advice), on_cpu)
        if [port.shape for port in on_npu.outputs] != [port.shape for port in on_cpu.outputs]:
            raise Unusable(f"{file.name} has other outputs than {model.name}")
    except (Unusable, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        return on_cpu, f"the CPU, with {model.name}. The NPU is not used: {cause}."
    on_npu.delegated = file
    return on_npu, f"the NPU, with {file.name} and the delegate {delegate}."


def open_on_cpu(model: bytes, name: str) -> Network:
    tflite, options = _tflite(), {"model_content": model, "num_threads": os.cpu_count()}
    plain = {
        "experimental_op_resolver_type": tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    }
    try:
        try:
            return Network(lambda: tflite.Interpreter(**options))
        except RuntimeError:  # XNNPACK refuses some models that TFLite's own kernels run
            return Network(lambda: tflite.Interpreter(**options, **plain))
    except (RuntimeError, ValueError) as error:
        raise Unusable(f"cannot load {name}: {error}") from error


def _delegated(model: Path, delegate: str, advice: str) -> Any:
    if not os.path.exists(delegate):
        raise Unusable(f"NXP's delegate is not at {delegate}")
    library, tflite = os.path.abspath(delegate), _tflite()
    try:
        _ = ctypes.CDLL(library).tflite_plugin_create_delegate
    except (OSError, AttributeError) as error:
        raise Unusable(f"the delegate does not load: {error}") from error
    interpreter = tflite.Interpreter(
        model_content=model.read_bytes(),
        experimental_delegates=[tflite.load_delegate(library)],
        num_threads=os.cpu_count(),
    )
    # XNNPACK joins only when tensors are allocated, so until then any such node is the NPU's.
    if "DELEGATE" not in _operators(interpreter):
        raise Unusable(f"the delegate took no operator of {model.name}{advice}")
    return interpreter


def _operators(interpreter: Any) -> set[str]:
    return {node["op_name"] for node in interpreter._get_ops_details()}


def _ordered(tensors: list[dict[str, Any]], like: Sequence[Input]) -> list[dict[str, Any]]:
    by_name = {details["name"]: details for details in tensors}
    is_named_alike = len(by_name) == len(tensors) and set(by_name) == {port.name for port in like}
    return [by_name[port.name] for port in like] if is_named_alike else tensors


def _port(details: dict[str, Any]) -> Input:
    (scale, zero_point), dtype = details["quantization"], np.dtype(details["dtype"])
    quant = (scale, zero_point) if scale and dtype.kind in "iu" else None
    return Input(details["name"], tuple(details["shape"].tolist()), dtype, quant)


def _tflite() -> Any:
    """NXP builds its delegate for the image's own tflite_runtime, so that comes first."""
    for package in ("tflite_runtime", "ai_edge_litert", "tensorflow.lite.python"):
        try:
            return importlib.import_module(f"{package}.interpreter")
        except ImportError:
            continue
    raise Unusable("TFLite is missing. Off the board, run `pip install ai-edge-litert`.")
