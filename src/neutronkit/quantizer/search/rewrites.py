"""Float-to-float rewrites: equal models that lose less when they are quantized."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from neutronkit.datasets import Dataset
from neutronkit.graph import Graph, Model
from neutronkit.quantizer.calibrate.profiler import measure_histograms
from neutronkit.quantizer.calibrate.ranges import Ranges
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.patterns.concatenation import with_float_tails
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.planning import make_plan
from neutronkit.quantizer.search.trials import Trials


@dataclass(frozen=True)
class Rewritten:
    graph: Graph
    """It computes what the original does. A tensor whose values changed has a new name."""
    pinned: Ranges = field(default_factory=dict)
    """Ranges that neither calibration nor a later algorithm may change."""
    notes: tuple[str, ...] = ()
    """Shown to the user if the rewrite is kept."""


Rewrite = Callable[[Model, Dataset], Rewritten | None]
"""It leaves the model that it is given as it is, and returns None if it does not apply."""

REWRITES: dict[str, Rewrite] = {}
"""By the name that the summary shows. Each starts from the last one that was kept."""


def apply_rewrites(model: Model, trials: Trials, fitting: Dataset, samples: Dataset) -> list[str]:
    """Try each rewrite, and return the notes of those that were kept."""
    notes, options = list[str](), trials.best.options
    for name, rewrite in REWRITES.items():
        rewritten = rewrite(model, fitting)
        if rewritten and trials.attempt(name, _plan_for(rewritten, model, samples, options)):
            model = model.with_main(rewritten.graph)
            notes += rewritten.notes
    return notes


def _plan_for(rewritten: Rewritten, model: Model, samples: Dataset, options: Options) -> Plan:
    """Calibrate the rewritten graph, whose tensors no profile of the original describes."""
    histograms = measure_histograms(model.with_main(rewritten.graph), samples)
    plan = make_plan(rewritten.graph, histograms, options)
    return with_float_tails(replace(plan, pinned=plan.pinned | rewritten.pinned))
