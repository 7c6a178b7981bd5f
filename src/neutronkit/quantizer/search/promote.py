"""`--min-sqnr`: raising the precision of as little of the model as will meet the target."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from neutronkit.datasets import Dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.evaluation.ranking import rank_layers
from neutronkit.evaluation.workload import effort
from neutronkit.graph import Graph, Links, Model, Op, Tensor
from neutronkit.graph.macs import multiply_accumulates
from neutronkit.progress import task
from neutronkit.quantizer.calibrate.saturation import shares_scale
from neutronkit.quantizer.calibrate.visible import visible_ranges
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import CONVERSIONS, computed
from neutronkit.quantizer.options import FLOAT
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.precision import Override, obstacle
from neutronkit.quantizer.results import NpuCost
from neutronkit.targets import Target
from neutronkit.targets.rules import rule_book
from neutronkit.tflite.quant_rules import INT16, DType

_SDK = "3.2.1"  # the newest whose rules we know
_EFFORT = 2e12  # for taking promotions back: about half a minute of one core
_EFFORT_PER_BYTE = 500  # of weights, to quantize, write and load them for one trial
_MARGIN = 0.5  # decibels: other kernels, and other samples, round differently
_TRIALS = (12, 200)
_LAYERS_PER_MODEL = 20  # moving all the multiplications costs as much as this many more layers


@dataclass(frozen=True)
class _Choice:
    """What is raised: operators with their new precision, and model inputs and outputs."""

    ops: dict[Op, DType]
    ports: frozenset[Tensor] = frozenset()

    def without(self, op: Op) -> "_Choice":
        return replace(self, ops={other: t for other, t in self.ops.items() if other is not op})


def promote(
    model: Model, plan: Plan, dataset: Dataset, judges: Sequence[Judge], sqnr: float
) -> Plan | None:
    """A plan that meets the target for every judge, or None if not even a float model would.

    The last judge has the whole data set.
    """
    graph = emit(plan)
    scores = [judge.score(graph) for judge in judges]
    if min(score.worst for score in scores) >= sqnr:
        return plan
    losses = scores[-1].by_sample
    ranking = rank_layers(model, model.with_main(graph), dataset, losses, visible_ranges)
    shares = {tensor: loss.share or 0.0 for tensor, loss in ranking.items()}
    with task("Raising precision"):
        # The types of inputs and outputs change only if nothing else will do.
        for ports, margin in product(dict.fromkeys(_port_choices(plan)), (_MARGIN, 0.0)):
            search = _Search(plan, judges, sqnr, margin, len(dataset))
            if choice := search.shortest_prefix(search.in_order(shares), ports):
                return search.applied(search.cheapened(choice))
    return None


def _port_choices(plan: Plan) -> list[frozenset[Tensor]]:
    outputs = computed(plan.graph.outputs) if plan.options.output_type is None else []
    inputs = computed(plan.graph.inputs) if plan.options.input_type is None else []
    return [frozenset(), frozenset(outputs), frozenset([*outputs, *inputs])]


class _Search:
    def __init__(
        self, plan: Plan, judges: Sequence[Judge], sqnr: float, margin: float, samples: int
    ) -> None:
        self._plan, self._judges, self._sqnr, self._margin = plan, judges, sqnr, margin
        self._links = Links(plan.graph)
        self._all = sum(map(multiply_accumulates, plan.graph.ops)) or 1
        weights = sum(tensor.nbytes for tensor in plan.graph.tensors() if tensor.is_constant)
        affordable = int(_EFFORT / (samples * effort(plan.graph) + _EFFORT_PER_BYTE * weights))
        self._trials = min(max(affordable, _TRIALS[0]), _TRIALS[1])

    def applied(self, choice: _Choice) -> Plan:
        reason = f"--min-sqnr {self._sqnr:g}"
        overrides = {op.output: Override(dtype, reason) for op, dtype in choice.ops.items()}
        return self._plan.with_overrides(overrides, set(choice.ports))

    def _meets(self, choice: _Choice) -> bool:
        graph = emit(self.applied(choice))
        return all(judge.reaches(graph, self._sqnr + self._margin) for judge in self._judges)

    def _cost(self, ops: Iterable[Op]) -> float:
        return sum(1 + _LAYERS_PER_MODEL * multiply_accumulates(op) / self._all for op in ops)

    def _around(self, tensor: Tensor) -> list[Op]:
        """The operators that must all be raised before this tensor is no longer rounded."""
        ops = {producer: None} if (producer := self._links.producer(tensor)) else {}
        pending = [tensor]
        while pending:
            for user in self._links.users(pending.pop()):
                if user not in ops:
                    ops[user] = None
                    pending += user.outputs if shares_scale(user) else []
        return [op for op in ops if self._plan.precision(op) != FLOAT]

    def in_order(self, shares: dict[Tensor, float]) -> list[Op]:
        """Every quantized operator. Those that remove most noise for their cost come first."""
        units = [(share, self._around(tensor)) for tensor, share in shares.items()]
        units.sort(key=lambda unit: -unit[0] / (self._cost(unit[1]) or 1))
        ranked = [op for _, ops in units for op in ops]
        rest = [op for op in self._plan.graph.ops if self._plan.precision(op) != FLOAT]
        return list(dict.fromkeys([*ranked, *rest]))

    def shortest_prefix(self, ops: list[Op], ports: frozenset[Tensor]) -> _Choice | None:
        def first(count: int) -> _Choice:
            return _Choice(dict.fromkeys(ops[:count], FLOAT), ports)

        if not self._meets(first(len(ops))):
            return None
        return first(bisect_left(range(len(ops)), True, key=lambda n: self._meets(first(n))))

    def cheapened(self, choice: _Choice) -> _Choice:
        """Take back each promotion that the target can do without, then settle for 16 bits."""
        for port in self._plan.graph.tensors():
            if port in choice.ports:
                choice = self._either(replace(choice, ports=choice.ports - {port}), choice)
        dearest = sorted(choice.ops, key=multiply_accumulates)[::-1]
        for op in dearest[: self._trials]:
            choice = self._either(choice.without(op), choice)
        halved = {op: INT16 for op in dearest if op in choice.ops and self._suits_int16(op)}
        if halved and self._meets(together := replace(choice, ops=choice.ops | halved)):
            return together
        for op in list(halved)[: self._trials // 8]:  # the 16-bit kernels are slow
            choice = self._either(replace(choice, ops=choice.ops | {op: INT16}), choice)
        return choice

    def _either(self, cheaper: _Choice, sure: _Choice) -> _Choice:
        return cheaper if self._meets(cheaper) else sure

    def _suits_int16(self, op: Op) -> bool:
        # UINT8 weights have no place beside INT16 activations.
        signed = self._plan.options.scheme.variable_type.kind == "i"
        return signed and not obstacle(op, INT16, self._plan.ranges)


def npu_cost(before: Graph, after: Graph, target: Target) -> NpuCost:
    book = rule_book(target, _SDK)

    def offload(graph: Graph) -> tuple[int, int, float]:
        ops, refused = [op for op in graph.ops if op.kind not in CONVERSIONS], book.check(graph)
        mapped = [op for op in ops if op not in refused]
        share = sum(map(multiply_accumulates, mapped)) / (sum(map(multiply_accumulates, ops)) or 1)
        return len(ops), len(mapped), share

    (total, old_count, old_share), (_, count, share) = offload(before), offload(after)
    return NpuCost(target.name, total, old_count, count, old_share, share)
