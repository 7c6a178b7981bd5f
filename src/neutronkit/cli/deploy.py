"""neutronkit deploy"""

import argparse

from neutronkit.cli.board_flags import add_board_flags, board_from

DESCRIPTION = """\
Copy a model or an app, and if asked our runtime, to a folder on a board, and verify them.
It can also update NXP's firmware, driver and delegate there, after backing them up.
If the connection breaks, run it again: it completes what was begun."""
EXAMPLE = """
neutronkit deploy yolov8n_build/ --board root@imx95evk
neutronkit deploy npu.tflite --board root@imx95evk --runtime build/aarch64/lib
neutronkit deploy --board root@imx95evk --nxp-runtime sdk/target/imx95/
neutronkit deploy --board root@imx95evk --rollback
"""

_INSTALLED = object()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", help="a .tflite model, an app's folder or a build's folder")
    add(
        "--runtime",
        nargs="?",
        const=_INSTALLED,
        metavar="DIR",
        help="copy our libraries to PREFIX/lib: those in DIR, or else this machine's",
    )
    add("--nxp-runtime", metavar="DIR", help="replace NXP's three files with those in DIR")
    add("--rollback", action="store_true", help="undo the latest --nxp-runtime")
    add_board_flags(parser, required=True)


def run(args: argparse.Namespace) -> object:
    from neutronkit.board.deploy import deploy, roll_back
    from neutronkit.errors import NeutronKitError
    from neutronkit.report.board_view import show_deployment
    from neutronkit.runtime.libraries import DELEGATE, library_path

    board = board_from(args)
    assert board is not None
    if args.rollback and (args.model or args.runtime or args.nxp_runtime):
        raise NeutronKitError("--rollback deploys nothing. Run it on its own.")
    if args.rollback:
        result = roll_back(board)
    else:
        runtime = library_path(DELEGATE).parent if args.runtime is _INSTALLED else args.runtime
        result = deploy(board, args.model, runtime=runtime, nxp_runtime=args.nxp_runtime)
    show_deployment(result)
    return result
