"""Run a model on a board, with nothing but the NumPy and the TFLite of NXP's image.

On stdin: a line of JSON, the model, and each sample's inputs as raw bytes.
On stdout: START, and then each sample's results in NumPy's own format.
"""

import importlib
import json
import os
import signal
import sys
from typing import Any

import numpy as np

START = b"\nneutronkit: the results follow\n"
_HANG_SECONDS = 300


def _tflite() -> Any:
    """NXP builds its delegate for the image's own tflite_runtime, so that comes first."""
    for package in ("tflite_runtime", "ai_edge_litert", "tensorflow.lite.python"):
        try:
            return importlib.import_module(f"{package}.interpreter")
        except ImportError:
            continue
    sys.exit("The board's Python has no tflite_runtime. Use an image with eIQ.")


def _load(model: bytes, job: dict[str, Any], kernels: str) -> Any:
    tflite = _tflite()
    interpreter = tflite.Interpreter(
        model_content=model,
        num_threads=job["threads"],
        experimental_delegates=[tflite.load_delegate(job["delegate"])] if job["delegate"] else [],
        experimental_op_resolver_type=tflite.OpResolverType[kernels],
        experimental_preserve_all_tensors=bool(job["watched"]),
    )
    interpreter.allocate_tensors()
    return interpreter


def main() -> None:
    source, results = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # delegates print to stdout
    job = json.loads(source.readline())
    model = source.read(job["model_bytes"])
    signal.alarm(_HANG_SECONDS)
    try:
        interpreter = _load(model, job, "AUTO")
    except RuntimeError:  # XNNPACK refuses some models that TFLite's own kernels run
        interpreter = _load(model, job, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    inputs, wanted = interpreter.get_input_details(), interpreter.get_output_details()
    if job["watched"]:
        by_name = {details["name"]: details for details in interpreter.get_tensor_details()}
        wanted = [by_name[name] for name in job["watched"]]

    results.write(START)
    for _ in range(job["samples"]):
        signal.alarm(_HANG_SECONDS)
        if job["reset_state"]:
            interpreter.reset_all_variables()
        for details in inputs:
            array = np.empty(details["shape"], details["dtype"])
            values = np.frombuffer(source.read(array.nbytes), array.dtype)
            interpreter.set_tensor(details["index"], values.reshape(array.shape))
        interpreter.invoke()
        for details in wanted:
            _write(results, np.asarray(interpreter.get_tensor(details["index"])))
    results.flush()


def _write(file: Any, array: Any) -> None:
    """As np.save does, which cannot write to a pipe."""
    array = np.array(array, order="C")
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.tobytes())


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"The board's TFLite cannot run the model: {' '.join(str(error).split())}")
