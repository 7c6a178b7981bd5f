"""Handing a standard INT8 model to NXP's compiler.

It runs in a child process with a time limit, as it may crash or search for a very long time.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, PathLike, cause_of
from neutronkit.progress import task
from neutronkit.runtime.describe import ModelSummary, describe
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.wording import last_lines

DEFAULT_SECONDS = 1800.0
_LOG_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class VendorResult:
    model: bytes = field(repr=False)
    summary: ModelSummary
    cpu_operator_count: int
    seconds: float
    log: str = field(repr=False)
    """The end of what the compiler printed."""
    warnings: tuple[str, ...] = ()


def find_compiler(path: PathLike) -> str:
    """Call this before any long work, so that a wrong path fails early."""
    found = shutil.which(os.fspath(path))
    if found is None:
        raise NeutronKitError(
            f"{os.fspath(path)}: no such program. Give --vendor-compiler the path of the "
            "neutron-compiler, or neutron-converter, in NXP's SDK."
        )
    return os.path.abspath(found)


def hand_off(
    model: bytes, compiler: PathLike, target: str, seconds: float = DEFAULT_SECONDS
) -> VendorResult:
    program = find_compiler(compiler)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="neutronkit-") as name, task("NXP's compiler"):
        source, result = Path(name, "model.tflite"), Path(name, "compiled.tflite")
        source.write_bytes(model)
        flags = ["--input", str(source), "--output", str(result), "--target", target]
        log = _run([program, *flags], name, seconds)
        if not result.is_file():
            raise NeutronKitError(f"{program} wrote no model. It said: {last_lines(log)}")
        compiled = open_model(Loaded(f"the output of {program}", result.read_bytes()))
    summary = describe(compiled)
    return VendorResult(
        model=compiled.data,
        summary=summary,
        cpu_operator_count=len(compiled.cpu_ops),
        seconds=time.monotonic() - start,
        log=log,
        warnings=(*summary.warnings, *_doubts(compiled, summary, target)),
    )


def _run(command: list[str], folder: str, seconds: float) -> str:
    with tempfile.TemporaryFile() as output:
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise NeutronKitError(f"{command[0]}: cannot start it: {cause_of(error)}.") from error
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            raise NeutronKitError(
                f"{command[0]} did not finish within its time limit of {seconds:g} s, and was "
                "stopped. Raise the limit, or run it by hand on the INT8 model."
            ) from None
        finally:
            _stop(child)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _LOG_BYTES))
        log = output.read().decode(errors="replace")
    if status != 0:
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        raise NeutronKitError(
            f"{command[0]} {ending}: {last_lines(log).rstrip('.') or 'it printed nothing'}. "
            "`neutronkit compile --sdk-version` shows what NXP's compiler is likely to refuse."
        )
    return log


def _stop(child: subprocess.Popen[bytes]) -> None:
    """The whole group, as the SDK's command is a wrapper that starts the real compiler."""
    if child.poll() is None:
        if sys.platform == "win32":
            child.kill()
        else:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _doubts(compiled: ModelFile, summary: ModelSummary, target: str) -> list[str]:
    doubts = []
    if summary.compiled_by == "neutronkit":
        doubts.append(
            "--vendor-compiler is neutronkit's own compiler, so its model runs in our software "
            "executor and not on the NPU."
        )
    if not summary.graphs:
        doubts.append(
            f"The vendor's compiler offloaded nothing: all {len(compiled.cpu_ops)} operators stay "
            "on the CPU. `neutronkit compile --sdk-version` shows the likely reasons."
        )
    if summary.target and summary.target != target.lower():
        doubts.append(f"The vendor's model is for {summary.target}, not for {target}.")
    return doubts
