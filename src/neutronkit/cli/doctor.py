"""neutronkit doctor"""

import argparse

from neutronkit.cli.board_flags import add_board_flags, board_from

DESCRIPTION = """\
Check that a model, this installation and a board fit together, and say what to change.
It changes nothing, and exits with 1 if it finds a problem.
With --board-root alone, it checks a board's image that is mounted on this machine."""
EXAMPLE = "neutronkit doctor --board root@imx95evk model_converted.tflite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a .tflite model")
    add_board_flags(parser)


def run(args: argparse.Namespace) -> object:
    from neutronkit.board.doctor import diagnose
    from neutronkit.errors import CheckFailed
    from neutronkit.report.board_view import show_diagnosis
    from neutronkit.runtime.model_file import open_model
    from neutronkit.wording import counted

    board = board_from(args, allow_image=True)
    diagnosis = diagnose(None if args.model is None else open_model(args.model), board)
    show_diagnosis(diagnosis)
    if problems := diagnosis.problems:
        raise CheckFailed(f"found {counted(len(problems), 'problem')}. {problems[0]}", diagnosis)
    return diagnosis
