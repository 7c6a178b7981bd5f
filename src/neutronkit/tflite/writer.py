"""The IR to .tflite."""

import io
import zipfile
from collections.abc import Hashable
from typing import Any

import flatbuffers
import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.graph import ABSENT, OTHER, Array, Graph, Model, Op, Signature, Tensor
from neutronkit.limits import MAX_FILE_BYTES
from neutronkit.tflite.reader import OpExtras
from neutronkit.tflite.schema import KIND_CODES, TYPE_CODES, fb, pack_options
from neutronkit.tflite.versions import required_version

_ALIGNMENT = 16
_LAST_ONE_BYTE_CODE = 127
_SMALL_BUFFER = 1024  # up to this size, equal constants share a buffer


def write_model(model: Model | Graph) -> bytes:
    """Tensors are numbered in the order of `Graph.tensors()`."""
    model = Model([model]) if isinstance(model, Graph) else model
    writer = _Writer()
    file = fb.ModelT()
    file.version, file.description = 3, model.description or None
    file.subgraphs = [writer.subgraph(graph) for graph in model.graphs]
    file.metadata = [writer.metadata(*entry) for entry in model.metadata.items()] or None
    file.signatureDefs = [_signature(s, file.subgraphs) for s in model.signatures] or None
    file.operatorCodes = [_opcode(*key) for key in writer.opcodes]
    file.buffers = writer.buffers
    data = _pack(file)
    return _with_archive(data, model.attachment) if model.attachment else data


def _pack(file: Any) -> bytes:
    payload = sum(buffer.data.size for buffer in file.buffers[1:])
    tables = sum(len(graph.tensors) + len(graph.operators) for graph in file.subgraphs)
    if payload + 256 * tables > MAX_FILE_BYTES:
        raise NeutronKitError(
            f"the model holds {payload / 2**30:.1f} GiB of constants; a .tflite file can hold 2."
        )
    # Sized in advance: growing would copy all the weights, and double the memory.
    builder = flatbuffers.Builder(min(payload + payload // 16 + 512 * tables, MAX_FILE_BYTES))
    builder.Finish(file.Pack(builder), file_identifier=b"TFL3")
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


class _AlignedBuffer(fb.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:
        """Straight into the file: the generated code copies the weights twice."""
        size = self.data.size
        builder.StartVector(1, size, _ALIGNMENT)
        builder.head -= size
        memoryview(builder.Bytes)[builder.head : builder.head + size] = self.data
        data = builder.EndVector()
        fb.BufferStart(builder)
        fb.BufferAddData(builder, data)
        return fb.BufferEnd(builder)


class _Writer:
    def __init__(self) -> None:
        self.buffers = [fb.BufferT()]  # by convention, buffer 0 is empty
        self.opcodes: dict[tuple[str, str, int], int] = {}
        self._buffer_index: dict[Hashable, int] = {}

    def subgraph(self, graph: Graph) -> Any:
        tensors = graph.tensors()
        index = {tensor: i for i, tensor in enumerate(tensors)} | {ABSENT: -1}
        raw = fb.SubGraphT()
        raw.name = graph.name
        raw.tensors = [self._tensor(tensor) for tensor in tensors]
        raw.inputs, raw.outputs = _indices(graph.inputs, index), _indices(graph.outputs, index)
        raw.operators = [self._operator(op, index) for op in graph.ops]
        return raw

    def metadata(self, name: str, value: bytes) -> Any:
        entry = fb.MetadataT()
        entry.name, entry.buffer = name, self._buffer(np.frombuffer(value, np.uint8))
        return entry

    def _buffer(self, data: Array | None) -> int:
        if data is None or data.size == 0:
            return 0
        stored = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        # Each view is kept in `buffers`, so its address stays its own.
        key = (
            stored.tobytes() if stored.size <= _SMALL_BUFFER else (stored.ctypes.data, stored.size)
        )
        if key not in self._buffer_index:
            self._buffer_index[key] = len(self.buffers)
            self.buffers.append(_AlignedBuffer())
            self.buffers[-1].data = stored
        return self._buffer_index[key]

    def _tensor(self, tensor: Tensor) -> Any:
        read: Any = tensor.opaque
        raw = fb.TensorT()
        raw.name, raw.shape = tensor.name, np.array(tensor.shape, np.int32)
        raw.buffer, raw.isVariable = self._buffer(tensor.data), tensor.is_variable
        raw.hasRank = read.hasRank if read else True
        if tensor.open_axes:
            sizes = enumerate(tensor.shape)
            raw.shapeSignature = [-1 if axis in tensor.open_axes else n for axis, n in sizes]
        if tensor.dtype == OTHER:
            raw.type, raw.quantization = read.type, read.quantization
            raw.sparsity, raw.variantTensors = read.sparsity, read.variantTensors
        else:
            raw.type, raw.quantization = TYPE_CODES[tensor.dtype], _quantization(tensor)
        return raw

    def _operator(self, op: Op, index: dict[Tensor, int]) -> Any:
        raw, version = fb.OperatorT(), required_version(op)
        if isinstance(op.opaque, OpExtras) and op.opaque.kind == op.kind:
            version = max(version, op.opaque.version)
            raw.mutatingVariableInputs = op.opaque.mutating_inputs
        key = (op.kind, op.custom_code, version)
        raw.opcodeIndex = self.opcodes.setdefault(key, len(self.opcodes))
        raw.inputs, raw.outputs = _indices(op.inputs, index), _indices(op.outputs, index)
        if op.intermediates:
            raw.intermediates = _indices(op.intermediates, index)
        if op.custom_options:
            raw.customOptions = np.frombuffer(op.custom_options, np.uint8)
        pack_options(op.kind, op.options, raw)
        return raw


def _indices(tensors: list[Tensor], index: dict[Tensor, int]) -> Array:
    return np.array([index[tensor] for tensor in tensors], np.int32)


def _quantization(tensor: Tensor) -> Any:
    read = getattr(tensor.opaque, "quantization", None)
    if tensor.quant is None and read is None:
        return None
    raw = fb.QuantizationParametersT()
    if read is not None:
        raw.min, raw.max = read.min, read.max
        raw.details, raw.detailsType = read.details, read.detailsType if read.details else 0
    if tensor.quant is not None:
        raw.scale = np.array(tensor.quant.scales, np.float32)
        raw.zeroPoint = np.array(tensor.quant.zero_points, np.int64)
        raw.quantizedDimension = tensor.quant.axis
    return raw


def _opcode(kind: str, custom_code: str, version: int) -> Any:
    code = KIND_CODES[kind] if kind in KIND_CODES else int(kind.removeprefix("BUILTIN_"))
    raw = fb.OperatorCodeT()
    raw.builtinCode, raw.deprecatedBuiltinCode = code, max(0, min(code, _LAST_ONE_BYTE_CODE))
    raw.customCode, raw.version = custom_code or None, version
    return raw


def _signature(signature: Signature, subgraphs: list[Any]) -> Any:
    def entries(positions: dict[str, int], indices: Array) -> list[Any]:
        return [fb.TensorMapT(name, int(indices[at])) for name, at in positions.items()]

    graph, raw = subgraphs[signature.graph], fb.SignatureDefT()
    raw.signatureKey, raw.subgraphIndex = signature.key, signature.graph
    raw.inputs = entries(signature.inputs, graph.inputs)
    raw.outputs = entries(signature.outputs, graph.outputs)
    return raw


def _with_archive(data: bytes, archive: bytes) -> bytes:
    """Append the archive's files. TFLite's tools expect offsets from the start of the model."""
    file = io.BytesIO(data)
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(file, "a") as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name))
    return file.getvalue()
