"""The flags of TFLite's benchmark_model, with its defaults. `--help` imports this module."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from neutronkit.options import number, option, whole_number

if TYPE_CHECKING:
    from neutronkit.files import PathLike

thread_count = whole_number(1, 256)

_FILES = "inputs and outputs, in TFLite's syntax, with files on this machine"


def _pause(value: object) -> float:
    return max(number(-1)(value), 0)  # TFLite takes -1 for none


def _delegate_options(value: Any) -> str:
    if not isinstance(value, str):
        value = ";".join(f"{key}:{item}" for key, item in value.items())
    items = [item for item in value.split(";") if item]
    if not all(re.fullmatch("[^:]+:[^:]+", item) for item in items):
        raise ValueError("KEY:VALUE;KEY:VALUE")
    return ";".join(items)


def _file_or_none(path: PathLike) -> PathLike | None:
    return path or None  # as in TFLite, an empty name means no file


@dataclass(frozen=True, kw_only=True)
class Settings:
    external_delegate_path: PathLike | None = option(
        None,
        "default: the one that fits the model; with --board, a path on the board",
        metavar="LIBRARY",
    )
    external_delegate_options: str | Mapping[str, object] = option(
        "", "for that delegate", _delegate_options, metavar="K:V;K:V"
    )
    require_full_delegation: bool = option(False, "fail, with exit 1, unless it is one NPU graph")
    enable_op_profiling: bool = option(False, "give the summary by node type")
    num_threads: int = option(1, "default: 1", thread_count)
    num_runs: int = option(50, "at least", whole_number(), metavar="N")
    warmup_runs: int = option(1, "default: 1", whole_number(), metavar="N")
    warmup_min_secs: float | None = option(
        None, "default: 0, and on a board 0.5", number(0), metavar="S"
    )
    run_delay: float = option(0, "a pause between runs", _pause, metavar="S")
    run_frequency: float = option(0, "or runs a second", _pause, metavar="HZ")
    min_secs: float = option(1, "at least", number(0), metavar="S")
    max_secs: float = option(150, "at most", number(0), metavar="S")
    use_xnnpack: bool = option(True, "for the CPU operators")
    trace: PathLike | None = option(
        None, "time every job, and write a trace for Perfetto", metavar="FILE"
    )
    input_layer: str = option("", "the inputs' names, in order", metavar="A,B", group=_FILES)
    input_layer_shape: str = option("", "their shapes", metavar="1,8:1,4", group=_FILES)
    input_layer_value_range: str = option(
        "", "for random values", metavar="A,0,9:B,1,2", group=_FILES
    )
    input_layer_value_files: str = option("", "raw values", metavar="A:FILE,B:FILE", group=_FILES)
    output_filepath: PathLike | None = option(
        None, "write the last run's raw outputs", _file_or_none, metavar="FILE", group=_FILES
    )
    profiling_output_csv_file: PathLike | None = option(
        None,
        "write each node's time as CSV",
        _file_or_none,
        flags=("--profiling_output_csv_file", "--op_profiling_output_file"),
        metavar="FILE",
        group=_FILES,
    )
    board_flags: Mapping[str, object] | None = option(
        None, 'further flags for the board\'s own tool, such as {"allow_fp16": True}'
    )


# Help and messages spell these flags with underscores, as TFLite does.
for _field in fields(Settings):
    _field.metadata["option"].setdefault("flags", (f"--{_field.name}",))
