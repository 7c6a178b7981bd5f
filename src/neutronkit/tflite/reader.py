""".tflite to the IR."""

import io
import struct
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from neutronkit.errors import NeutronKitError
from neutronkit.files import Source, read_source
from neutronkit.graph import (
    ABSENT,
    OTHER,
    Array,
    Graph,
    InvalidGraph,
    Model,
    Op,
    Quant,
    Signature,
    Tensor,
    verify,
)
from neutronkit.limits import MAX_OPERATORS, MAX_TENSORS
from neutronkit.model_kind import model_kind
from neutronkit.tflite.schema import DTYPES, KINDS, fb, unpack_options

T = TypeVar("T")

_WRONG_FORMAT = {
    "onnx": "this is an ONNX model, not a TFLite one. Convert it first, with onnx2tflite",
    "keras": "this looks like a Keras model, not a TFLite one. Run `neutronkit convert` on it",
    "frozen_graph": "this is a frozen graph, not a TFLite model. Run `neutronkit convert` on it",
    "torch_export": "this is a PyTorch model, not a TFLite one. Run `neutronkit convert` on it",
    "torch_pickle": "this is a PyTorch checkpoint, not a TFLite model. Export it to ONNX first",
    "unknown": "this is not a TFLite model: it lacks the TFL3 mark. Check the path",
}
# These number tensors or operators, so they would be wrong in any file that we write.
_POSITIONAL_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")


@dataclass(frozen=True)
class OpExtras:
    """The parts of an operator that only the writer needs."""

    kind: str
    version: int
    mutating_inputs: Any


def read_model(source: Source) -> Model:
    return read_indexed(source)[0]


def read_indexed(source: Source) -> tuple[Model, dict[Tensor, int]]:
    """The model, and the index in the file of each tensor of its main graph."""
    file = read_source(source)
    if (found := model_kind(file)) != "tflite":
        raise NeutronKitError(f"{file.name}: {_WRONG_FORMAT[found]}.")
    try:
        return _Reader(file.data).model()
    except InvalidGraph as error:
        raise NeutronKitError(f"{file.name}: invalid TFLite model: {error}.") from error


def _parse(data: bytes) -> Any:
    try:
        root = fb.Model.GetRootAs(data, 0)
        # Count first: a small file can name one large table many times over.
        graphs = [root.Subgraphs(i) for i in range(root.SubgraphsLength())]
        operators = sum(graph.OperatorsLength() for graph in graphs)
        tensors = sum(graph.TensorsLength() for graph in graphs)
        if 4 * (operators + tensors) > len(data):
            raise ValueError("more tables than bytes")
        if operators > MAX_OPERATORS or tensors > MAX_TENSORS:
            raise InvalidGraph(
                f"it has {operators:,} operators and {tensors:,} tensors; "
                f"the limits are {MAX_OPERATORS:,} and {MAX_TENSORS:,}"
            )
        return fb.ModelT.InitFromObj(root)
    except (struct.error, ValueError, TypeError, LookupError, OverflowError) as error:
        raise InvalidGraph("the file is truncated or damaged. Copy or export it again") from error


def _items(vector: Any) -> list[Any]:
    if vector is None:
        return []
    return list(vector.tolist() if isinstance(vector, np.ndarray) else vector)


