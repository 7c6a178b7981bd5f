"""What is asked for beyond the vendor's quantizer."""

from collections.abc import Callable
from dataclasses import dataclass

from neutronkit.evaluation.metric import Metric
from neutronkit.evaluation.results import EvaluateResult
from neutronkit.graph import Graph, Model
from neutronkit.optimizer.micro import fit_micro
from neutronkit.optimizer.sdk import fit_sdk
from neutronkit.targets import Target
from neutronkit.targets.forecast import Forecast, forecast
from neutronkit.targets.sdk import NEWEST_SDK

Evaluate = Callable[[Model, bool], EvaluateResult]
"""The caller's verdict on a quantized model. The flag asks for its ranked layers and examples."""


@dataclass(frozen=True, kw_only=True)
class Goals:
    target: Target
    sdk_version: str = NEWEST_SDK
    refine: bool = False
    metric: Metric | None = None
    """What the moves are judged by. None means decibels alone."""
    evaluate: Evaluate | None = None
    """`mend` and the bounds need it."""
    mend: bool = False
    """Whether the search goes on while the verdict is not good, although no bound asks for it."""
    float_layers: bool = True
    min_sqnr: float | None = None
    max_drop: float | None = None
    min_offload: float | None = None
    """In percent of the operators. No float layer takes the model below it."""
    max_latency: float | None = None
    """In milliseconds. By default the search may add a quarter, or 0.5 ms if that is more."""

    @property
    def has_bound(self) -> bool:
        return (self.min_sqnr, self.max_drop, self.max_latency) != (None, None, None)

    def cost(self, graph: Graph) -> Forecast:
        """The forecast for a quantized graph, once it has been fitted to NXP's software."""
        fitted = graph.copy()
        fit_sdk(fitted, self.target, self.sdk_version)
        if self.target.is_mcu:
            fit_micro(fitted)
        return forecast(fitted, self.target, self.sdk_version)
