"""Applying the rewrites where the forecast gains by them, and nowhere else."""

from collections import Counter
from collections.abc import Collection

from neutronkit.graph import Editor, Graph, Links, Op, Replacement, Rule, Skip, kinds, rewrite
from neutronkit.optimizer.duplicates import merge_duplicates
from neutronkit.optimizer.moves import merge_reshapes
from neutronkit.optimizer.scope import close_batch, hidden
from neutronkit.optimizer.sdk import alternatives, channels, moving, selection, splitting
from neutronkit.optimizer.sdk.limits import Limits, Rewrite
from neutronkit.targets import Target, timing
from neutronkit.targets.forecast import forecast
from neutronkit.targets.rules import rule_book, vendor
from neutronkit.targets.rules.vendor.evidence import limits_release
from neutronkit.targets.sdk import Sdk

_ONE_OPERATOR = selection.REWRITES | channels.REWRITES | splitting.REWRITES | moving.REWRITES
_ONE_OPERATOR |= {alternatives.depthwise_as_convolution: ("DEPTHWISE_CONV_2D",)}


def fit_sdk(graph: Graph, target: Target, sdk_version: str) -> Counter[str]:
    """Rewrite `graph` in place, and return how often each rewrite applied.

    Call it last: the general rewrites would undo some of these.
    """
    close_batch(graph)
    release = limits_release(Sdk.parse(sdk_version).release, target)
    limits = Limits(release, target, rule_book(target, sdk_version))
    # A convolution that a rewrite adds there would pass for a layer, and fool the forecast.
    decoding = vendor.decoding_operators(graph, target)
    spared = {site for site, op in enumerate(graph.ops) if op in decoding}
    while True:
        trial = _Fitting(graph.copy(), limits, spared)
        if not trial.applied:
            return Counter()
        if not (useless := trial.useless_sites()):
            break
        spared |= useless
    before, after = (forecast(each, target, sdk_version) for each in (graph, trial.graph))
    if after.graphs > before.graphs > 0 and after.total_ms >= before.total_ms:
        return Counter()
    return _Fitting(graph, limits, spared).applied


class _Fitting:
    """Rewrites a graph, except at the `spared` sites. A site is an operator's first position."""

    def __init__(self, graph: Graph, limits: Limits, spared: Collection[int]) -> None:
        self.graph, self._limits = graph, limits
        self._cpu_ms = [timing.cpu_ms(op, limits.target) for op in graph.ops]
        self._site = {op: index for index, op in enumerate(graph.ops)}
        self._built: set[Op] = set()
        # What our own rules refuse is not static or not quantized, and no rewrite mends that.
        self._untouchable = {*rule_book().check(graph), *(graph.ops[site] for site in spared)}
        self.applied: Counter[str] = Counter()
        # Chains of moves come first, as the other rewrites would take them apart.
        for table in (selection.REWRITES, _ONE_OPERATOR):
            self.applied += rewrite(
                graph, [self._rule(*row) for row in table.items()], shapes=False
            )
        if self.applied:
            rewrite(graph, [Rule("merge_reshapes", ("RESHAPE",), self._merge)], shapes=False)
            with hidden(op for op in graph.ops if op not in self._built):
                merge_duplicates(graph)  # slices of one tensor each padded it for themselves

    def useless_sites(self) -> set[int]:
        """Those whose replacement stays on the CPU, or is a graph of its own that saves no time."""
        graph, target = self.graph, self._limits.target
        on_cpu = self._limits.book.check(graph)
        failed = (op for op in on_cpu if op in self._built and op.kind not in kinds.RESHAPES)
        useless = {self._site[op] for op in failed}
        graphs, links = vendor.npu_graphs(graph, on_cpu), Links(graph)
        for ops in graphs if len(graphs) > 1 and not useless else ():
            work = [op for op in ops if op.kind not in kinds.RESHAPES]
            if self._built.issuperset(work):
                sites = {self._site[op] for op in work}
                npu_ms = sum(timing.npu_ms(op, links, target) for op in work)
                if npu_ms + target.handover_us / 1000 > sum(self._cpu_ms[at] for at in sites):
                    useless |= sites
        return useless

    def _rule(self, function: Rewrite, matched: tuple[str, ...]) -> Rule:
        def apply(editor: Editor, op: Op) -> Replacement:
            if op in self._untouchable or any(t.dtype.itemsize > 1 for t in op.outputs):
                return Skip("no rewrite would make it map")
            if function not in selection.REWRITES and not self._limits.book.reasons(op):
                return Skip("it maps")
            result = function(editor, op, self._limits)
            self._site |= dict.fromkeys(editor.built, self._site.get(op, 0))
            self._built.update(editor.built)
            return result

        return Rule(function.__name__, matched, apply)

    def _merge(self, editor: Editor, op: Op) -> Replacement:
        pair = {op, editor.producer(op.inputs[0])}
        if self._built.isdisjoint(pair) or not self._untouchable.isdisjoint(pair):
            return Skip("it is not next to a replacement")
        result = merge_reshapes.apply(editor, op)
        self._built.update(editor.built)
        return result
