"""The walk over a model's nodes that folds or lowers each."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import onnx

from neutronkit.converter import functions
from neutronkit.converter.arrays import Emitter, Value
from neutronkit.converter.folding import Folder, can_fold, described, infer_outputs
from neutronkit.converter.lowerings import LOWERINGS
from neutronkit.converter.lowerings.quantized import lower
from neutronkit.converter.lowerings.recurrent import RECURRENT, side_by_side
from neutronkit.converter.node import Node, Unsupported, opsets_of, require
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import spell_flag
from neutronkit.converter.ordering import reads, with_kinds_together
from neutronkit.converter.problems import Problem, no_lowering, refusal_of
from neutronkit.converter.registry import Site
from neutronkit.converter.signatures import check_inputs
from neutronkit.converter.tensors import size_problem, to_array
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Tensor
from neutronkit.limits import MAX_OPERATORS
from neutronkit.progress import track
from neutronkit.wording import shell_words

_MAX_NESTING = 32  # of functions, branches and loops
_FEW_NUMBERS = 8  # as many as a user would type
_MAX_STEPS = 5 * MAX_OPERATORS  # nodes in all, once those are unrolled
# What a lowering raises when a node has too few inputs, an attribute of the wrong type, and so on.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    onnx.shape_inference.InferenceError,
)

Held = Value | list[Value]
"""A tensor, or an ONNX sequence of them."""


class _Blocked(Exception):
    """A node depends on one that failed, and the failure is on record already."""


@dataclass(frozen=True)
class _Scope:
    values: MutableMapping[str, Held | None]
    """None is an optional input that was left out. A name that failed is absent."""
    opsets: Mapping[str, int]
    prefix: str = ""
    depth: int = 0
    caller: Node | None = None
    """Inside the definition of a standard operator: the user's node that it stands for."""


