"""Choosing the delegate with which a board runs a model."""

import os
import posixpath

from neutronkit.advice import has_flag
from neutronkit.board.findings import DEPLOY_OURS, check_board
from neutronkit.board.ssh import Board, as_operand
from neutronkit.board.survey import OUR_DELEGATE, Survey
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike
from neutronkit.runtime import nxp_files
from neutronkit.runtime.model_file import ModelFile


def choose_delegate(
    board: Board, facts: Survey, model: ModelFile, given: PathLike | None
) -> str | None:
    """Its path on the board. None for a model that is not compiled, unless one is `given`."""
    if given:
        return _checked(model, os.fspath(given))
    if not model.graph_count:
        return None
    # A mismatch can hang or reboot the board, so it is better found before anything runs.
    for finding in check_board(facts, model):
        if finding.level == "problem":
            flags = filter(has_flag, ("--external_delegate_path", "--external-delegate-path"))
            advice = next((f" To run regardless, name the delegate with {x}." for x in flags), "")
            raise NeutronKitError(f"{board.host}: {finding}{advice}")
    return board.own_path(OUR_DELEGATE) if model.graphs else facts.component("delegate").paths[0]


def _checked(model: ModelFile, delegate: str) -> str:
    if model.graphs and posixpath.basename(delegate) == nxp_files.DELEGATE_FILE:
        raise NeutronKitError(
            f"{model.name}: NXP's delegate cannot run a model that neutronkit compiled. "
            f"Leave out --external_delegate_path to use ours. {DEPLOY_OURS}"
        )
    return as_operand(delegate) if "/" in delegate else delegate
