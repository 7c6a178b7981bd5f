"""Putting a model, an app and a runtime on a board."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from neutronkit.board.app_folder import App, read_folder
from neutronkit.board.findings import OURS_ON_CPU, check_board, troubles
from neutronkit.board.install import Outcome, Upload, install
from neutronkit.board.ssh import Board
from neutronkit.board.survey import NXP_FILES, OUR_DELEGATE, UPDATE_STATE, Survey, survey
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, PathLike, Source, read_source, sha256
from neutronkit.progress import task
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.runtime.nxp_files import COMPILE_FOR_NPU
from neutronkit.tasks import OPTIONAL_APP_FILES

_OUR_LIBRARIES = (PurePosixPath(OUR_DELEGATE).name, "libneutronkit_driver.so")
_ELF_MACHINES = {62: "x86_64", 183: "aarch64"}


@dataclass(frozen=True)
class DeployedFile:
    path: str
    size_bytes: int
    sha256: str
    """The board computed the same."""


@dataclass(frozen=True, kw_only=True)
class DeployResult:
    host: str
    files: tuple[DeployedFile, ...] = ()
    restored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def deploy(
    board: Board,
    model: Source | None = None,
    *,
    app: App | None = None,
    runtime: PathLike | None = None,
    nxp_runtime: PathLike | None = None,
) -> DeployResult:
    """`model` may also be the folder of an app or of a build.

    `runtime` is a folder that holds our libraries, and `nxp_runtime` one that holds NXP's.
    """
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):
        model, app = read_folder(Path(model), with_our_runtime=runtime is not None)
    file = None if model is None else open_model(model)
    models = [*([file] if file else []), *([open_model(app.model)] if app else [])]
    libraries = [] if runtime is None else [_find(runtime, name) for name in _OUR_LIBRARIES]
    facts = survey(board)
    nxp_files = {
        part: _find(nxp_runtime, PurePosixPath(path).name, facts.target)
        for part, path in NXP_FILES.items()
        if nxp_runtime is not None
    }
    nxp_libraries = [found for part, found in nxp_files.items() if part != "firmware"]
    _check_machines([*libraries, *nxp_libraries], facts)
    theirs = _nxp_uploads(board, facts, nxp_files)
    ours = [Upload(board.own_path("lib", Path(lib.name).name), lib.data, True) for lib in libraries]
    if file:
        ours.append(Upload(board.own_path("models", f"{file.stem}.tflite"), file.data))
    outdated = []
    if app:
        home = board.own_path("apps", app.name)
        ours += [Upload(f"{home}/{path}", data) for path, data in app.files.items()]
        # An earlier app's compiled model would run in place of this one's.
        outdated = [f"{home}/{path}" for path in OPTIONAL_APP_FILES if path not in app.files]
    if not (ours or theirs or facts.interrupted_update):
        raise NeutronKitError(
            "there is nothing to deploy. Name a model, an app, --runtime or --nxp-runtime."
        )

    notes: list[str] = []
    with task(f"Deploying to {board.host}"):
        if theirs or facts.interrupted_update:
            state = board.system_path(UPDATE_STATE)
            outcome = install(board, state, "update" if theirs else "recover", theirs)
            notes += _update_notes(outcome, state, bool(theirs))
        if ours:
            install(board, board.own_path(".staging"), "copy", ours, outdated)
    if notes or libraries:
        facts = survey(board)
    notes += [OURS_ON_CPU] if file and file.graphs else []
    notes += [f"On the board, run `python3 {shlex.quote(f'{home}/app.py')} INPUT`."] if app else []
    warnings = [*troubles(check_board(facts, None))] if theirs and not models else []
    for each in {each.data: each for each in reversed(models)}.values():
        warnings += _model_warnings(each, facts, runtime_changed=bool(theirs))
    return DeployResult(
        host=board.host,
        files=tuple(DeployedFile(x.path, len(x.data), sha256(x.data)) for x in (*theirs, *ours)),
        notes=tuple(notes),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _model_warnings(model: ModelFile, facts: Survey, runtime_changed: bool) -> list[str]:
    if model.graph_count:
        return [*troubles(check_board(facts, model))]
    return [
        f"{model.name} is not compiled for the NPU, so the board runs it on the CPU. "
        f"{COMPILE_FOR_NPU}",
        *(troubles(check_board(facts, None)) if runtime_changed else ()),
    ]


def roll_back(board: Board) -> DeployResult:
    """Undo the latest update of NXP's runtime, whether or not it was finished."""
    outcome = install(board, board.system_path(UPDATE_STATE), "rollback")
    if not outcome.restored:
        raise NeutronKitError(
            f"{board.host}: there is no update of NXP's runtime to roll back, so nothing changed."
        )
    note = "Reboot the board, so that it loads the restored firmware."
    return DeployResult(host=board.host, restored=outcome.restored, notes=(note,))


def _find(folder: PathLike, name: str, target: str = "") -> Loaded:
    """The file in the folder itself, or else below it. An SDK has a subfolder for each chip."""
    if not os.path.isdir(folder):
        raise NeutronKitError(f"{os.fspath(folder)}: no such folder. It should hold {name}.")
    direct = Path(folder, name)
    found = [direct] if direct.exists() else sorted(Path(folder).rglob(name))
    found = [path for path in found if path.parent.name == target] or found
    if not found:
        raise NeutronKitError(
            f"{os.fspath(folder)}: it has no {name}. A runtime's files must be replaced together, "
            "so name a folder that holds them all."
        )
    if len({os.path.realpath(path) for path in found}) > 1:
        raise NeutronKitError(
            f"{os.fspath(folder)}: it has more than one {name}, in {found[0].parent} and "
            f"{found[1].parent}. Name the folder for this board."
        )
    return read_source(found[0], "runtime file")


def _check_machines(libraries: Iterable[Loaded], facts: Survey) -> None:
    for library in libraries:
        is_elf = library.data.startswith(b"\x7fELF")
        machine = _ELF_MACHINES.get(int.from_bytes(library.data[18:20], "little"))
        if is_elf and machine and machine != facts.machine:
            raise NeutronKitError(
                f"{library.name}: this library is for {machine}, but the board is {facts.machine}. "
                "Name a folder with a build for the board; docs/guides/cpu.md shows how."
            )


def _nxp_uploads(board: Board, facts: Survey, files: dict[str, Loaded]) -> list[Upload]:
    """Each file replaces every copy that the board has, and the target of any link."""
    uploads = []
    for part, file in files.items():
        existing = facts.component(part).paths
        for path in existing:
            if not PurePosixPath(path).is_relative_to(facts.root):
                raise NeutronKitError(
                    f"{board.host}: NXP's {part} is a link to {path}, outside {board.root}. "
                    "Make the link relative."
                )
        paths = existing or [board.system_path(NXP_FILES[part])]
        uploads += [Upload(path, file.data, part != "firmware") for path in paths]
    return uploads


def _update_notes(outcome: Outcome, state: str, updated: bool) -> list[str]:
    notes = [f"Finished an interrupted {action} of NXP's runtime." for action in outcome.recovered]
    if outcome.unchanged:
        notes.append("The board already has these files of NXP's runtime.")
    elif updated:
        notes.append(
            f"NXP's old files are saved in {state}; `neutronkit deploy --rollback` restores them."
        )
    if outcome.recovered or not outcome.unchanged:
        notes.append("Reboot the board, so that it loads the firmware.")
    return notes
