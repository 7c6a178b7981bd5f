"""The options that several commands have, and how a function comes to take them."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from neutronkit import options
from neutronkit.advice import command_flags
from neutronkit.options import number, numbers, one_of, option, pairs, whole_number, words
from neutronkit.preprocessing import Preprocessing
from neutronkit.task_names import TASKS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from neutronkit.datasets import Labels
    from neutronkit.evaluation.metric import Metric, MetricFunction
    from neutronkit.graph.states import AskedStates
    from neutronkit.targets import TargetLike

DATASET_HELP = (
    "a folder or file of images, arrays, audio, video or text; a CSV table; a list of files; "
    "an Ultralytics YAML, a COCO JSON, a Pascal VOC folder, or a CVAT or Label Studio export"
)
QUANTIZING = "quantizing"
GATES = "gates, which exit with 1"
_PORT_TYPE = one_of("INT8", "UINT8", "INT16", "FLOAT32")


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        options.check(self)

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)


_Arguments = ParamSpec("_Arguments")
_Declared = TypeVar("_Declared", bound=Options)
_Result = TypeVar("_Result")


def takes(
    declared: Callable[_Arguments, _Declared],
) -> Callable[[Callable[[_Declared], _Result]], Callable[_Arguments, _Result]]:
    """Give a function of one dataclass the arguments of that dataclass, and their help."""
    cls: Any = declared
    signature = inspect.signature(declared)
    flags = {item.flag for item in options.flat_options(cls) if item.has_flag}
    flags |= {f"--no-{item.flag[2:]}" for item in options.flat_options(cls) if item.is_switch}
    lines = [
        textwrap.fill(f"{x.name}: {x.help}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for x in options.options_of(cls)
    ]

    def decorate(function: Callable[[_Declared], _Result]) -> Callable[_Arguments, _Result]:
        @wraps(function)
        def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            with command_flags(flags):
                return function(cls.from_arguments(signature.bind(*args, **kwargs).arguments))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = signature.replace(return_annotation=returned)
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
        return call

    return decorate


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        if not re.fullmatch(r"[(\[]?[\d\s,x]*[)\]]?", value.strip()) or not value:
            raise ValueError
        value = re.findall(r"\d+", value)
    return tuple(map(int, value))


def _constant(value: Any) -> Any:
    """As nested lists, which a recipe can hold."""
    if not isinstance(value, str):
        import numpy as np

        return np.asarray(value).tolist()
    found = (word.strip().lower() for word in value.strip("()[], ").split(","))
    known = {"true": True, "false": False}
    return [
        known[x] if x in known else int(x) if x.lstrip("+-").isdigit() else float(x) for x in found
    ]


@dataclass(frozen=True, kw_only=True)
class ShapeOptions(Options):
    dimensions: Mapping[str, int] | None = option(
        None,
        "give a symbolic dimension a size, as in batch:1 (repeatable)",
        pairs(whole_number(), "a name and a size, as in batch:1"),
        flags=("-s", "--symbolic-dimension-into-static"),
        metavar="NAME:SIZE",
        repeated=True,
    )
    input_shapes: Mapping[str, Sequence[int]] | None = option(
        None,
        "give an input its shape in the model's own axis order, as in 'x:(1,3,224,224)' "
        "(repeatable)",
        pairs(_shape, "a name and a shape, as in 'x:(1,3,224,224)'"),
        flags=("-m", "--set-input-shape"),
        metavar="NAME:(SHAPE)",
        repeated=True,
    )


@dataclass(frozen=True, kw_only=True)
class InterfaceOptions(ShapeOptions):
    input_values: Mapping[str, ArrayLike] | None = option(
        None,
        "make an input a constant, as in rate:16000 or size:480,640 (repeatable)",
        pairs(_constant, "a name and numbers, as in rate:16000 or size:480,640"),
        flags=("--set-input-value",),
        metavar="NAME:VALUE",
        repeated=True,
    )
    outputs: Sequence[str] = option(
        (), "end an ONNX model or frozen graph at these tensors", words, metavar="TENSOR", many=True
    )


@dataclass(frozen=True, kw_only=True)
class StateOptions(Options):
    states: AskedStates = option(
        None,
        "an output that is fed back to an input at the next frame, or none (repeatable; "
        "default: paired by name and shape)",
        flags=("--state",),
        metavar="INPUT:OUTPUT",
        repeated=True,
    )


@dataclass(frozen=True, kw_only=True)
class SampleOptions(StateOptions):
    labels: Labels | None = option(
        None, "class names in the model's order, one a line", metavar="FILE", path=True
    )
    preprocessing: Preprocessing | None = option(
        None, "how files become the model's inputs", nested=Preprocessing
    )


@dataclass(frozen=True, kw_only=True)
class TaskOptions(SampleOptions):
    task: str | None = option(
        None, "what the model does (default: recognised)", one_of(*TASKS, "none")
    )
    anchors: Sequence[float] | None = option(
        None,
        "for YOLO's raw maps: each anchor's width and height in the input's pixels, level by level",
        lambda value: numbers([value]),
        metavar="N",
        many=True,
    )
    metric: Metric | MetricFunction | None = option(
        None,
        "your own, in place of the task's: `f(outputs, sample)` or `f(outputs, sample, "
        "reference_outputs)` gives one sample's score, where higher is better. For one that is not "
        "a mean over samples, subclass `Metric`",
    )
    max_drop: float | None = option(
        None,
        "the most that the task's metric may worsen; without labels, the float model's answers "
        "stand in for them",
        number(0),
        metavar="POINTS",
        group=GATES,
    )
    min_sqnr: float | None = option(
        None, "the least against float, at every output", number(), metavar="DB", group=GATES
    )


@dataclass(frozen=True, kw_only=True)
class TargetOptions(Options):
    target: TargetLike = option(
        "imx95", "a chip, or a TOML file", metavar="TARGET", path=True, words=re.compile(r"\w+")
    )


@dataclass(frozen=True, kw_only=True)
class ChipOptions(TargetOptions, InterfaceOptions):
    """Those that decide which operators reach NXP's compiler, and what it makes of them."""

    sdk_version: str | None = option(
        None,
        "of NXP's SDK (default: the vendor compiler's, the board's, or the newest in a BSP)",
        str,
        metavar="X.Y.Z",
    )
    decode: str | None = option(
        None,
        "where a head is decoded (default: host, if the task is known)",
        one_of("host", "graph"),
    )


@dataclass(frozen=True, kw_only=True)
class QuantizingOptions(TaskOptions, TargetOptions):
    max_latency: float | None = option(
        None,
        "the most that is forecast, and so the search's budget (default: no gate, and the search "
        "may add a quarter, or 0.5 ms)",
        number(0),
        metavar="MS",
        group=GATES,
    )
    rewrite_transformers: bool = option(
        True, "given samples, rewrite a transformer so that it survives INT8", group=QUANTIZING
    )
    keep_float: str | Sequence[str] = option(
        (),
        "operators that stay float, by their output's name; * matches anything",
        words,
        metavar="NAME",
        many=True,
        group=QUANTIZING,
    )
    input_type: str | None = option(
        None, "default: that of the activations", _PORT_TYPE, group=QUANTIZING
    )
    output_type: str | None = option(None, "likewise", _PORT_TYPE, group=QUANTIZING)
