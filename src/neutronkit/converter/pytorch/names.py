"""Naming the exported nodes and values after the modules that they come from."""

import ast
from collections import Counter
from collections.abc import Sequence

import onnx

from neutronkit.converter.ordering import bodies, with_inner_nodes

_FUSING = ("Conv", "ConvTranspose", "Gemm")
_SCOPES = "pkg.torch.onnx.name_scopes"  # such as "['', 'stem', 'stem.0', 'conv2d']"


def output_names(keys: object, count: int) -> list[str]:
    """The keys of a dictionary of outputs, or else "output", "output_1" and so on."""
    if isinstance(keys, list) and len(keys) == count and all(isinstance(k, str) for k in keys):
        return keys
    return [f"output_{at}" if at else "output" for at in range(count)]


def name_after_modules(graph: onnx.GraphProto, outputs: Sequence[str]) -> None:
    """A node, and its result, become such as "stem.0/Conv"."""
    given = [*(info.name for info in graph.input), *(tensor.name for tensor in graph.initializer)]
    taken = Counter(given)

    def fresh(wanted: str) -> str:
        taken[wanted] += 1
        return wanted if taken[wanted] == 1 else fresh(f"{wanted}_{taken[wanted] - 1}")

    renamed: dict[str, str] = {}
    for info, name in zip(graph.output, outputs, strict=True):
        if info.name not in given and info.name not in renamed:
            renamed[info.name] = fresh(name)
    modules: dict[str, str] = {}
    for node in graph.node:
        # The exporter's optimizer makes nodes that have no scope.
        module = _module_of(node) or next((modules[x] for x in node.input if x in modules), "")
        modules.update(dict.fromkeys(node.output, module))
        node.name = fresh(f"{module}/{node.op_type}".lstrip("/"))
        for at, name in enumerate(node.output):
            if name and name not in renamed:
                renamed[name] = fresh(f"{node.name}_output_{at}") if at else node.name
    graphs = [graph]
    for node in with_inner_nodes(graph.node):
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        del node.metadata_props[:]
        graphs += bodies(node)
    for info in (info for part in graphs for info in (*part.output, *part.value_info)):
        info.name = renamed.get(info.name, info.name)


def _module_of(node: onnx.NodeProto) -> str:
    """The module's path: "/" for the model itself, and "" if the node does not say."""
    weights = node.input[1] if node.op_type in _FUSING else ""
    if weights.endswith(".weight"):  # with a batch norm folded in, it has the norm's scope
        return weights.removesuffix(".weight")
    scopes = [
        ast.literal_eval(entry.value) for entry in node.metadata_props if entry.key == _SCOPES
    ]
    return (scopes[0][-2] or "/") if scopes and len(scopes[0]) > 1 else ""
