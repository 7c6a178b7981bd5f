"""Running two models on the same samples, and measuring how they differ."""

from dataclasses import dataclass, replace
from functools import partial

from neutronkit.datasets import Dataset, Sample
from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.output_kinds import output_groups
from neutronkit.evaluation.overflow import Overflows
from neutronkit.evaluation.pair import Pair
from neutronkit.evaluation.results import Finding, OutputError, Remedy, TaskResult
from neutronkit.evaluation.sampling import is_finite, spoiled_warning
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.evaluation.tally import AgreementTally, ValueTally, clipped
from neutronkit.evaluation.workload import sessions_that_fit
from neutronkit.graph import Array, Graph
from neutronkit.parallel import map_in_order
from neutronkit.progress import track


@dataclass(frozen=True)
class Comparison:
    """All that a verdict needs. It holds no sample's values, so it may be cached."""

    outputs: tuple[OutputError, ...]
    """Empty if the models' outputs do not correspond, as when only one of them is cut."""
    losses: tuple[float, ...]
    """How badly each sample went. It is -1 for one that was left out."""
    states: frozenset[int]
    """The outputs that count only through what they do to the others, in closed loop."""
    overflow: Remedy | None
    warnings: tuple[str, ...]
    task: TaskResult | None = None
    task_findings: tuple[Finding, ...] = ()
    accuracies: tuple[float, ...] = ()
    """Both classifiers' top-1 on the labels, from 0 to 1, however poor."""

    @property
    def samples(self) -> int:
        return sum(loss >= 0 for loss in self.losses)


def compare(pair: Pair, samples: Dataset, graph: Graph, metric: Metric | None) -> Comparison:
    """`graph` is the reference model's."""
    tallies = [
        (ValueTally if group.kind == "values" else AgreementTally)(group, graph)
        for group in output_groups(graph)
        if pair.same_outputs
    ]
    card = Scorecard(metric) if metric else None
    ranges = metric.sensitivity.useful_ranges() if metric and pair.same_outputs else {}
    overflows, losses, spoiled = Overflows(pair.stored_outputs), [], []
    further = (pair.another() for _ in range(1, sessions_that_fit(graph, samples)))
    workers = [partial(_outputs, each) for each in (pair, *filter(None, further))]
    for sample, outputs in map_in_order(workers, track(samples, "Evaluating")):
        if outputs is None:
            losses.append(-1.0)
            spoiled.append(sample.name)
            continue
        expected, found = outputs
        useful = clipped(expected, ranges), clipped(found, ranges)
        overflows.add(*useful)
        loss = sum(tally.add(*useful) for tally in tallies)
        change = card and card.add(sample, expected, found)
        losses.append(change.size if change else loss)
    warnings = spoiled_warning(spoiled, len(samples))
    errors = {at: error for tally in tallies for at, error in tally.results().items()}
    comparison = Comparison(
        tuple(errors[at] for at in sorted(errors)),
        tuple(losses),
        frozenset(state.output for state in samples.states),
        overflows.worst(),
        warnings,
    )
    return _with_task(comparison, card) if card else comparison


def _outputs(pair: Pair, sample: Sample) -> tuple[Sample, tuple[list[Array], list[Array]] | None]:
    return sample, pair.run(sample) if is_finite(sample) else None


def _with_task(comparison: Comparison, card: Scorecard) -> Comparison:
    """Unless the metric was only a guess, which the float model's answers refute."""
    metric, task = card.metric, card.result()
    found = tuple(metric.findings(card))
    is_constant = any(finding.kind == "float_is_constant" for finding in found)
    if (metric.bounds.needs_labels and not task.labelled) or (
        metric.outputs_read == () and is_constant
    ):
        return comparison
    comparison = replace(comparison, task=task, task_findings=found)
    if metric.name != "top-1":
        return comparison
    outputs = tuple(
        replace(output, top1_agreement=task.agreement["score"] / 100)
        if at in (metric.outputs_read or ())
        else output
        for at, output in enumerate(comparison.outputs)
    )
    labelled = len(card.against_labels[0])
    figures = card.figures(card.against_labels) if labelled else ()
    # Rounding takes back what going through points has added in the last bits.
    accuracies = tuple(round(figure / 100 * labelled) / labelled for figure in figures)
    return replace(comparison, outputs=outputs, accuracies=accuracies)
