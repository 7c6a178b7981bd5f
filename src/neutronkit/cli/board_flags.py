"""The flags that say how to reach a board."""

import argparse
from typing import TYPE_CHECKING

from neutronkit.errors import NeutronKitError

if TYPE_CHECKING:
    from neutronkit.board.ssh import Board


def add_board_flags(parser: argparse.ArgumentParser, required: bool = False) -> None:
    add = parser.add_argument_group(
        "the board, which is reached with the system's ssh"
    ).add_argument
    add("--board", required=required, metavar="HOST", help="[user@]host[:port], or an ssh alias")
    add("--ssh-config", metavar="FILE", help="use this instead of ~/.ssh/config")
    add("--prefix", metavar="DIR", help="our folder on the board (default: /opt/neutronkit)")
    add("--board-root", metavar="DIR", help="the folder that holds its lib and usr (default: /)")


def board_from(args: argparse.Namespace, *, allow_image: bool = False) -> "Board | None":
    """With `allow_image`, --board-root alone names a file system that is mounted here."""
    from neutronkit.board.ssh import Board, MountedImage

    if args.board is not None:
        return Board(args.board, args.ssh_config, args.board_root or "/", args.prefix)
    if allow_image and args.board_root is not None and args.ssh_config is None:
        return MountedImage(args.board_root, args.prefix)
    for flag in ("--ssh-config", "--prefix", "--board-root"):
        if getattr(args, flag[2:].replace("-", "_")) is not None:
            image = " `neutronkit doctor` takes it alone." if flag == "--board-root" else ""
            raise NeutronKitError(f"{flag} is about a board, so it needs --board HOST.{image}")
    return None
