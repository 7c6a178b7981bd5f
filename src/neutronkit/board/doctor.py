"""Checking that a model, this installation and a board fit together."""

import shutil
import sysconfig
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from neutronkit.board.findings import OURS_ON_CPU, Finding, check_board
from neutronkit.board.ssh import Board
from neutronkit.board.survey import Survey, survey
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Links, Tensor
from neutronkit.runtime.describe import ModelSummary, describe
from neutronkit.runtime.driver import RuntimeVersion, runtime_version
from neutronkit.runtime.libraries import has_executor
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.nxp_files import COMPILE_FOR_NPU
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.tflite import Session
from neutronkit.version import __version__

_VENDOR_COMMANDS = (
    "onnx2tflite",
    "onnx2quant",
    "tflite-profiler",
    "tflite-quantizer",
    "neutron-compiler",
    "neutron-runner",
)
_HEAVY_OPERATORS = {
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "TRANSPOSE_CONV",
    "FULLY_CONNECTED",
    "BATCH_MATMUL",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
}
# Below this many steps, a score between 0 and 1 is too coarse to threshold.
_FEWEST_STEPS = 16

# What no file can show, by the symptom that users see.
_SYMPTOMS = {
    "If NeutronDelegate's share of the time is low:": (
        "`neutronkit build` gives a reason and a fix for each operator that NXP's compiler leaves "
        "on the CPU. Unary float operators between quantized ones run in the Interpolator."
    ),
    "If the board's results are wrong:": (
        "`neutron-runner --board HOST --compare` checks them against the INT8 model."
    ),
    "If accuracy drops after quantization:": (
        "calibrate on 200 to 1,000 typical samples, find the worst layers with `neutronkit "
        "evaluate`, then try `tflite-quantizer --refine "
        "--quantize-operator-types-except layernorm`."
    ),
    "If compiling is slow:": (
        "use OFast, the default level, or bound OOpt with `neutron-compiler --effort`."
    ),
    "If neutron-runner lists operators that fell back:": (
        "that is expected, and the results stay exact. benchmark_model shows what they cost."
    ),
    "If a command is not found:": (
        "activate the environment. Hyphens and underscores work, as does `neutronkit COMMAND`."
    ),
    "If onnx2tflite or onnx2quant rejects an option:": (
        "see its --help, as options differ between SDK versions; --version tells whose tool it is."
    ),
}


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    version: str
    litert_version: str
    runtime: RuntimeVersion | None
    model: ModelSummary | None
    board: Survey | None
    findings: tuple[Finding, ...]
    troubleshooting: tuple[Finding, ...] = tuple(Finding("hint", *x) for x in _SYMPTOMS.items())

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "problem"]


def diagnose(model: ModelFile | None, board: Board | None) -> Diagnosis:
    facts = survey(board) if board else None
    runtime, runtime_finding = _check_runtime()
    findings = [runtime_finding, *_check_commands()]
    loads = True
    if model:
        findings += (loading := list(_check_loading(model, facts)))
        loads = all(finding.level != "problem" for finding in loading)
        findings += [*_check_offload(model), *_check_ranges(model)]
    if facts:
        findings += check_board(facts, model if loads else None)
    if facts and not facts.benchmark_model:
        message = "The board has no benchmark_model, which times a model there."
        findings.append(Finding("warning", message, "Use an image with eIQ's TFLite examples."))
    return Diagnosis(
        version=__version__,
        litert_version=metadata.version("ai-edge-litert"),
        runtime=runtime,
        model=describe(model) if model else None,
        board=facts,
        findings=tuple(findings),
    )


def _check_runtime() -> tuple[RuntimeVersion | None, Finding]:
    try:
        runtime = runtime_version()
    except NeutronKitError as error:
        # Only our own compiled models need an executor, and they are checked for it.
        return None, Finding("problem" if has_executor() else "hint", str(error))
    if runtime.version != __version__:
        message = f"The native runtime is {runtime.version}, but the compiler is {__version__}."
        return runtime, Finding("problem", message, "Install neutronkit again.")
    return runtime, Finding("ok", "The compiler and the runtime on this machine match.")


def _check_commands() -> Iterator[Finding]:
    """NXP's SDK installs commands of the same names, whose options differ."""
    ours = shutil.which("neutronkit")
    folder = Path(ours).parent if ours else Path(sysconfig.get_path("scripts"))
    found = {name: shutil.which(name) for name in _VENDOR_COMMANDS}
    if missing := [name for name, path in found.items() if path is None]:
        message = f"Command not found on the PATH: {', '.join(missing)}."
        yield Finding("warning", message, f"Add {folder} to it, or run `neutronkit COMMAND`.")
    if foreign := [path for path in found.values() if path and Path(path).parent != folder]:
        yield Finding(
            "warning",
            f"Other commands of the same names come first on the PATH: {', '.join(foreign)}.",
            "Keep NXP's SDK in an environment of its own, or run `neutronkit COMMAND`.",
        )


def _check_loading(model: ModelFile, board: Survey | None) -> Iterator[Finding]:
    if model.has_nxp_graphs:
        if board is None:
            message = "This model is NXP's, and runs only on a board with the same SDK version."
            yield Finding("hint", message, "Add --board HOST to compare the two.")
        return
    try:
        model.validate()
        if model.graphs:
            DelegatedSession(model, "builtin")
        else:
            Session(model.data, "builtin", name=model.name)
    except NeutronKitError as error:
        yield Finding("problem", str(error))
    else:
        yield Finding("ok", "The model loads on this machine.")


def _check_offload(model: ModelFile) -> Iterator[Finding]:
    on_cpu = model.cpu_ops
    if len(on_cpu) == len(model.model.main.ops):
        quantized = any(tensor.quant for op in on_cpu for tensor in op.outputs)
        fix = COMPILE_FOR_NPU + ("" if quantized else " Give it a data set, to quantize it first.")
        yield Finding("warning", "The model has no NPU graph, so it runs on the CPU alone.", fix)
        return
    if model.graphs:
        yield Finding("hint", OURS_ON_CPU)
    if on_cpu:
        counts = Counter(op.type_name for op in on_cpu).most_common()
        yield Finding(
            "warning" if _HEAVY_OPERATORS.intersection(dict(counts)) else "hint",
            f"These operators fall back to the CPU: {', '.join(f'{n} {t}' for t, n in counts)}.",
            "benchmark_model shows what they cost, and the report of `build` why they stay there.",
        )


def _check_ranges(model: ModelFile) -> Iterator[Finding]:
    """A detector's boxes and scores often share one scale, which rounds every score to zero."""
    links = Links(model.model.main)
    for op in model.model.main.ops:
        if op.kind != "CONCATENATION" or not op.outputs or not (step := _step(op.output)):
            continue
        steps = (_step(_before_quantize(tensor, links)) for tensor in op.inputs)
        finest = min(filter(None, steps), default=step)
        if 256 * finest / step < _FEWEST_STEPS and op.output.dtype.itemsize == 1:
            yield Finding(
                "warning",
                f"{op.name!r} joins values of very different ranges under one scale, {step:.3g}, "
                "so the small ones lose their accuracy.",
                "Cut the model before it, or leave it in float: `neutronkit build` does either.",
            )


def _step(tensor: Tensor) -> float:
    return max(tensor.quant.scales) if tensor.quant else 0.0


def _before_quantize(tensor: Tensor, links: Links) -> Tensor:
    op = links.made_by(tensor, "QUANTIZE")
    return op.inputs[0] if op and op.inputs else tensor
