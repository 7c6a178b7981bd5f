"""The task, the metric and the held-out samples by which `quantize` judges its result."""

from dataclasses import dataclass
from functools import partial

from neutronkit import tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.api.remedies import Evaluate
from neutronkit.api.streaming import open_frames
from neutronkit.datasets import Data, Dataset, Labels, Preprocessing, open_dataset, split_dataset
from neutronkit.evaluation.advice import Attempt
from neutronkit.evaluation.metric import Metric, MetricFunction
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.graph import Model
from neutronkit.quantizer.float_model import FloatModel
from neutronkit.tasks.scoring import choose_metric, class_count


@dataclass(frozen=True)
class Judging:
    task: tasks.Task
    metric: Metric | None
    calibration: Dataset
    held_out: Dataset | None = None
    """None if the user asked for no verdict, so that all the samples calibrate."""
    notes: tuple[str, ...] = ()

    def evaluator(self, source: FloatModel, attempt: Attempt) -> Evaluate:
        def evaluate(model: Model, samples: Dataset, layers: bool) -> EvaluateResult:
            return evaluate_graphs(
                source.model,
                model,
                samples,
                name=source.name,
                task=self.task,
                metric=self.metric,
                attempt=attempt,
                layers=layers,
            )

        return evaluate


@dataclass(frozen=True)
class TaskRequest:
    task: str | None
    metric: Metric | MetricFunction | None
    max_drop: float | None
    labels: Labels | None

    @property
    def flags(self) -> list[str]:
        """Those that were given. Any of them asks for a verdict."""
        names = ("--task", "a metric", "--max-drop", "--labels")
        given = (self.task, self.metric, self.max_drop, self.labels)
        return [name for name, value in zip(names, given, strict=True) if value is not None]

    def prepare(
        self, model: Model, data: Data, preprocessing: Preprocessing | None, *, names_states: bool
    ) -> Judging:
        graph, task = model.main, tasks.recognise(model, self.task)
        # A float model that `build` wrote knows how its samples are prepared.
        if (stored := tasks.read_task(model)) and stored.preprocessing:
            preprocessing = (preprocessing or Preprocessing()).filled_from(stored.preprocessing)
        opener = partial(
            open_dataset,
            preprocessing=preprocessing,
            labels=self.labels or task.names or None,
            class_count=class_count(task, graph.outputs),
        )
        samples = open_frames(opener, data, model, named=names_states)
        metric = choose_metric(
            task, graph.outputs, samples, own=self.metric, named=self.task, max_drop=self.max_drop
        )
        if not self.flags:
            return Judging(task, metric, samples.for_calibration())
        split = split_dataset(samples, most_calibration=len(samples))
        counts = (
            f"{len(split.calibration):,} samples calibrate, and {len(split.evaluation):,} judge."
        )
        return Judging(task, metric, split.calibration, split.evaluation, (counts, *split.notes))
