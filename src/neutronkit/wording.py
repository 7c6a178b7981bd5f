"""Pieces of messages, and words that a user chooses from a list."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import TypeVar

from neutronkit.errors import NeutronKitError

Word = TypeVar("Word", bound=str)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def layer_name(name: str) -> str:
    """Quoted. TensorFlow joins the names of all that it fused into a layer; one will do."""
    return repr(name.partition(";")[0] or name)


def one_line(error: Exception) -> str:
    """Another library's message, fit to stand inside a sentence."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def last_lines(output: str, count: int = 4) -> str:
    """The end of another program's output, on one line and without terminal controls."""
    text = " ".join([line.strip() for line in output.splitlines() if line.strip()][-count:])
    return "".join(char if char.isprintable() else " " for char in text)


def shell_words(*words: object) -> str:
    """Words for a command line, fit to be pasted into this system's shell."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    # cmd and PowerShell agree on double quotes, and cmd knows no others.
    texts = (str(word).replace('"', '""') for word in words)
    return " ".join(x if re.fullmatch(r"[\w./\\:+-]+", x) else f'"{x}"' for x in texts)


def choice(value: str, what: str, choices: Sequence[Word]) -> Word:
    """The choice that `value` names, in any letter case."""
    for spelled in choices:
        if str(value).lower() == spelled.lower():
            return spelled
    raise NeutronKitError(f"the {what} cannot be {value!r}. Choose from {', '.join(choices)}.")
