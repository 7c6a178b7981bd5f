"""Running the model: on the NPU through NXP's delegate if possible, and else on the CPU."""

from __future__ import annotations

import ctypes
import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.base import Quantization
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.results import Array

MODEL, VENDOR_MODEL, HEAD = "model.tflite", "model_vendor.tflite", "head.tflite"
DELEGATE = "/usr/lib/libneutron_delegate.so"


class Unusable(Exception):
    """The message names the cause, and says what to do."""


class Network:
    """A loaded model. Its outputs come in the order of `output_names`, if it has those."""

    def __init__(self, interpreter: Any, output_names: Sequence[str] = ()) -> None:
        interpreter.allocate_tensors()
        self._interpreter = interpreter
        self.inputs = interpreter.get_input_details()
        self._outputs = interpreter.get_output_details()
        by_name = {details["name"]: details for details in self._outputs}
        if len(by_name) == len(self._outputs) and set(by_name) == set(output_names):
            self._outputs = [by_name[name] for name in output_names]

    @property
    def output_shapes(self) -> list[list[int]]:
        return [details["shape"].tolist() for details in self._outputs]

    def run(self, inputs: Sequence[Array]) -> Tensors:
        for details, array in zip(self.inputs, inputs, strict=True):
            self._interpreter.set_tensor(details["index"], array)
        self._interpreter.invoke()
        arrays = [self._interpreter.get_tensor(details["index"]) for details in self._outputs]
        return Tensors(arrays, [quantization(details) for details in self._outputs])


def quantization(details: dict[str, Any]) -> Quantization:
    scale, zero_point = details["quantization"]
    return (scale, zero_point) if scale and np.dtype(details["dtype"]).kind in "iu" else None


def open_network(
    folder: Path, delegate: str | None, output_names: Sequence[str]
) -> tuple[Network, str]:
    """The network, and a line that says where it runs and why."""
    on_cpu = open_on_cpu(folder / MODEL, output_names)
    if delegate is None:
        return on_cpu, f"the CPU, with {MODEL}."
    model = folder / (VENDOR_MODEL if (folder / VENDOR_MODEL).exists() else MODEL)
    try:
        on_npu = _open_delegated(model, delegate, output_names)
        if on_npu.output_shapes != on_cpu.output_shapes:
            raise Unusable(f"{model.name} has other outputs than {MODEL}")
    except (Unusable, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        return on_cpu, f"the CPU, with {MODEL}. The NPU is not used: {cause}."
    return on_npu, f"the NPU, with {model.name} and the delegate {delegate}."


def open_on_cpu(model: Path, output_names: Sequence[str] = ()) -> Network:
    tflite, options = _tflite(), {"model_path": str(model), "num_threads": os.cpu_count()}
    try:
        try:
            return Network(tflite.Interpreter(**options), output_names)
        except RuntimeError:  # XNNPACK refuses some models that TFLite's own kernels run
            plain = tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = tflite.Interpreter(**options, experimental_op_resolver_type=plain)
            return Network(interpreter, output_names)
    except (RuntimeError, ValueError) as error:
        raise Unusable(f"cannot load {model}: {error}") from error


def _open_delegated(model: Path, delegate: str, output_names: Sequence[str]) -> Network:
    if not os.path.exists(delegate):
        raise Unusable(f"NXP's delegate is not at {delegate}")
    library, tflite = os.path.abspath(delegate), _tflite()
    try:
        _ = ctypes.CDLL(library).tflite_plugin_create_delegate
    except (OSError, AttributeError) as error:
        raise Unusable(f"the delegate does not load: {error}") from error
    interpreter = tflite.Interpreter(
        model_path=str(model),
        experimental_delegates=[tflite.load_delegate(library)],
        num_threads=os.cpu_count(),
    )
    # XNNPACK joins only when tensors are allocated, so until then any such node is the NPU's.
    if not any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details()):
        advice = (
            f". Compile it with NXP's compiler to {VENDOR_MODEL}" if model.name == MODEL else ""
        )
        raise Unusable(f"the delegate took no operator of {model.name}{advice}")
    return Network(interpreter, output_names)


def _tflite() -> Any:
    """NXP builds its delegate for the image's own tflite_runtime, so that comes first."""
    for package in ("tflite_runtime", "ai_edge_litert", "tensorflow.lite.python"):
        try:
            return importlib.import_module(f"{package}.interpreter")
        except ImportError:
            continue
    raise Unusable("TFLite is missing. Off the board, run `pip install ai-edge-litert`.")
