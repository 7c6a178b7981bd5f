"""The options of `run` and `benchmark`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from neutronkit.api.shared_options import DATASET_HELP, Options
from neutronkit.options import number, option
from neutronkit.preprocessing import Preprocessing
from neutronkit.runtime.benchmark_settings import Settings, thread_count

if TYPE_CHECKING:
    from neutronkit.board.ssh import Board
    from neutronkit.datasets import Data, Labels
    from neutronkit.files import PathLike, Source
    from neutronkit.targets import TargetLike

ON_A_BOARD = "checking a board's answers"


@dataclass(frozen=True)
class RunOptions(Options):
    model: Source
    dataset: Data | None = option(None, DATASET_HELP, metavar="DATASET")
    _: KW_ONLY
    random_samples: int | None = option(None, "samples of seeded noise, in place of a data set")
    use_neutron_runtime: bool | None = option(
        None, "whether to load the delegate (default: if the model is compiled)"
    )
    target: TargetLike | None = option(
        None, "refuse a model that was compiled for another target", metavar="TARGET"
    )
    compare: Source | bool | None = option(
        None,
        "the model that the compiler was given, or True for the one beside `model`. See "
        "`.comparison.bit_exact`, or for a board `.comparison.within_rounding`",
    )
    output: PathLike | None = option(
        None,
        "one file for all the raw results, or an existing folder for one file a sample (for the "
        "command, default: the current folder)",
        flags=("--output-results",),
        metavar="PATH",
    )
    keep_outputs: bool = True
    reset_state: bool = option(False, "clear state, such as an LSTM's, before each sample")
    num_threads: int = option(1, "for the NPU graphs", thread_count, metavar="N")
    trace: PathLike | None = option(
        None,
        "time the last sample's jobs, and write a trace for Perfetto (default, if the model was "
        "compiled for profiling: <stem>_trace.json, beside the results)",
        metavar="FILE",
    )
    labels: Labels | None = option(
        None, "class names in the model's order, one a line", metavar="FILE"
    )
    preprocessing: Preprocessing | None = option(
        None, "how files become the model's inputs", nested=Preprocessing
    )
    board: str | Board | None = option(None, "a host, as ssh knows it")
    vendor_compiler: PathLike | None = option(
        None,
        "NXP's compiler, or auto: to find a wrong layer inside an NPU graph, and to compile a "
        "model that is not compiled yet",
        metavar="PATH",
        group=ON_A_BOARD,
    )
    tolerance: float | None = option(
        None,
        "the most an output may differ (default: twice what rounding does to this model)",
        number(0),
        metavar="STEPS",
        group=ON_A_BOARD,
    )
    each_layer: bool = option(
        False, "also check every layer alone, for small faults", group=ON_A_BOARD
    )
    external_delegate_path: PathLike | None = option(
        None,
        "a path on the board (default: the one that fits the model)",
        metavar="LIBRARY",
        group=ON_A_BOARD,
    )


@dataclass(frozen=True)
class BenchmarkOptions(Settings, Options):
    model: Source
    _: KW_ONLY
    board: str | Board | None = option(
        None, "a host, as ssh knows it, on which to run the board's own benchmark_model"
    )
