"""Going on from the host: to NXP's compiler, and to a board."""

from dataclasses import dataclass, replace

from neutronkit.api.benchmark import benchmark
from neutronkit.api.recipe import Recipe
from neutronkit.board.app_folder import read_app
from neutronkit.board.deploy import deploy
from neutronkit.board.ssh import Board
from neutronkit.board.survey import Survey, survey
from neutronkit.files import Loaded, PathLike
from neutronkit.report.build_record import BuildResult
from neutronkit.targets import Target, load_target
from neutronkit.targets.micro import micro_usage
from neutronkit.targets.rules import rule_book
from neutronkit.targets.sdk import SdkChoice, choose_sdk
from neutronkit.tflite import read_model
from neutronkit.vendor import Compiler, VendorResult, find_compiler


@dataclass(frozen=True)
class Destination:
    target: Target
    sdk: SdkChoice
    compiler: Compiler | None
    board: Board | None


def find_destination(recipe: Recipe) -> Destination:
    """Find now what would otherwise fail after minutes of work."""
    target, wanted = load_target(recipe.target), recipe.vendor_compiler
    rule_book(target, recipe.sdk_version)
    board = Board(recipe.board) if isinstance(recipe.board, str) else recipe.board
    on_board = None if board is None else _sdk_on(survey(board))
    version, flags = recipe.sdk_version or on_board, recipe.vendor_flags or ""
    compiler = None if wanted is None else find_compiler(wanted, version, flags)
    sdk = choose_sdk(recipe.sdk_version, compiler.version if compiler else None, on_board)
    return Destination(target, sdk, compiler, board)


def _sdk_on(board: Survey) -> str | None:
    """The version that NXP's runtime files state, or else the one that the BSP comes with."""
    stated = (version.release for part in board.nxp for version in part.versions)
    return next(stated, board.bsp_default_sdk or None)


def with_vendor_result(result: BuildResult, vendor: VendorResult, target: Target) -> BuildResult:
    """What NXP's compiler really did takes the forecast's place."""
    return replace(
        result,
        micro=micro_usage(read_model(vendor.model), len(vendor.model), target, "vendor_model"),
        vendor=vendor,
        forecast=vendor.forecast,
        warnings=(*result.warnings, *vendor.warnings),
    )


def try_on_board(
    result: BuildResult, file: Loaded, board: Board, runtime: PathLike | None
) -> BuildResult:
    app = None
    if result.folder and "app" in result.files:
        app = read_app(result.folder / result.files["app"])
    deployment = deploy(board, file, app=app, runtime=runtime)
    timing = benchmark(file, board=board)
    warnings = dict.fromkeys([*result.warnings, *deployment.warnings, *timing.warnings])
    notes = dict.fromkeys([*result.notes, *deployment.notes])
    return replace(
        result, deployment=deployment, benchmark=timing, notes=(*notes,), warnings=(*warnings,)
    )
