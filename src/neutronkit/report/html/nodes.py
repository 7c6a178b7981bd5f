"""The input model's operators, as the report draws and describes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from neutronkit.compiler.result import CompileResult
from neutronkit.graph import Op, Tensor
from neutronkit.targets.rules import Reason

_LABEL_LENGTH = 9
_LABELS = {
    "AVERAGE_POOL_2D": "AvgPool",
    "BATCH_MATMUL": "MatMul",
    "CONCATENATION": "Concat",
    "CONV_2D": "Conv",
    "DEPTHWISE_CONV_2D": "DwConv",
    "DEQUANTIZE": "Dequant",
    "FULLY_CONNECTED": "Dense",
    "HARD_SWISH": "HSwish",
    "MAX_POOL_2D": "MaxPool",
    "RESIZE_BILINEAR": "Resize",
    "RESIZE_NEAREST_NEIGHBOR": "Resize",
    "SQUARED_DIFFERENCE": "SqDiff",
    "STRIDED_SLICE": "Slice",
    "TRANSPOSE_CONV": "Deconv",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "LSTM",
}


@dataclass(frozen=True)
class DrawnOperator:
    name: str
    type: str
    side: Literal["npu", "cpu", "port"]
    sources: tuple[int, ...]
    facts: tuple[tuple[str, str], ...]
    reasons: tuple[Reason, ...] = ()

    @property
    def label(self) -> str:
        label = _LABELS.get(self.type) or self.type.title().replace("_", "")
        return label if len(label) <= _LABEL_LENGTH else f"{label[: _LABEL_LENGTH - 2]}…"


def graph_nodes(result: CompileResult, errors: Mapping[str, float]) -> list[DrawnOperator]:
    """The inputs, then the operators, then the outputs. `errors` has SQNRs by tensor name."""
    stages = result._stages
    on_cpu = {operator.index: operator for operator in result.cpu_operators}
    cycles: Counter[object] = Counter()
    home: dict[Op, str] = {}
    for graph, part in zip(result.graphs, stages.extraction.parts, strict=True):
        home |= dict.fromkeys(part.ops, graph.name)
        for layer in part.schedule.layers:
            cycles[layer.origin] += layer.cycles

    def placement(index: int, op: Op) -> list[tuple[str, str]]:
        if index in on_cpu:
            return [("Runs on", "the CPU"), ("Estimate", f"{on_cpu[index].ms:.3f} ms")]
        replacements = stages.prepared.replacements[op]
        own = sum(
            cycles[replacement] for replacement in replacements if replacement.name == op.name
        )
        return [
            (
                "Runs on",
                f"the NPU, in {home[replacements[-1]]}"
                if replacements
                else "nothing: it is not needed",
            ),
            ("Estimate", f"{own:,} cycles" if own else "no cycles of its own"),
        ]

    nodes = [_port("Input", tensor, ()) for tensor in stages.source.inputs]
    writer = {tensor: index for index, tensor in enumerate(stages.source.inputs)}
    for index, op in enumerate(stages.source.ops):
        facts = [
            *placement(index, op),
            *_tensor_facts("In", [tensor for tensor in op.inputs if not tensor.is_constant]),
            *_tensor_facts("Out", op.outputs),
            *(("SQNR", f"{errors[t.name]:.1f} dB") for t in op.outputs if t.name in errors),
        ]
        sources = tuple(dict.fromkeys(writer[tensor] for tensor in op.inputs if tensor in writer))
        writer |= dict.fromkeys(op.outputs, len(nodes))
        reasons = on_cpu[index].reasons if index in on_cpu else ()
        side: Literal["npu", "cpu"] = "cpu" if reasons else "npu"
        nodes.append(DrawnOperator(op.name, op.type_name, side, sources, tuple(facts), reasons))
    for tensor in stages.source.outputs:
        nodes.append(_port("Output", tensor, (writer[tensor],) if tensor in writer else ()))
    return nodes


def _port(role: str, tensor: Tensor, sources: tuple[int, ...]) -> DrawnOperator:
    return DrawnOperator(tensor.name, role, "port", sources, tuple(_tensor_facts("Type", [tensor])))


def _tensor_facts(role: str, tensors: Sequence[Tensor]) -> list[tuple[str, str]]:
    facts = [(role, f"{tensor.dtype} {list(tensor.shape)}") for tensor in tensors]
    quant = tensors[0].quant if len(tensors) == 1 and role != "In" else None
    if quant and not quant.per_channel:
        facts.append(("Scale", f"{quant.scale:.6g}, zero point {quant.zero_point}"))
    return facts
