"""What the user is told when something is wrong."""

import io
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from neutronkit.tasks.portable.custom import BadDecoder


class Unusable(Exception):
    """The message names the cause, and says what to do."""


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def run_program(program: Callable[[], None]) -> None:
    """Bad input ends it with a message and the exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a board's locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service is stopped with this
    try:
        program()
    except (Unusable, OSError, BadDecoder) as error:
        where = "decoder.py: " if isinstance(error, BadDecoder) else ""
        print(f"{Path(sys.argv[0]).name}: error: {where}{error}", file=sys.stderr)
        sys.exit(2)