class Translator:
    def __init__(self, model: OnnxModel, b: Emitter) -> None:
        self.model, self.b = model, b
        self.values: dict[str, Held | None] = {
            name: Value.constant(b, data, name) for name, data in model.constants.items()
        }
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._problems: dict[str, Problem] = {}
        self._failed: set[str] = set()
        self._folder, self._steps = Folder(), 0

    def run(self) -> None:
        """Fill in `values`, which must hold the inputs, or list every node that prevents it."""
        scope, outputs = _Scope(self.values, self.model.opsets), set(self.model.outputs)
        for group in track(list(with_kinds_together(self.model.nodes, RECURRENT)), "Converting"):
            first_op = len(self.b.graph.ops)
            is_done = len(group) > 1 and self._convert_together(group, scope)
            for proto in group:
                if is_done or self._step(proto, scope):
                    self._name_results(proto, first_op, outputs)
                else:
                    self._failed.update(proto.output)
        if self._problems:
            raise refusal_of(list(self._problems.values()), self._last_good_tensors())

    def _convert_together(self, group: list[onnx.NodeProto], scope: _Scope) -> bool:
        """False if one of these recurrent nodes fails. Alone, it will say why."""
        try:
            nets = [
                (Node(proto, scope.opsets), [scope.values[x] if x else None for x in proto.input])
                for proto in group
            ]
            for node, inputs in nets:
                check_inputs(node, inputs)
            self.b.source = nets[0][0].name
            results = {
                name: values[at]
                for proto, values in zip(group, side_by_side(nets), strict=True)
                for at, name in enumerate(proto.output)
                if name
            }
        except (Unsupported, *_MALFORMED):
            return False
        scope.values.update(results)
        return True

    def _step(self, proto: onnx.NodeProto, scope: _Scope) -> bool:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise NeutronKitError(f"its loops and functions unroll to over {_MAX_STEPS:,} nodes.")
        node = Node(proto, scope.opsets, scope.prefix)
        inputs = [scope.values.get(name) for name in proto.input]
        complete = all(name in scope.values for name in proto.input if name)
        try:
            if not complete:
                require(self._problems, "it reads a value that nothing before it writes")
                raise _Blocked if self._is_known(node) else no_lowering(node)
            results = self._convert(node, inputs, scope)
            wanted = [(at, name) for at, name in enumerate(proto.output) if name]
            require(all(at < len(results) for at, _ in wanted), "it has too many outputs")
            scope.values.update((name, results[at]) for at, name in wanted)
            return True
        except Unsupported as refusal:
            self._record(scope.caller or node, refusal)
        except _Blocked:
            pass
        if complete:
            self._guess_outputs(node, inputs, scope)
        return False

    def _record(self, node: Node, refusal: Unsupported) -> None:
        if refusal.needs_constant and (inputs := self._deciding_inputs(refusal.needs_constant)):
            flags = " ".join(f"--set-input-value {shell_words(name + ':VALUE')}" for name in inputs)
            refusal = Unsupported(refusal.reason, f"Fix it with {spell_flag(flags)}.")
        self._problems.setdefault(f"{node} {node.proto.output}", Problem(str(node), refusal))

    def _deciding_inputs(self, tensor: Tensor) -> list[str]:
        """The model's inputs that a tensor is computed from, if they are all a few numbers."""
        sources = {tensor}
        for op in reversed(self.b.graph.ops):
            if not sources.isdisjoint(op.outputs):
                sources.update(op.inputs)
        inputs = [x for x in self.b.graph.inputs if x in sources]
        return [x.name for x in inputs] if all(x.size <= _FEW_NUMBERS for x in inputs) else []

    def _is_known(self, node: Node) -> bool:
        is_function = self._own_function(node) or functions.has_standard_function(node)
        return node.kind in LOWERINGS or bool(is_function)

    def _own_function(self, node: Node) -> onnx.FunctionProto | None:
        return self._functions.get((node.proto.domain, node.proto.op_type, node.proto.overload))

    def _convert(self, node: Node, inputs: list[Any], scope: _Scope) -> Sequence[Held | None]:
        self.b.source = (scope.caller or node).name
        if function := self._own_function(node):
            return self._call(node, function, inputs, scope)
        check_inputs(node, inputs)
        lowering = LOWERINGS.get(node.kind)
        constant = all(x is None or (isinstance(x, Value) and x.is_constant) for x in inputs)
        foldable = constant and (lowering is None or lowering.folds) and can_fold(node)
        try:
            if foldable and (arrays := self._folder.fold(node, inputs)):
                return [Value.constant(self.b, array) for array in arrays]
            if lowering:
                run_body = partial(self._run_body, node, scope)
                site = Site(node.proto, node.opsets, node.prefix, b=self.b, run_body=run_body)
                result = lower(site, inputs)
                return result if isinstance(result, tuple) else [result]
            if function := functions.standard_function(node, inputs):
                hidden = replace(scope, caller=scope.caller or node)
                return self._call(node, function, inputs, hidden)
        except _MALFORMED as error:
            shapes = ", ".join(str(list(x.shape)) for x in inputs if isinstance(x, Value))
            raise Unsupported(
                f"its attributes or inputs ({shapes or 'none'}) are not valid: {error}",
                "Check the input shapes, or export the model again.",
            ) from error
        raise no_lowering(node)

    def _call(
        self, node: Node, function: onnx.FunctionProto, inputs: list[Any], scope: _Scope
    ) -> list[Held | None]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inner = replace(scope, values=values, opsets={**scope.opsets, **opsets_of(function)})
        nodes = functions.bound_nodes(function, node.proto)
        wanted = [name if node.wants(at) else "" for at, name in enumerate(function.output)]
        return self._run_inside(node, inner, nodes, wanted)

    def _run_body(
        self, node: Node, scope: _Scope, body: onnx.GraphProto, inputs: Sequence[Held]
    ) -> list[Held | None]:
        values: dict[str, Held | None] = {
            t.name: Value.constant(self.b, to_array(t), t.name) for t in body.initializer
        }
        values.update(zip((info.name for info in body.input), inputs, strict=False))
        inner = replace(scope, values=ChainMap(values, scope.values))
        return self._run_inside(node, inner, body.node, [info.name for info in body.output])

    def _run_inside(
        self, node: Node, scope: _Scope, nodes: Iterable[onnx.NodeProto], outputs: Sequence[str]
    ) -> list[Held | None]:
        if scope.depth >= _MAX_NESTING:
            raise NeutronKitError(
                f"{node.kind} calls itself, or bodies nest over {_MAX_NESTING} deep."
            )
        scope = replace(scope, prefix=f"{node.name}/", depth=scope.depth + 1)
        for proto in nodes:
            self._step(proto, scope)
        self.b.source = (scope.caller or node).name
        if not all(name in scope.values for name in outputs if name):
            require(self._problems, "nothing in its body writes one of its outputs")
            raise _Blocked
        return [scope.values.get(name) for name in outputs]

    def _guess_outputs(self, node: Node, inputs: list[Any], scope: _Scope) -> None:
        """Stand-ins for a failed node's results, so that the nodes after it are checked too."""
        tensors = {} if any(isinstance(x, list) for x in inputs) else infer_outputs(node, inputs)
        for name in filter(None, node.proto.output):
            declared = self.model.declared.get(name) if scope.depth == 0 else None
            tensor = tensors.get(name) or (described(name, declared.type) if declared else None)
            if tensor and tensor.size and not size_problem(tensor.shape, tensor.dtype):
                scope.values[name] = Value.of(self.b, tensor)

    def _name_results(self, proto: onnx.NodeProto, first_op: int, reserved: set[str]) -> None:
        """Users look tensors up by their ONNX names, in profiles and for --keep-float."""
        made: set[Tensor] = {t for op in self.b.graph.ops[first_op:] for t in op.outputs}
        for name in proto.output:
            value = self.values.get(name)
            if isinstance(value, Value) and value.tensor in made and name not in reserved:
                made.remove(value.tensor)
                value.tensor.name = self.b.unique_name(name)

    def _last_good_tensors(self) -> list[str]:
        failed, wanted = set(self._failed), []
        for proto in self.model.nodes:
            names = reads(proto)
            if failed.intersection((*names, *proto.output)):
                failed.update(proto.output)
                wanted += names
        inputs = {info.name for info in self.model.inputs}
        names_by_tensor: dict[Tensor, str] = {}  # a reshaped or transposed value is no other one
        for name in (*self.model.outputs, *wanted):
            value = self.values.get(name)
            if name not in failed and isinstance(value, Value) and not value.is_constant:
                names_by_tensor.setdefault(value.tensor, name)
        chosen = {*names_by_tensor.values(), *self.model.outputs} - failed - inputs
        return [name for name in dict.fromkeys((*wanted, *self.model.outputs)) if name in chosen]