def _text(raw: bytes | str | None) -> str:
    return raw.decode("utf-8", "replace") if isinstance(raw, bytes) else raw or ""


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise InvalidGraph(f"{what} index {index} is out of range: there are {len(items)}")
    return items[index]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.file = data, _parse(data)
        self.buffers, self.opcodes = _items(self.file.buffers), _items(self.file.operatorCodes)

    def model(self) -> tuple[Model, dict[Tensor, int]]:
        subgraphs = _items(self.file.subgraphs)
        if not subgraphs:
            raise InvalidGraph("it holds no graph")
        if self.file.version != 3:
            raise InvalidGraph(f"its schema version is {self.file.version}, and TFLite reads 3")
        if getattr(self.file, "externalBuffers", None):
            raise InvalidGraph("its weights are in other files. Export it as one file")
        tensors = [[self._tensor(raw) for raw in _items(graph.tensors)] for graph in subgraphs]
        graphs = [self._graph(*pair) for pair in zip(subgraphs, tensors, strict=True)]
        _check_calls(graphs)
        signatures = [_signature(raw, subgraphs) for raw in _items(self.file.signatureDefs)]
        model = Model(
            graphs, _text(self.file.description), self._metadata(), signatures, _archive(self.data)
        )
        return model, {tensor: index for index, tensor in enumerate(tensors[0])}

    def _metadata(self) -> dict[str, bytes]:
        return {
            _text(entry.name): self._buffer(entry.buffer).tobytes()
            for entry in _items(self.file.metadata)
            if _text(entry.name) not in _POSITIONAL_METADATA
        }

    def _buffer(self, index: int) -> Array:
        if index == 0 and not self.buffers:
            return np.zeros(0, np.uint8)
        buffer = _at(self.buffers, index, "buffer")
        return self._bytes(buffer.data, buffer.offset, buffer.size)

    def _bytes(self, inline: Array | None, offset: int, size: int) -> Array:
        """Large files keep data after the flatbuffer, and refer to it by offset."""
        if offset <= 1:
            return np.zeros(0, np.uint8) if inline is None else inline
        if offset + size > len(self.data):
            raise InvalidGraph("the file is truncated: data lies past its end. Copy it again")
        return np.frombuffer(self.data, np.uint8, size, offset)

    def _tensor(self, raw: Any) -> Tensor:
        dtype = OTHER if raw.sparsity else DTYPES.get(raw.type, OTHER)
        name, shape = _text(raw.name), tuple(_items(raw.shape))
        open_axes = tuple(i for i, size in enumerate(_items(raw.shapeSignature)) if size < 0)
        tensor = Tensor(name, shape, dtype, _quant(raw), None, raw.isVariable, open_axes, raw)
        stored = self._buffer(raw.buffer)
        if stored.size and dtype == OTHER:
            tensor.data = stored
        elif stored.size:
            if stored.size != tensor.nbytes or min(shape, default=0) < 0 or len(shape) > 32:
                raise InvalidGraph(f"tensor {tensor} holds {stored.size} bytes, which do not fit")
            tensor.data = stored.view(dtype).reshape(shape)
        return tensor

    def _graph(self, raw: Any, tensors: list[Tensor]) -> Graph:
        def pick(indices: Any) -> list[Tensor]:
            return [_at(tensors, index, "tensor") for index in _items(indices)]

        ops = []
        for operator in _items(raw.operators):
            op = self._op(operator)
            op.inputs = [ABSENT if i == -1 else pick([i])[0] for i in _items(operator.inputs)]
            op.outputs, op.intermediates = pick(operator.outputs), pick(operator.intermediates)
            op.source = op.outputs[0].name if op.outputs else ""
            ops.append(op)
        graph = Graph(pick(raw.inputs), pick(raw.outputs), ops, _text(raw.name))
        _mark_empty_constants(graph)
        # Old exporters leave shapes for the interpreter to work out, so those are not checked.
        verify(graph, shapes=False)
        return graph

    def _op(self, raw: Any) -> Op:
        opcode = _at(self.opcodes, raw.opcodeIndex, "operator code")
        code = max(opcode.builtinCode, opcode.deprecatedBuiltinCode)  # old files set the latter
        kind = KINDS.get(code, f"BUILTIN_{code}")
        if code not in KINDS and (raw.builtinOptionsType or raw.builtinOptions2Type):
            raise InvalidGraph(f"operator code {code} is unknown. Try a newer ai-edge-litert")
        custom = self._bytes(
            raw.customOptions, raw.largeCustomOptionsOffset, raw.largeCustomOptionsSize
        )
        return Op(
            kind,
            [],
            [],
            unpack_options(kind, raw),
            custom_code=_text(opcode.customCode) if kind == "CUSTOM" else "",
            custom_options=custom.tobytes(),
            opaque=OpExtras(kind, opcode.version, raw.mutatingVariableInputs),
        )


def _quant(raw: Any) -> Quant | None:
    stored = raw.quantization
    if stored is None or stored.scale is None or len(stored.scale) == 0:
        return None
    zero_points = _items(stored.zeroPoint) or [0]
    if len(zero_points) not in (1, len(stored.scale)):
        raise InvalidGraph(
            f"tensor {_text(raw.name)!r} has {len(stored.scale)} scales "
            f"but {len(zero_points)} zero points"
        )
    # Some exporters give a depthwise bias the axis of its weights.
    axis = 0 if len(_items(raw.shape)) == 1 else stored.quantizedDimension
    return Quant.of(stored.scale, zero_points, axis)


def _mark_empty_constants(graph: Graph) -> None:
    """A constant without elements has no bytes to tell it by."""
    computed = {*graph.inputs, *(t for op in graph.ops for t in (*op.outputs, *op.intermediates))}
    for tensor in graph.tensors():
        if tensor.shape == (0,) and tensor not in computed and tensor.dtype != OTHER:
            tensor.data = np.zeros(0, tensor.dtype)


def _check_calls(graphs: list[Graph]) -> None:
    for op in (op for graph in graphs for op in graph.ops):
        for name, index in op.options.items():
            if name.endswith("subgraph_index"):
                _at(graphs, index, f"{op.kind} {op.name!r}: subgraph")


def _signature(raw: Any, subgraphs: list[Any]) -> Signature:
    graph = _at(subgraphs, raw.subgraphIndex, "a signature's subgraph")

    def positions(entries: Any, ends: list[int]) -> dict[str, int]:
        found = (entry for entry in _items(entries) if entry.tensorIndex in ends)
        return {_text(entry.name): ends.index(entry.tensorIndex) for entry in found}

    return Signature(
        _text(raw.signatureKey),
        raw.subgraphIndex,
        positions(raw.inputs, _items(graph.inputs)),
        positions(raw.outputs, _items(graph.outputs)),
    )


def _archive(data: bytes) -> bytes:
    """The ZIP archive at the end of the file, rebuilt to stand alone, if there is one."""
    if b"PK\x05\x06" not in data[-1024:]:
        return b""
    rebuilt = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(rebuilt, "w") as new:
            if sum(entry.file_size for entry in old.infolist()) > max(1 << 26, len(data)):
                raise InvalidGraph("its attached files unpack to more than 64 MiB")
            for entry in old.infolist():
                new.writestr(zipfile.ZipInfo(entry.filename), old.read(entry))
    except InvalidGraph:
        raise
    except Exception:  # zipfile raises many kinds; weights that only look like an archive are fine
        return b""
    return rebuilt.getvalue()
