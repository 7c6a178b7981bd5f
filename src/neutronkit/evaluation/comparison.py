"""Two models' outputs on the same samples, compared as they arrive."""

from collections.abc import Collection, Sequence

from neutronkit.datasets import Sample
from neutronkit.evaluation import verdict
from neutronkit.evaluation.metric import Metric, Outputs
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.evaluation.results import Finding, OutputError, TaskResult
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.evaluation.tally import AgreementTally, ValueTally, clipped
from neutronkit.graph import Graph


class Comparison:
    """`graph` is the reference model's. Without `same_outputs`, only the metric compares.

    Outputs that are `states` count only through what they do to the others, in closed loop.
    """

    def __init__(
        self,
        graph: Graph,
        metric: Metric | None,
        states: Collection[int] = (),
        *,
        same_outputs: bool = True,
    ) -> None:
        self._card = Scorecard(metric) if metric else None
        self.samples = 0
        self._states = states
        self._ranges = metric.sensitivity.useful_ranges() if metric and same_outputs else {}
        self._tallies = [
            (ValueTally if group.kind == "values" else AgreementTally)(group, graph)
            for group in output_groups(graph)
            if same_outputs
        ]

    def add(self, sample: Sample, expected: Outputs, found: Outputs) -> float:
        """Take both models' outputs, as real values. The result says how badly the sample went."""
        self.samples += 1
        useful = self.useful(expected), self.useful(found)
        loss = sum(tally.add(*useful) for tally in self._tallies)
        if card := self._card:
            answers = (
                card.metric.reference_answer(expected, sample),
                card.metric.answer(found, sample),
            )
            if change := card.add(sample, *answers):
                return change.size
        return loss

    @property
    def card(self) -> Scorecard | None:
        """None if the metric was only a guess, which the float model's answers refute."""
        if not (card := self._card):
            return None
        metric = card.metric
        if metric.bounds.needs_labels and card.records is card.against_float:
            return None
        kinds = [finding.kind for finding in metric.findings(card) if metric.outputs_read == ()]
        return None if "float_is_constant" in kinds else card

    def useful(self, outputs: Outputs) -> Outputs:
        return clipped(outputs, self._ranges)

    def outputs(self) -> tuple[OutputError, ...]:
        errors = {at: error for tally in self._tallies for at, error in tally.results().items()}
        return tuple(errors[at] for at in sorted(errors))

    def findings(self, task: TaskResult | None, max_drop: float | None) -> Sequence[Finding]:
        """The gravest first. `task` is the card's result."""
        scored = (self._card, task) if self._card and task else None
        return verdict.findings(self.outputs(), self._states, scored, self.samples, max_drop)
