"""The onnx package's own tests of the operators that inference models use."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx

import neutronkit
from neutronkit.tflite import InterpreterError, Session
from support.board_reference import run_in_tflite_219

# Of the other operators only the first input is fed. The rest are constants, as in a real model.
_EVERY_INPUT_FED = [
    "Add",
    "And",
    "Attention",
    "Concat",
    "DeformConv",
    "Div",
    "Einsum",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "GridSample",
    "Less",
    "LessOrEqual",
    "MatMul",
    "Max",
    "Mean",
    "Min",
    "Mod",
    "Mul",
    "Or",
    "Pow",
    "RoiAlign",
    "Sub",
    "Sum",
    "Where",
    "Xor",
]
_FIRST_INPUT_FED = [
    "Abs",
    "AffineGrid",
    "ArgMax",
    "ArgMin",
    "AveragePool",
    "BatchNormalization",
    "Ceil",
    "Celu",
    "Clip",
    "Conv",
    "ConvTranspose",
    "Cos",
    "CumSum",
    "DepthToSpace",
    "DequantizeLinear",
    "Elu",
    "Erf",
    "Exp",
    "Expand",
    "Flatten",
    "Floor",
    "Gather",
    "GatherElements",
    "GatherND",
    "Gelu",
    "Gemm",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "GroupNormalization",
    "GRU",
    "HardSigmoid",
    "HardSwish",
    "Identity",
    "InstanceNormalization",
    "LayerNormalization",
    "LeakyRelu",
    "Log",
    "LogSoftmax",
    "LpNormalization",
    "LRN",
    "LSTM",
    "MaxPool",
    "Mish",
    "Neg",
    "Not",
    "OneHot",
    "Pad",
    "PRelu",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
    "Reciprocal",
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSumExp",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceProd",
    "ReduceSum",
    "ReduceSumSquare",
    "Relu",
    "Reshape",
    "Resize",
    "ReverseSequence",
    "RMSNormalization",
    "RNN",
    "RotaryEmbedding",
    "Round",
    "ScatterND",
    "Selu",
    "Sigmoid",
    "Sign",
    "Sin",
    "Slice",
    "Softmax",
    "Softplus",
    "Softsign",
    "SpaceToDepth",
    "Split",
    "Sqrt",
    "Squeeze",
    "Swish",
    "Tanh",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Unsqueeze",
    "Upsample",
    "Where",
]
_TYPES = ("float32", "int8", "uint8", "int32", "int64", "bool")


@dataclass
class Case:
    name: str
    model: bytes
    inputs: list
    expected: list

    def is_right(self, outputs):
        """`outputs` is None if the model did not run."""
        slack = 1 if "qlinear" in self.name else 1e-4  # integer kernels may round the other way
        return outputs is not None and all(
            got.shape == wanted.shape
            and np.allclose(got.astype(float), wanted.astype(float), 1e-3, slack, equal_nan=True)
            for got, wanted in zip(outputs, self.expected, strict=True)
        )


def onnx_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    for test in tests:
        if "training" in test.name or "expanded" in test.name or len(test.model.graph.node) != 1:
            continue
        graph, kind = test.model.graph, test.model.graph.node[0].op_type
        inputs, outputs = ([_plain(value) for value in side] for side in test.data_sets[0])
        usable = all(value is not None for value in inputs + outputs)
        if usable and kind in _EVERY_INPUT_FED + _FIRST_INPUT_FED:
            fed = len(inputs) if kind in _EVERY_INPUT_FED else 1
            for info, value in zip(graph.input[fed:], inputs[fed:], strict=False):
                graph.initializer.append(onnx.numpy_helper.from_array(value, info.name))
            yield Case(test.name, test.model.SerializeToString(), inputs[:fed], outputs)


def _plain(value):
    """A non-empty array of a type that TFLite has, or None."""
    value = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    usable = isinstance(value, np.ndarray | np.generic) and value.dtype.name in _TYPES
    return np.asarray(value) if usable and value.size else None


def converted_cases():
    """The cases with TFLite models in place of the ONNX ones, and why any were refused."""
    converted, refused = [], {}
    for case in onnx_cases():
        try:
            case.model = neutronkit.convert(case.model).model
            converted.append(case)
        except neutronkit.NeutronKitError as error:
            refused[case.name] = str(error)
    return converted, refused


def run_in_litert(cases, kernels):
    def run(case):
        try:
            return Session(case.model, kernels).run(case.inputs)
        except InterpreterError:
            return None

    return [run(case) for case in cases]


def run_in_tensorflow(cases, python):
    results = run_in_tflite_219(python, [(case.model, [case.inputs]) for case in cases], "BUILTIN")
    return [samples and samples[0] for samples in results]
