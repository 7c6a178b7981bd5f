"""An open toolchain from ONNX and TensorFlow models to NXP's eIQ Neutron NPU.

The names in `__all__` are the public API. Every module below this one is private.
"""

from importlib import import_module

from neutronkit.errors import CheckFailed as CheckFailed
from neutronkit.errors import InternalError as InternalError
from neutronkit.errors import NeutronKitError as NeutronKitError
from neutronkit.version import __version__ as __version__

TYPE_CHECKING = False  # importing `typing` would delay the handling of Ctrl-C
if TYPE_CHECKING:
    from neutronkit.api.benchmark import benchmark as benchmark
    from neutronkit.api.build import build as build
    from neutronkit.api.compile import compile as compile
    from neutronkit.api.convert import convert as convert
    from neutronkit.api.evaluate import evaluate as evaluate
    from neutronkit.api.forecast import forecast as forecast
    from neutronkit.api.optimize import optimize as optimize
    from neutronkit.api.predict import Predictor as Predictor
    from neutronkit.api.predict import predict as predict
    from neutronkit.api.profile import profile as profile
    from neutronkit.api.quantize import quantize as quantize
    from neutronkit.api.run import run as run
    from neutronkit.board.ssh import Board as Board
    from neutronkit.compiler.result import CompileResult as CompileResult
    from neutronkit.converter.result import ConvertResult as ConvertResult
    from neutronkit.datasets import Preprocessing as Preprocessing
    from neutronkit.evaluation.metric import Metric as Metric
    from neutronkit.evaluation.results import EvaluateResult as EvaluateResult
    from neutronkit.optimizer.result import OptimizeResult as OptimizeResult
    from neutronkit.quantizer.results import ProfileResult as ProfileResult
    from neutronkit.quantizer.results import QuantizeResult as QuantizeResult
    from neutronkit.report.build_record import BuildResult as BuildResult
    from neutronkit.report.forecast_record import ForecastResult as ForecastResult
    from neutronkit.report.progress_view import show_progress as show_progress
    from neutronkit.runtime.libraries import delegate_path as delegate_path
    from neutronkit.runtime.runner import RunResult as RunResult
    from neutronkit.runtime.timings import BenchmarkResult as BenchmarkResult
    from neutronkit.tasks.predictions import PredictResult as PredictResult

# Each name is imported when it is first used, so that a command loads only what it needs.
_HOMES = {
    "benchmark": "api.benchmark",
    "BenchmarkResult": "runtime.timings",
    "Board": "board.ssh",
    "build": "api.build",
    "BuildResult": "report.build_record",
    "compile": "api.compile",
    "CompileResult": "compiler.result",
    "convert": "api.convert",
    "ConvertResult": "converter.result",
    "delegate_path": "runtime.libraries",
    "evaluate": "api.evaluate",
    "EvaluateResult": "evaluation.results",
    "forecast": "api.forecast",
    "ForecastResult": "report.forecast_record",
    "Metric": "evaluation.metric",
    "optimize": "api.optimize",
    "OptimizeResult": "optimizer.result",
    "predict": "api.predict",
    "Predictor": "api.predict",
    "PredictResult": "tasks.predictions",
    "Preprocessing": "datasets",
    "profile": "api.profile",
    "ProfileResult": "quantizer.results",
    "quantize": "api.quantize",
    "QuantizeResult": "quantizer.results",
    "run": "api.run",
    "RunResult": "runtime.runner",
    "show_progress": "report.progress_view",
}

__all__ = ["CheckFailed", "InternalError", "NeutronKitError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'neutronkit' has no attribute {name!r}")
    return getattr(import_module(f"neutronkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
