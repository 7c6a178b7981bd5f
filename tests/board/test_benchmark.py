import numpy as np
import pytest

import neutronkit
from neutronkit.board.benchmark_log import parse_log
from neutronkit.board.deploy import deploy
from neutronkit.runtime.libraries import DELEGATE, library_path
from support import nxp_runtime
from support.boards import BENCHMARK_MODEL, NEW_SDK, NXP_PLACES, write_nxp_runtime, write_script
from support.delegate import run_compiled
from support.programs import increment_model, nxp_model, plain_model

RULE = "=" * 30
NODES = "[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]"
TYPES = "[Node type]\t[count]\t[avg ms]\t[avg %]\t[cdf %]\t[mem KB]\t[times called]"
# The form of TFLite 2.19's output, with made-up times.
LOG = f"""\
INFO: Running benchmark for at least 1 iterations and at least 0.5 seconds
INFO: count=120 first=9000 curr=4100 min=4000 max=9000 avg=4150.5 std=440
INFO: Running benchmark for at least 50 iterations and at least 1 seconds
INFO: count=240 first=4110 curr=4050 min=4001 max=4300 avg=4080.25 std=51
INFO: Inference timings in us: Init: 812, First inference: 9000, Inference (avg): 4080.25
INFO: Profiling Info for Benchmark Initialization:
{RULE} Run Order {RULE}
\t{NODES}
\t ModifyGraphWithDelegate\t 0.700\t 0.700\t100.000%\t100.000%\t 512.000\t 1\tModify/0
{RULE} Summary by node type {RULE}
\t{TYPES}
\t ModifyGraphWithDelegate\t 1\t 0.700\t 100.000%\t 100.000%\t 512.000\t 1
Timings (microseconds): count=1 curr=700
INFO: Operator-wise Profiling Info for Regular Benchmark Runs:
{RULE} Run Order {RULE}
\t{NODES}
\t NeutronDelegate\t 3.100\t 3.000\t 75.000%\t 75.000%\t 0.000\t 1\t[y, NeutronScratch]:3
\t  Slice (ND, X8)\t 0.300\t 0.250\t  6.250%\t 81.250%\t 0.000\t 1\tDelegate/Slice (ND, X8):0
\t             ADD\t 0.800\t 0.750\t 18.750%\t100.000%\t 0.000\t 1\t[z]:1
{RULE} Top by Computation Time {RULE}
\t{NODES}
\t NeutronDelegate\t 3.100\t 3.000\t 75.000%\t 75.000%\t 0.000\t 1\t[y, NeutronScratch]:3
Number of nodes executed: 3
{RULE} Summary by node type {RULE}
\t{TYPES}
\t NeutronDelegate\t 1\t 3.000\t 75.000%\t  75.000%\t 0.000\t 1
\t             ADD\t 1\t 0.750\t 18.750%\t  93.750%\t 0.000\t 1
\t  Slice (ND, X8)\t 1\t 0.250\t  6.250%\t 100.000%\t 0.000\t 1

Timings (microseconds): count=240 first=4100 curr=4040 min=3990 max=4290 avg=4000 std=50
Memory (bytes): count=0
3 nodes observed

Delegate internal:
{RULE} Summary by node type {RULE}
\t{TYPES}
\t  Slice (ND, X8)\t 1\t 0.250\t100.000%\t 100.000%\t 0.000\t 1
"""


def test_the_tables_of_the_timed_runs_are_read():
    log = parse_log(LOG)
    assert (log.timings.count, log.timings.avg_us, log.timings.std_us) == (240, 4080.25, 51)
    assert [(row.type, row.avg_ms) for row in log.node_types] == [
        ("NeutronDelegate", 3.0),
        ("ADD", 0.75),
        ("Slice (ND, X8)", 0.25),
    ]
    assert [(node.name, node.avg_ms) for node in log.nodes][2] == ("[z]:1", 0.75)


def test_a_summary_alone_with_single_spaces_is_enough():
    log = parse_log(LOG[LOG.index("Number of nodes") :].replace("\t", ""))
    assert log.timings.avg_us == 4000
    assert [node.type for node in log.nodes] == ["NeutronDelegate", "ADD", "Slice (ND, X8)"]


def test_nxps_model_gets_nxps_delegate(board, cli, tmp_path):
    board.play_benchmark("Microcode version mismatch! Said the driver.\n" + LOG)
    (model := tmp_path / "m.tflite").write_bytes(nxp_model())
    flags = "--num_threads=5", "--enable_op_profiling=true"
    done = cli("benchmark_model", f"--graph={model}", *flags, *board.flags)
    assert done.code == 0
    delegate = f"--external_delegate_path={board.root}/usr/lib/libneutron_delegate.so"
    assert {delegate, *flags} <= set(board.benchmark_arguments())
    assert (board.root / "model").read_bytes() == model.read_bytes()
    assert "4.080 ms on testboard, with the NPU graphs on the real NPU" in done.out
    assert "Costliest CPU operators:\n  0.750 ms  ADD" in done.out
    assert "Said the driver" in done.err


