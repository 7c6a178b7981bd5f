"""The cost by which the precision search prices its moves."""

from neutronkit.graph import Graph
from neutronkit.optimizer.sdk import fit_sdk
from neutronkit.quantizer.search.moves import Cost
from neutronkit.targets import Target
from neutronkit.targets.forecast import forecast
from neutronkit.targets.sdk import NEWEST_SDK


def forecast_latency(target: Target, sdk_version: str = NEWEST_SDK) -> Cost:
    """The milliseconds that are forecast for a graph once it has been fitted to NXP's compiler."""

    def milliseconds(graph: Graph) -> float:
        fitted = graph.copy()
        fit_sdk(fitted, target, sdk_version)
        return forecast(fitted, target, sdk_version).total_ms

    return milliseconds
