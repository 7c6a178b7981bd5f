"""Finding the node at which a converted model first goes wrong.

Each ONNX node is run on the values that the converted model computed for its inputs. Errors then
cannot pile up, so a wrong node stands out from rounding that a Floor or an ArgMax magnifies.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from neutronkit.converter.arrays.emitter import read_through
from neutronkit.converter.build import Built, build_graph, from_onnx
from neutronkit.converter.node import Node
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.ordering import needed_nodes
from neutronkit.converter.qdq.rounding import Rounding
from neutronkit.converter.reference import CannotRun, Reference, run_reference_evaluator
from neutronkit.converter.rewriting import rewrite_converted
from neutronkit.converter.tensors import tensor_type
from neutronkit.converter.tolerance import Tolerance, normalized_mean
from neutronkit.graph import Array
from neutronkit.tflite import Session, write_model

_NOISE = 4e-6  # of a node's largest input: what is left when its terms cancel


@dataclass
class Diagnosis:
    model: OnnxModel
    options: ConvertOptions
    tolerance: Tolerance
    reference: Reference
    sample: Mapping[str, Array]
    outputs: Sequence[Array]
    """What the converted model gave for the sample."""
    disputed: set[str] = field(default_factory=set)
    """Nodes at which ONNX's reference evaluator sides with us against `reference`."""
    _magnitudes: dict[str, float] = field(default_factory=dict)
    _magnitudes_inside: dict[str, float] = field(default_factory=dict)

    def first_difference(self) -> str | None:
        """A sentence that names the node, or None if every node is right."""
        # Rewrites merge nodes, so look before them as well as after.
        for rewritten in (False, True):
            if found := self._check(rewritten):
                return f"The first node that differs{' once optimized' * rewritten} is {found}."
        return None

    def last_layers_agree(self) -> bool:
        """A quicker check, of only the values from the last weights to the outputs."""
        return not self._check(True, self.tolerance.back_to_weights(set(self.model.outputs)))

    def _check(self, rewritten: bool, only: Collection[str] | None = None) -> str | None:
        built = build_graph(self.model, self.options)
        rounding = Rounding(self.model, built.values)
        if only is not None:
            built.values = {name: x for name, x in built.values.items() if name in only}
        if rewritten:
            rewrite_converted(built.graph, self.options)
        ours = _inner_values(built, self.sample, rounding)
        del built
        if rewritten:
            ours.update(zip(self.model.outputs, self.outputs, strict=True))
        return self._first_wrong_node(ours, rounding if rewritten else None)

    def _first_wrong_node(self, ours: Mapping[str, Array], rounding: Rounding | None) -> str | None:
        written = [
            (node, name) for node in self.model.nodes for name in node.output if name in ours
        ]
        names = [name for _, name in written]
        fed = self._in_onnx_types(ours, names)
        apart, feed = _fed_with(self.model, fed, names), {**self.sample, **fed}
        expected = self.reference(apart, feed)
        self._magnitudes |= {name: self.tolerance.magnitude(name, x) for name, x in feed.items()}
        self._magnitudes_inside |= {
            node.output[0]: normalized_mean(Node(node, {}), feed[node.input[0]])
            for node, _ in written
            if node.input and node.input[0] in feed
        }
        for (node, name), wanted, alias in zip(written, expected, apart.outputs, strict=True):
            if rounding and rounding.explains(name, ours[name], wanted):
                continue
            if problem := self._problem(node, name, ours[name], wanted):
                second, spelled = _second_opinion(apart, alias, feed), str(Node(node, {}))
                if second is None or self._problem(node, name, ours[name], second):
                    return f"{spelled}, whose output {name!r} {problem}"
                self.disputed.add(spelled)
        return None

    def _in_onnx_types(self, ours: Mapping[str, Array], names: list[str]) -> dict[str, Array]:
        """Those of our values that can stand in for ONNX's own."""
        theirs = self.reference(replace(self.model, outputs=names), self.sample)
        return {
            name: np.asarray(ours[name], array.dtype, "C")
            for name, array in zip(names, theirs, strict=True)
            if ours[name].shape == array.shape
        }

    def _problem(self, node: onnx.NodeProto, name: str, actual: Array, expected: Array) -> str:
        terms = [self._magnitudes.get(read, 0) for read in node.input]
        slack = _NOISE * max([*terms, self._magnitudes_inside.get(name, 0)])
        rounds = node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm", "Resize"))
        if rounds and expected.dtype.kind in "iu":
            slack = 1  # the two runtimes round ties differently
        if node.op_type == "DequantizeLinear" and self._is_16_bit(node):
            slack += 2 * float(self.model.constants[node.input[1]].max())  # symmetric steps
        return self.tolerance.compare(name, actual, expected, slack).problem

    def _is_16_bit(self, dequantize: onnx.NodeProto) -> bool:
        parameters = [self.model.constants.get(name) for name in dequantize.input[1:]]
        known = [array for array in parameters if array is not None]
        return len(known) == 2 and known[1].dtype.itemsize == 2


def _inner_values(
    built: Built, sample: Mapping[str, Array], rounding: Rounding
) -> dict[str, Array]:
    """Every ONNX value that the graph holds."""
    graph = built.graph
    written = {tensor for op in graph.ops for tensor in op.outputs}
    exposed = {x.tensor: None for x in built.values.values() if x.tensor in written}
    graph.outputs = list(dict.fromkeys([*graph.outputs, *exposed]))
    feed = [from_onnx(port, sample[port.name]) for port in built.inputs]
    results = dict(
        zip(graph.outputs, Session(write_model(graph), "xnnpack").run(feed), strict=True)
    )
    results = {tensor: rounding.as_onnx_stores(tensor, array) for tensor, array in results.items()}
    results.update(zip(graph.inputs, feed, strict=True))
    return {
        name: x.data if x.is_constant else read_through(results[x.tensor], x.layout)
        for name, x in built.values.items()
        if x.tensor in results or x.is_constant
    }


def _second_opinion(model: OnnxModel, name: str, feed: Mapping[str, Array]) -> Array | None:
    nodes = needed_nodes(model.nodes, {*feed, *model.constants}, [name])
    try:
        return run_reference_evaluator(replace(model, nodes=nodes, outputs=[name]), feed)[0]
    except CannotRun:
        return None


def _fed_with(model: OnnxModel, fed: Mapping[str, Array], outputs: list[str]) -> OnnxModel:
    """The model with these values as inputs, and what it would compute for them as outputs."""

    def own(name: str) -> str:
        return f"{name} as ONNX computes it" if name in fed else name

    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.nodes]
    for node in nodes:
        node.output[:] = [own(name) for name in node.output]
    inputs = [
        onnx.ValueInfoProto(name=k, type=tensor_type(v.shape, v.dtype)) for k, v in fed.items()
    ]
    return replace(
        model, nodes=nodes, inputs=[*model.inputs, *inputs], outputs=[own(name) for name in outputs]
    )
