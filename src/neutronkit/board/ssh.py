"""Running our shell scripts on a board, through the system's ssh.

Host names and paths stay text. A host follows `--` and may hold only the characters of a host
name, and everything else reaches a script as a quoted argument or on its standard input.
"""

import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import IO, Any

from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, cause_of
from neutronkit.wording import last_lines

DEFAULT_PREFIX = "/opt/neutronkit"

_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:.]+(?:%\w+)?)\])"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_SSH_FAILED = 255
# Never prompt, and notice a dead link. Host key checking stays as the user has set it.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=10")
_REMEDIES = {
    "Host key verification failed": "Connect once with `ssh` and check the board's host key.",
    "Permission denied": "Give the board your key with `ssh-copy-id`, or name the user: root@HOST.",
    "Could not resolve": "Check the board's name, or give its address.",
}


class ConnectionFailed(NeutronKitError):
    """ssh could not connect, or the connection broke."""


@dataclass(frozen=True)
class Board:
    """How to reach a board, and where things lie on it."""

    host: str
    """[user@]host[:port], or an alias from the ssh configuration."""
    ssh_config: PathLike | None = None
    root: str = "/"
    """The folder that holds the board's /lib and /usr, if they are not at the top."""
    prefix: str | None = None
    """Where our files go. A relative path starts at the user's home folder."""

    def __post_init__(self) -> None:
        self._destination()
        if self.ssh_config is not None and not os.path.isfile(self.ssh_config):
            raise NeutronKitError(f"{self.ssh_config}: no such file. Check --ssh-config.")
        if not self.root.startswith("/"):
            raise NeutronKitError(f"{self.root!r}: --board-root must be an absolute path.")
        if self.prefix == "":
            raise NeutronKitError("--prefix is empty. Name a folder on the board.")

    def system_path(self, path: str) -> str:
        return self.root.rstrip("/") + path

    def own_path(self, *parts: str) -> str:
        """A path under our prefix, which no program on the board can take for an option."""
        prefix = self.prefix or self.system_path(DEFAULT_PREFIX)
        return posixpath.join(as_operand(prefix), *parts)

    def run(self, script: str, *arguments: str, stdin: bytes = b"", seconds: float = 600) -> str:
        """Run one of the scripts in `scripts/`, and return what it prints."""
        printed = self.exchange(script, *arguments, stdin=stdin, seconds=seconds)
        return printed.decode(errors="replace")

    def exchange(self, script: str, *arguments: str, stdin: bytes, seconds: float) -> bytes:
        """`run`, for a script that prints more than text."""
        done = self._call(script, arguments, seconds, input=stdin, stdout=subprocess.PIPE)
        return done.stdout

    def stream(
        self, script: str, *arguments: str, stdin: IO[bytes], stdout: IO[bytes], seconds: float
    ) -> str:
        """`run`, between two files that may be larger than memory. Returns the script's stderr."""
        done = self._call(script, arguments, seconds, stdin=stdin, stdout=stdout)
        return done.stderr.decode(errors="replace")

    def _call(
        self, script: str, arguments: Sequence[str], seconds: float, **streams: Any
    ) -> subprocess.CompletedProcess[bytes]:
        for argument in arguments:
            check_path(argument)
        command = self._command(["sh", "-c", script_text(script), "neutronkit", *arguments])
        try:
            done = subprocess.run(command, stderr=subprocess.PIPE, timeout=seconds, **streams)
        except subprocess.TimeoutExpired:
            raise ConnectionFailed(
                f"{self.host}: no answer within {seconds:.0f} s. Check that the board still runs."
            ) from None
        except OSError as error:
            raise NeutronKitError(f"cannot start {command[0]}: {cause_of(error)}.") from error
        if done.returncode != 0:
            raise self._failure(done.returncode, done.stderr.decode(errors="replace"))
        return done

    def _command(self, words: list[str]) -> list[str]:
        return [*self._ssh(), shlex.join(words)]

    def _ssh(self) -> list[str]:
        program = shutil.which("ssh")
        if program is None:
            raise NeutronKitError("ssh is not on the PATH. Install an OpenSSH client.")
        config = ["-F", os.path.abspath(self.ssh_config)] if self.ssh_config else []
        options = [word for option in _OPTIONS for word in ("-o", option)]
        return [program, "-T", *config, *options, *self._destination()]

    def _destination(self) -> list[str]:
        address = _ADDRESS.fullmatch(self.host)
        if address is None:
            raise NeutronKitError(
                f"{self.host!r} is not a host name. Give --board as [user@]host[:port], "
                "with an IPv6 address in brackets."
            )
        user = f"{address['user']}@" if address["user"] else ""
        port = ["-p", address["port"]] if address["port"] else []
        return [*port, "--", user + (address["name"] or address["ipv6"])]

    def _failure(self, status: int, stderr: str) -> NeutronKitError:
        said = last_lines(stderr)
        if status != _SSH_FAILED and status > 0:
            return NeutronKitError(f"{self.host}: {said or f'failed with status {status}'}")
        remedy = next(
            (remedy for symptom, remedy in _REMEDIES.items() if symptom in stderr),
            "Check that the board is on and that `ssh` reaches it, then try again.",
        )
        cause = said.rstrip(".") or "the connection was lost"
        return ConnectionFailed(f"{self.host}: {cause}. {remedy}")


class MountedImage(Board):
    """A board's file system in a folder of this machine. It can be looked into, but not run."""

    def __init__(self, folder: str, prefix: str | None = None) -> None:
        if not os.path.isdir(os.path.join(folder, "usr")):
            raise NeutronKitError(
                f"{folder}: there is no usr folder in it. Without --board, --board-root names a "
                "board's file system that is mounted on this machine."
            )
        root = os.path.abspath(folder)
        super().__init__("image", None, root, prefix and os.path.join(root, prefix.lstrip("/")))

    def _command(self, words: list[str]) -> list[str]:
        return words


def script_text(name: str) -> str:
    return (resources.files(__package__) / "scripts" / name).read_text("utf-8")


def check_path(path: str) -> None:
    """The scripts answer in lines, which a line break in a path would confuse."""
    if re.search(r"[\x00-\x1f]", path):
        raise NeutronKitError(f"{path!r}: this path holds a control character. Rename it.")


def as_operand(path: str) -> str:
    """A remote path that starts with / or ./, as ssh starts in the home folder."""
    if path.startswith("/"):
        return path
    return "./" + ("" if path == "~" else path.removeprefix("~/"))
