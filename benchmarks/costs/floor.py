"""The least that any tool must do, in a folder that holds a build.

python benchmarks/costs/floor.py             load float.tflite in LiteRT, and run it once
python benchmarks/costs/floor.py DATA        also time a pass over the samples, into pass.json
python benchmarks/costs/floor.py DATA npy    write the samples as onnx2quant takes them
"""

import json
import sys
import time
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter


def opened(data: str):
    """With the preprocessing that the build chose."""
    from neutronkit.api.preparation import prepare
    from neutronkit.api.step_options import ProfileOptions
    from neutronkit.tflite import read_model

    return prepare(read_model("float.tflite"), data, ProfileOptions("float.tflite")).samples


def time_pass(interpreter: Interpreter, data: str) -> None:
    samples, inputs = opened(data), interpreter.get_input_details()
    start = time.process_time()
    for sample in samples:
        for details, array in zip(inputs, sample.arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
    figures = {"samples": len(samples), "seconds": time.process_time() - start}
    Path("pass.json").write_text(json.dumps(figures))


def write_arrays(data: str) -> None:
    import numpy as np

    ports = json.loads(Path("built/build.json").read_text("utf-8"))["inputs"]
    for number, sample in enumerate(opened(data)):
        for at, (port, array) in enumerate(zip(ports, sample.arrays, strict=True)):
            Path(f"arrays{at}").mkdir(exist_ok=True)
            np.save(f"arrays{at}/{number}.npy", array.transpose(np.argsort(port["order"])))


if __name__ == "__main__":
    interpreter = Interpreter("float.tflite", num_threads=1)
    interpreter.allocate_tensors()
    interpreter.invoke()
    if len(sys.argv) == 2:
        time_pass(interpreter, sys.argv[1])
    elif len(sys.argv) == 3:
        write_arrays(sys.argv[1])
