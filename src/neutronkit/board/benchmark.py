"""Running the board's own benchmark_model, with the delegate that fits the model."""

import hashlib
import posixpath
from dataclasses import replace

from neutronkit.board.benchmark_log import parse_log
from neutronkit.board.findings import DEPLOY_OURS, check_board, troubles
from neutronkit.board.ssh import Board, as_operand
from neutronkit.board.survey import OUR_DELEGATE, Survey, survey
from neutronkit.errors import NeutronKitError
from neutronkit.runtime import nxp_files
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.timings import (
    BenchmarkResult,
    Executor,
    Settings,
    costliest_on_cpu,
    offload_warnings,
)
from neutronkit.wording import last_lines

_SPARE_SECONDS = 600  # for the upload, the set-up and the last run


def benchmark_on_board(
    board: Board, model: ModelFile, settings: Settings, delegate: str | None = None
) -> BenchmarkResult:
    """`delegate` is a path on the board, to use instead of the one that is found there."""
    facts = survey(board)
    if not facts.benchmark_model:
        raise NeutronKitError(
            f"{board.host}: there is no /usr/bin/tensorflow-lite-*/examples/benchmark_model. "
            "Use an image with eIQ, such as imx-image-full."
        )
    delegate = _checked(model, delegate) if delegate else _fitting_delegate(board, facts, model)
    # A few microseconds for each node are worth knowing what the CPU operators cost.
    options = vars(replace(settings, enable_op_profiling=True))
    flags = [f"--{name}={str(value).lower()}" for name, value in options.items()]
    flags += [f"--external_delegate_path={delegate}"] if delegate else []
    text = board.run(
        "benchmark.sh",
        hashlib.sha256(model.data).hexdigest(),
        facts.benchmark_model,
        *flags,
        stdin=model.data,
        seconds=2 * settings.max_secs + _SPARE_SECONDS,
    )
    log = parse_log(text)
    if log.timings is None:
        raise NeutronKitError(
            f"{board.host}: its benchmark_model printed no timings. It said: {last_lines(text)}"
        )

    delegated = sum(row.count for row in log.node_types if row.type.startswith("Neutron"))
    delegated = delegated if log.node_types else len(model.model.main.ops) - len(model.cpu_ops)
    executor: Executor = "cpu" if not delegated else "software" if model.graphs else "npu"
    on_board = troubles(check_board(facts, model)) if model.has_nxp_graphs else ()
    return BenchmarkResult(
        executor=executor,
        host=board.host,
        delegated_nodes=delegated,
        total_nodes=len(model.model.main.ops),
        timings=log.timings,
        node_types=log.node_types,
        costliest_cpu_operators=costliest_on_cpu(log.nodes),
        board_log=text,
        warnings=(
            *on_board,
            *log.complaints,
            *offload_warnings(model.name, delegated, log.node_types),
        ),
    )


def _checked(model: ModelFile, delegate: str) -> str:
    if model.graphs and posixpath.basename(delegate) == nxp_files.DELEGATE_FILE:
        raise NeutronKitError(
            f"{model.name}: NXP's delegate cannot run a model that neutronkit compiled. "
            f"Leave out --external_delegate_path to use ours. {DEPLOY_OURS}"
        )
    return as_operand(delegate) if "/" in delegate else delegate


def _fitting_delegate(board: Board, facts: Survey, model: ModelFile) -> str | None:
    if not (model.graphs or model.has_nxp_graphs):
        return None
    # A mismatch can hang or reboot the board, so it is better found before anything runs.
    for finding in check_board(facts, model):
        if finding.level == "problem":
            raise NeutronKitError(
                f"{board.host}: {finding} To run regardless, name the delegate with "
                "--external_delegate_path."
            )
    return board.own_path(OUR_DELEGATE) if model.graphs else facts.component("delegate").paths[0]
