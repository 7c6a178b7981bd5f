"""The flag that names a streaming model's states."""

import argparse


def add_state_flag(parser: argparse.ArgumentParser) -> None:
    """`args.states` is then the API's argument."""
    parser.add_argument(
        "--state",
        dest="states",
        action="append",
        metavar="INPUT:OUTPUT",
        help="an output that is fed back to an input at the next frame, or none (repeatable; "
        "default: paired by name and shape)",
    )
