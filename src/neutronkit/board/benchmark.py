"""Running the board's own benchmark_model, with the delegate that fits the model."""

from collections.abc import Sequence

from neutronkit.board.benchmark_log import parse_log
from neutronkit.board.delegates import choose_delegate
from neutronkit.board.findings import check_board, troubles
from neutronkit.board.install import checked_archive
from neutronkit.board.ssh import Board
from neutronkit.board.survey import survey
from neutronkit.errors import NeutronKitError
from neutronkit.runtime.benchmark_settings import Settings
from neutronkit.runtime.input_layers import InputLayer
from neutronkit.runtime.model_file import ModelFile
from neutronkit.runtime.timings import BenchmarkResult, Executor, costliest_on_cpu, offload_warnings
from neutronkit.wording import last_lines

_SPARE_SECONDS = 600  # for the upload, the set-up and the last run
_OUTPUTS_FOLLOW = b"\nneutronkit: the outputs follow\n"


def benchmark_on_board(
    board: Board, model: ModelFile, settings: Settings, layers: Sequence[InputLayer]
) -> BenchmarkResult:
    facts = survey(board)
    if not facts.benchmark_model:
        raise NeutronKitError(
            f"{board.host}: there is no /usr/bin/tensorflow-lite-*/examples/benchmark_model. "
            "Use an image with eIQ, such as imx-image-full."
        )
    delegate = choose_delegate(board, facts, model, settings.external_delegate_path)
    files = {f"{at}.bin": layer.data for at, layer in enumerate(layers) if layer.data is not None}
    files["model.tflite"] = model.data
    printed, _, outputs = board.exchange(
        "benchmark.sh",
        facts.benchmark_model,
        *_flags(settings, delegate, layers),
        stdin=checked_archive({name: (data, 0o644) for name, data in files.items()}),
        seconds=2 * settings.max_secs + _SPARE_SECONDS,
    ).partition(_OUTPUTS_FOLLOW)
    text = printed.decode(errors="replace")
    log = parse_log(text)
    if log.timings is None:
        raise NeutronKitError(
            f"{board.host}: its benchmark_model printed no timings. It said: {last_lines(text)}"
        )
    if settings.output_filepath and not outputs:
        raise NeutronKitError(f"{board.host}: its benchmark_model ignores --output_filepath.")

    delegated = sum(row.count for row in log.node_types if row.type.startswith("Neutron"))
    delegated = delegated if log.node_types else model.graph_count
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
        nodes=log.nodes,
        outputs=outputs,
        board_log=text,
        warnings=(
            *on_board,
            *log.complaints,
            *offload_warnings(model.name, delegated, log.node_types),
        ),
    )


def _flags(settings: Settings, delegate: str | None, layers: Sequence[InputLayer]) -> list[str]:
    """The tool applies delegates in the order of their flags, so the NPU's comes first.

    --use_xnnpack=true is never sent. It makes the tool stop if XNNPACK refuses the model. Without
    it, TFLite still gives XNNPACK what the other delegates leave, as it does in any program.
    """
    values = {
        "external_delegate_path": delegate,
        "external_delegate_options": settings.external_delegate_options,
        "use_xnnpack": None if settings.use_xnnpack else False,
        "num_threads": settings.num_threads,
        "num_runs": settings.num_runs,
        "warmup_runs": settings.warmup_runs,
        "warmup_min_secs": settings.warmup_min_secs,
        "min_secs": settings.min_secs,
        "max_secs": settings.max_secs,
        "run_delay": settings.run_delay or None,
        "run_frequency": settings.run_frequency or None,
        # A few microseconds for each node are worth knowing what the CPU operators cost.
        "enable_op_profiling": True,
        "output_filepath": "outputs.bin" if settings.output_filepath else None,
        **_input_flags(layers),
        **(settings.board_flags or {}),
    }
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in values.items()
        if value is not None and value != ""
    ]


def _input_flags(layers: Sequence[InputLayer]) -> dict[str, str]:
    """The tool takes inputs by position, so plain names stand in for those it could not parse."""
    named = {f"input{at}": layer for at, layer in enumerate(layers)}
    ranges = (f"{name},{r[0]},{r[1]}" for name, layer in named.items() if (r := layer.value_range))
    files = (f"input{at}:{at}.bin" for at, layer in enumerate(layers) if layer.data is not None)
    return {
        "input_layer": ",".join(named),
        "input_layer_shape": ":".join(",".join(map(str, each.tensor.shape)) for each in layers),
        "input_layer_value_range": ":".join(ranges),
        "input_layer_value_files": ",".join(files),
    }
