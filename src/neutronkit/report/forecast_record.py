"""What `forecast` gives back. The field names are the keys of its JSON."""

from dataclasses import dataclass

from neutronkit.targets.forecast import Forecast


@dataclass(frozen=True)
class CostlyLayer:
    name: str
    type: str
    ms: float


@dataclass(frozen=True, kw_only=True)
class ModelForecast:
    source: str
    forecast: Forecast
    multiplications: int
    model_bytes: int
    arena_bytes: int
    """Both are for the INT8 file. The arena holds the tensors that are alive at once."""
    costliest_layers: tuple[CostlyLayer, ...]
    """On the NPU, the slowest first. `forecast` has the CPU's operators."""


@dataclass(frozen=True)
class ForecastResult:
    models: tuple[ModelForecast, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
