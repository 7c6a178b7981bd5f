"""Stand-ins for the TFLite of NXP's image, on a real interpreter: its Python and benchmark_model.

The "NPU" runs the operators that the stand-in compiler carried in each NeutronGraph. They go to
XNNPACK, which rounds unlike the reference kernels, as a chip does. Our own delegate is real.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert import interpreter as litert

from neutronkit.graph import Builder, Quant, Tensor
from neutronkit.tflite import read_model, write_model

OpResolverType = litert.OpResolverType
_NXP = object()


def load_delegate(path, options=None):
    if Path(path).name == "libneutron_delegate.so" and Path(path).exists():
        print("INFO: NeutronDelegate delegate: stdout is not safe from this.", flush=True)
        return _NXP
    return litert.load_delegate(path, options)


class Interpreter(litert.Interpreter):
    def __init__(self, model_content, experimental_delegates=(), **options):
        real = [delegate for delegate in experimental_delegates if delegate is not _NXP]
        if len(real) < len(experimental_delegates):
            model_content = _delegated(model_content, os.environ.get("MISCOMPUTES", ""))
        super().__init__(model_content=model_content, experimental_delegates=real, **options)


def _delegated(data, miscomputed):
    """`miscomputed` names the result that is wrong, after any that must share its NPU graph."""
    *partners, victim = miscomputed.split("+")
    model = read_model(data)
    builder, ops = Builder(model.main), model.main.ops
    model.main.ops = []
    for op in ops:
        if op.custom_code != "NeutronGraph":
            builder.append(op)
            continue
        inner = read_model(op.inputs[-2].value.tobytes()).main
        outer = {tensor.name: tensor for tensor in (*op.inputs, *op.outputs)}
        fused = {each.output.name for each in inner.ops}.issuperset(partners)
        for each in inner.ops:
            each.inputs = [t if t.is_constant else outer.get(t.name, t) for t in each.inputs]
            each.outputs = [outer.get(t.name, t) for t in each.outputs]
            builder.append(each)
            if fused and each.output.name == victim:
                _spoil(builder, each)
    return write_model(model)


def _spoil(builder, op):
    """Every other channel comes out 24 steps too high."""
    y = op.output
    op.outputs = [Tensor("unspoilt", y.shape, y.dtype, y.quant)]
    error = builder.constant(24 * (np.arange(y.shape[-1]) % 2), np.int8, Quant.of(y.quant.scale))
    builder.op("ADD", [op.output, error])
    builder.graph.ops[-1].outputs = [y]


def benchmark_model(words):
    """Delegates as in TFLite's benchmark_tflite_model.cc and its delegate providers.

    They are applied in the order of their flags, and a failure ends the run. Applying XNNPACK
    prepares every operator. Unless --use_xnnpack is false, it also takes what is left at the end.
    """
    flags = dict(word.removeprefix("--").split("=", 1) for word in words)
    model, delegates = Path(flags["graph"]).read_bytes(), []
    kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if flags.get("use_xnnpack") == "false" else "AUTO"

    def prepared(failure):
        interpreter = Interpreter(
            model, delegates, experimental_op_resolver_type=OpResolverType[kernels]
        )
        shapes = filter(None, flags.get("input_layer_shape", "").split(":"))
        for details, shape in zip(interpreter.get_input_details(), shapes, strict=False):
            interpreter.resize_tensor_input(details["index"], list(map(int, shape.split(","))))
        try:
            interpreter.allocate_tensors()
        except RuntimeError as error:
            sys.exit(f"ERROR: {error}\nERROR: {failure}")
        return interpreter

    for name, value in flags.items():
        if name == "external_delegate_path":
            options = filter(None, flags.get("external_delegate_options", "").split(";"))
            delegates.append(load_delegate(value, dict(pair.split(":") for pair in options)))
        elif (name, value) == ("use_xnnpack", "true"):
            prepared("Failed to apply XNNPACK delegate.")
    interpreter = prepared("Failed to allocate tensors!")

    names = flags.get("input_layer", "").split(",")
    for item in filter(None, flags.get("input_layer_value_files", "").split(",")):
        name, path = item.split(":")
        details = interpreter.get_input_details()[names.index(name)]
        values = np.fromfile(path, details["dtype"]).reshape(details["shape"])
        interpreter.set_tensor(details["index"], values)
    start = time.perf_counter()
    interpreter.invoke()
    print(f"INFO: count=1 curr={1e6 * (time.perf_counter() - start):.0f}")
    if path := flags.get("output_filepath"):
        outputs = (interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details())
        Path(path).write_bytes(b"".join(array.tobytes() for array in outputs))


if __name__ == "__main__":
    benchmark_model(sys.argv[1:])
