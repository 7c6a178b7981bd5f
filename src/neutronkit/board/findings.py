"""Whether a board can run a model: the checks that doctor, deploy and benchmark_model share."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from neutronkit.board.survey import NXP_FILES, Survey
from neutronkit.microcode import identify
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.nxp_files import NxpStamp, SdkVersion

Level = Literal["ok", "hint", "warning", "problem"]

_MISMATCH = "Microcode version mismatch"
_UPDATE = "`neutronkit deploy --board HOST --nxp-runtime DIR`"
DEPLOY_OURS = "Install it with `neutronkit deploy --board HOST --runtime DIR`."
OURS_ON_CPU = (
    "neutronkit's own compiler made this model, so it runs on the CPU and never on the NPU. For "
    "the NPU, give the INT8 model to NXP's compiler, with "
    "`neutronkit build MODEL --vendor-compiler auto`."
)


@dataclass(frozen=True)
class Finding:
    level: Level
    message: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()


def troubles(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(str(found) for found in findings if found.level in ("warning", "problem"))


def check_board(board: Survey, model: ModelFile | None) -> Iterator[Finding]:
    if board.interrupted_update:
        yield Finding(
            "problem",
            "An update of NXP's runtime was interrupted, so its files may be mixed.",
            "Complete it with `neutronkit deploy --board HOST`, or undo it with `neutronkit deploy "
            "--board HOST --rollback`.",
        )
    if model and model.graphs:
        yield from _check_our_runtime(board, model)
        return
    stamp = model.nxp if model and model.has_nxp_graphs else None
    yield from _check_nxp_runtime(board, "problem" if stamp else "warning")
    if stamp:
        yield from _check_nxp_model(board, stamp)


def _check_our_runtime(board: Survey, model: ModelFile) -> Iterator[Finding]:
    needed, compiler = max(identify(graph.code) for graph in model.graphs)
    if (runtime := board.our_runtime) is None:
        yield Finding(
            "problem",
            "The board lacks neutronkit's runtime, and NXP's cannot run this model.",
            DEPLOY_OURS,
        )
    elif runtime.format < needed:
        yield Finding(
            "problem",
            f"{_MISMATCH}! The model has format {needed} (compiler {compiler}), but the board's "
            f"neutronkit runtime {runtime.version} reads formats up to {runtime.format}.",
            f"Update the runtime. {DEPLOY_OURS}",
        )
    else:
        yield Finding("ok", f"The board's neutronkit runtime {runtime.version} reads this model.")


def _board_versions(board: Survey) -> list[tuple[str, SdkVersion]]:
    return [(part.name, version) for part in board.nxp for version in part.versions]


def _listed(versions: Iterable[tuple[str, SdkVersion]]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions)


def _check_nxp_runtime(board: Survey, if_missing: Level) -> Iterator[Finding]:
    if missing := [NXP_FILES[part.name] for part in board.nxp if not part.paths]:
        yield Finding(
            if_missing,
            f"The board lacks NXP's {', '.join(missing)}.",
            f"Use an image with eIQ, or install the SDK's runtime with {_UPDATE}.",
        )
    if not (board.has_npu_device or board.is_image):
        yield Finding(
            "warning",
            "The board has no /dev/neutron0, so its kernel may not drive the NPU.",
            "Boot a device tree that enables it, and look for neutron in dmesg.",
        )
    yield from _check_kernel(board)
    versions = _board_versions(board)
    if any(not version.matches(versions[0][1]) for _, version in versions):
        yield Finding(
            "problem",
            f"{_MISMATCH}: the board's own files disagree: {_listed(versions)}.",
            f"Install all three files from one SDK with {_UPDATE}.",
        )
    elif versions:
        yield Finding("ok", f"NXP's runtime on the board is SDK {versions[0][1]}.")
    if board.bsp and all(version.release != board.bsp_default_sdk for _, version in versions):
        trust = "The board's files are what counts." if versions else "Its files name no version."
        default = f"BSP {board.bsp} usually comes with SDK {board.bsp_default_sdk}."
        yield Finding("hint", f"{default} {trust}")


def _check_kernel(board: Survey) -> Iterator[Finding]:
    """From SDK 3.2 on, the firmware answers a reset in a way that older drivers wait out for ever.

    That is from the notes of github.com/EdgeFirstAI/neutron, which tried it on 6.18.20.
    """
    kernel = _numbers(board.kernel)
    for version in board.component("firmware").versions:
        if _numbers(version.release) >= (3, 2) and () < kernel < (6, 18, 37):
            yield Finding(
                "warning",
                f"The firmware of SDK {version.release} does not start under the NPU driver of "
                f"kernel {board.kernel}, unless that has 6.18.37's mailbox handshake backported.",
                f"Use BSP LF_6.18.37_2.1.0 or later, or install an SDK up to 3.1 with {_UPDATE}.",
            )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version.partition("-")[0])[:3]))


def _check_nxp_model(board: Survey, stamp: NxpStamp) -> Iterator[Finding]:
    if board.target and stamp.target and board.target != stamp.target:
        yield Finding(
            "problem",
            f"The model was compiled for {stamp.target}, but the board is an {board.soc}.",
            f"Compile it again for the target {board.target}.",
        )
    versions = _board_versions(board)
    if stamp.sdk is None or not versions:
        unknown = "The model does" if stamp.sdk is None else "The board's files do"
        yield Finding(
            "warning",
            f"{unknown} not name an SDK version, so the two cannot be compared.",
            f"If a run prints '{_MISMATCH}', compile with the version that it names.",
        )
    elif others := [pair for pair in versions if not pair[1].matches(stamp.sdk)]:
        yield Finding(
            "problem",
            f"{_MISMATCH}: the model was compiled with SDK {stamp.sdk}, but the board has "
            f"{_listed(others)}.",
            f"Compile it again with NXP's SDK {others[0][1].release}. Or, if the board's kernel "
            f"suits SDK {stamp.sdk.release}, install that runtime with {_UPDATE}.",
        )
    else:
        yield Finding("ok", f"The model and the board are both of SDK {stamp.sdk}.")
