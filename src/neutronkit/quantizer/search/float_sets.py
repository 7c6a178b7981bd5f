"""Growing sets of the worst layers, in the terms in which a user can ask for them in float."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from neutronkit.evaluation.results import LayerLoss
from neutronkit.graph import Graph, Links, Op, Tensor
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT, Options
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override, operators_named

_MOST_NAMES = 24  # more would be no advice that anyone follows
_LEFT_EACH_TIME = 0.45  # of the noise: each set aims at 3.5 dB more than the one before


@dataclass(frozen=True)
class FloatSet:
    names: tuple[str, ...] = ()
    """For --keep-float."""
    inputs: bool = False
    outputs: bool = False
    """Whether the model's inputs, and its outputs, are float too."""

    def added_to(self, options: Options) -> Options:
        return replace(
            options,
            keep_float=(*options.keep_float, *self.names),
            input_type=FLOAT if self.inputs else options.input_type,
            output_type=FLOAT if self.outputs else options.output_type,
        )

    def applied_to(self, plan: Plan) -> Plan:
        ops = (op for name in self.names for op in operators_named(plan.graph, name))
        overrides = {op.output: Override(FLOAT, "--keep-float") for op in ops}
        return replace(plan, options=self.added_to(plan.options)).with_overrides(overrides, set())


def float_sets(
    original: Graph, plan: Plan, layers: Sequence[LayerLoss], collapsed: Sequence[str], count: int
) -> Iterator[FloatSet]:
    """At most `count`. `layers` ranks the tensors of the original, which the plan was made from.

    The outputs whose channels have `collapsed` come first: those add little noise, and matter most.
    """
    links, tensors = Links(original), {tensor.name: tensor for tensor in original.tensors()}
    states = {tensor for pair in plan.tied for tensor in pair}
    shared = (op for name in collapsed if name in tensors for op in sharing(tensors[name], links))
    first = tuple(op.output.name for op in shared if _is_quantized(op.output.name, plan))
    grown, left, goal = [(FloatSet(first, outputs=bool(collapsed)), 1.0)], 1.0, 1.0
    for layer in (layer for layer in layers if layer.share and layer.name in tensors):
        ops, reached = _around(tensors[layer.name], links)
        last, is_state = grown[-1][0], not states.isdisjoint(reached)
        names = (op.output.name for op in ops if _is_quantized(op.output.name, plan))
        is_input = tensors[layer.name] in original.inputs and plan.options.input_range is None
        wider = FloatSet(
            tuple(dict.fromkeys([*last.names, *names])),
            last.inputs or is_input or (is_state and not states & plan.float_ports),
            last.outputs
            or any(x in original.outputs and x not in plan.float_ports for x in reached),
        )
        if len(wider.names) > _MOST_NAMES and len(grown) > 1:
            break
        left -= layer.share or 0.0
        grown.append((wider, left))
    chosen = [grown[0][0]] * bool(collapsed)
    for floats, left in grown[1:]:
        if left <= goal * _LEFT_EACH_TIME or not chosen or floats is grown[-1][0]:
            chosen.append(floats)
            goal = left
    distinct = [floats for floats in dict.fromkeys(chosen) if floats != FloatSet()]
    yield from distinct if len(distinct) <= count else [*distinct[: count - 1], distinct[-1]]


def sharing(tensor: Tensor, links: Links) -> list[Op]:
    """The operators that give a tensor its scale, the first of them last."""
    ops = [*filter(None, [links.producer(tensor)])]
    while ops and shares_scale(ops[-1]) and len(sources := computed(ops[-1].inputs)) == 1:
        if (op := links.producer(sources[0])) is None:
            break
        ops.append(op)
    return ops


def _around(tensor: Tensor, links: Links) -> tuple[list[Op], list[Tensor]]:
    """The operators that must be float before this tensor is no longer rounded, and its copies."""
    ops, copies = dict.fromkeys(filter(None, [links.producer(tensor)])), [tensor]
    for copy in copies:
        for user in links.users(copy):
            if user not in ops and user.outputs:
                ops[user] = None
                copies += user.outputs * shares_scale(user)
    return list(ops), copies


def _is_quantized(name: str, plan: Plan) -> bool:
    return any(plan.precision(op) != FLOAT for op in operators_named(plan.graph, name))