def test_our_model_gets_our_delegate_and_never_nxps(board):
    board.play_benchmark(LOG.replace("NeutronDelegate", "NeutronKitDelegate"))
    with pytest.raises(neutronkit.NeutronKitError, match="deploy"):
        neutronkit.benchmark(increment_model(), board=board.board)
    theirs = board.root / "usr/lib/libneutron_delegate.so"
    with pytest.raises(neutronkit.NeutronKitError, match="NXP's delegate cannot"):
        neutronkit.benchmark(increment_model(), board=board.board, external_delegate_path=theirs)
    assert not (board.root / "model").exists()

    deploy(board.board, runtime=library_path(DELEGATE).parent)
    assert neutronkit.benchmark(increment_model(), board=board.board).executor == "software"
    ours = board.root / "opt/neutronkit/lib/libneutronkit_delegate.so"
    assert f"--external_delegate_path={ours}" in board.benchmark_arguments()


def test_nothing_offloaded_is_a_warning(board):
    board.play_benchmark(LOG.replace("NeutronDelegate", "CONV_2D"))
    result = neutronkit.benchmark(plain_model(), board=board.board)
    assert result.executor == "cpu"
    assert "nothing was offloaded" in result.warnings[0]
    assert result.costliest_cpu_operators[0].type == "CONV_2D"


def test_a_version_mismatch_is_found_before_anything_runs(board):
    write_nxp_runtime(board.root, NEW_SDK, NXP_PLACES)
    with pytest.raises(neutronkit.NeutronKitError, match="Microcode version mismatch"):
        neutronkit.benchmark(nxp_model(), board=board.board)
    assert not (board.root / "model").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo internal fault 442; exit 139", "fault 442.*status 139"), ("echo hello", "no timings")],
)
def test_a_failure_quotes_the_board(board, script, message):
    write_script(board.root / BENCHMARK_MODEL, script)
    with pytest.raises(neutronkit.NeutronKitError, match=message):
        neutronkit.benchmark(nxp_model(), board=board.board)


def test_the_stand_in_stops_when_xnnpack_meets_the_custom_operator_first(tmp_path):
    (graph := tmp_path / "m.tflite").write_bytes(increment_model())
    flags = [f"--external_delegate_path={library_path(DELEGATE)}", "--use_xnnpack=true"]
    nxp_runtime.benchmark_model([f"--graph={graph}", *flags])
    with pytest.raises(SystemExit, match=r"(?s)unresolved custom op.*Failed to apply XNNPACK"):
        nxp_runtime.benchmark_model([f"--graph={graph}", *flags[::-1]])


def test_a_compiled_model_runs_in_the_boards_tool_with_tflites_flags(board, cli, tmp_path):
    board.install_tflite()
    deploy(board.board, runtime=library_path(DELEGATE).parent)
    (model := tmp_path / "m.tflite").write_bytes(increment_model(["ADD"]))
    (values := np.arange(32, dtype=np.int8)).tofile(tmp_path / "in:put")
    done = cli(
        *("benchmark_model", f"--graph={model}", "--use_xnnpack=true", "--allow_fp16=true"),
        *("--input_layer=x:0", "--input_layer_shape=1,32", *board.flags),
        f"--input_layer_value_files=x::0:{tmp_path}/in::put",
        "--external_delegate_options=num_threads:2;fill_memory:7",
        f"--output_filepath={tmp_path / 'out'}",
    )
    assert done.code == 0, done.err
    (wanted,) = run_compiled(model.read_bytes(), [values[None]])
    assert (tmp_path / "out").read_bytes() == wanted.tobytes()
    sent = {"--allow_fp16=true", "--external_delegate_options=num_threads:2;fill_memory:7"}
    assert sent <= set(board.benchmark_arguments())


def test_the_boards_profile_is_written_here(board, tmp_path):
    board.play_benchmark(LOG)
    csv = tmp_path / "profile.csv"
    neutronkit.benchmark(
        nxp_model(), board=board.board, use_xnnpack=False, profiling_output_csv_file=csv
    )
    assert "--use_xnnpack=false" in board.benchmark_arguments()
    assert "NeutronDelegate, 3, 3, 75%, 75%, 0, 1, [y\t NeutronScratch]:3" in csv.read_text()
