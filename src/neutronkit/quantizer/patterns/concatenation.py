"""Concatenations of very different ranges, such as a detector's pixel boxes and 0..1 scores.

One scale must serve both, so the scores round to 0 while the output as a whole looks accurate.
"""

from dataclasses import dataclass, replace

from neutronkit.graph import Builder, Links, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import ZERO, Range
from neutronkit.quantizer.emit.weights import has_weights
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override

_FEWEST_LEVELS = 16
_CUTS = ("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "GATHER")


@dataclass(frozen=True)
class Clash:
    op: Op
    narrow: Tensor
    narrow_range: Range
    whole_range: Range
    levels: int
    """How many integers are left for the narrow input."""
    tail: tuple[Op, ...]
    """The operators that carry both parts in one tensor. Empty if they lead into more layers."""
    outputs: tuple[Tensor, ...]
    """The model's outputs that hold both parts."""


def find_clashes(plan: Plan) -> list[Clash]:
    """Those that the plan leaves in 8 bits, in the operator itself or at a model output."""
    links, clashes = Links(plan.graph), []
    steps = plan.levels
    for op in plan.graph.ops:
        if op.kind not in ("CONCATENATION", "PACK") or op.output not in plan.ranges:
            continue
        alive = [t for t in computed(op.inputs) if plan.ranges.get(t, ZERO).width > 0]
        narrow = min(alive, key=lambda tensor: plan.ranges[tensor].width, default=None)
        whole = plan.ranges[op.output]
        least = whole.width * _FEWEST_LEVELS / steps
        if narrow is None or plan.ranges[narrow].width >= least:
            continue
        tail, outputs = _tail(plan, links, op, least)
        types = [*map(plan.precision, tail or [op]), *map(plan.output_type, outputs)]
        if any(dtype != FLOAT for dtype in types):
            levels = 1 + int(plan.ranges[narrow].width / whole.width * steps)
            clashes.append(Clash(op, narrow, plan.ranges[narrow], whole, levels, tail, outputs))
    return clashes


def _tail(
    plan: Plan, links: Links, start: Op, least: float
) -> tuple[tuple[Op, ...], tuple[Tensor, ...]]:
    def is_wide(tensor: Tensor) -> bool:
        return plan.ranges.get(tensor, ZERO).width >= least

    ops, mixed = {start: None}, [start.output]
    for tensor in mixed:
        users = links.users(tensor)
        if any(has_weights(user) for user in users):
            return (), ()
        pieces = [t for user in users if user.kind in _CUTS for t in user.outputs]
        parted = not all(map(is_wide, pieces))  # the narrow part is on its own again
        for user in users:
            if user.outputs and user not in ops:
                ops[user] = None
                mixed += [t for t in user.outputs if is_wide(t) and not (parted and t in pieces)]
    return tuple(ops), tuple(filter(links.is_output, mixed))


def with_float_tails(plan: Plan) -> Plan:
    """An output that holds both parts becomes float too, unless the user chose its type."""
    plan = _transposing_first(plan)
    clashes = [clash for clash in find_clashes(plan) if clash.tail]
    overrides = {
        op.output: Override(FLOAT, f"it holds {c.narrow_range} beside {c.whole_range}")
        for c in reversed(clashes)
        for op in c.tail
    }
    outputs = {t for clash in clashes for t in clash.outputs if plan.options.output_type is None}
    return plan.with_overrides(overrides, outputs)


def _transposing_first(plan: Plan) -> Plan:
    """Where a clash is transposed, transpose its parts instead: they can do so in 8 bits."""
    links, observed = Links(plan.graph), dict(plan.observed)
    replaced: dict[Op, list[Op]] = {}
    for join in (clash.op for clash in find_clashes(plan) if clash.tail):
        move = links.only_user(join.output)
        if join.kind != "CONCATENATION" or not move or move.kind != "TRANSPOSE":
            continue
        if not move.inputs[1].is_constant or computed(join.inputs) != join.inputs:
            continue
        b, order = Builder(), [axis % join.output.rank for axis in move.inputs[1].ints()]
        parts = [
            b.op("TRANSPOSE", [x, move.inputs[1]], name=f"{x.name}/moved") for x in join.inputs
        ]
        observed |= {part: observed[x] for part, x in zip(parts, join.inputs, strict=True)}
        options = join.options | {"axis": order.index(join.options["axis"] % len(order))}
        joined = replace(join, inputs=parts, outputs=move.outputs, options=options)
        replaced |= {join: [], move: [*b.graph.ops, joined]}
    ops = [new for op in plan.graph.ops for new in replaced.get(op, [op])]
    gone = {op.output for op, others in replaced.items() if not others}
    observed = {tensor: span for tensor, span in observed.items() if tensor not in gone}
    return replace(plan, graph=replace(plan.graph, ops=ops), observed=observed)


def clash_warning(clash: Clash) -> str:
    problem = (
        f"{clash.op.kind} {clash.op.name!r} joins {clash.narrow.name!r} ({clash.narrow_range}) "
        f"with values of {clash.whole_range}. They share one scale, which leaves the former "
        f"{clash.levels} level{'s' * (clash.levels > 1)}."
    )
    if clash.tail:
        return f"{problem} Leave --output-type out, or make it FLOAT32."
    return f"{problem} Add --refine --dataset DIR, which evens them."
