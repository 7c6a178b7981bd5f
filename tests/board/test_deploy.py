import hashlib
import json
import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

import neutronkit
from neutronkit.board.deploy import deploy, roll_back
from neutronkit.board.install import Upload, install
from neutronkit.board.ssh import ConnectionFailed
from neutronkit.board.survey import survey
from support.boards import NEW_SDK, NXP_PLACES, write_nxp_runtime, write_script
from support.programs import increment_model, nxp_model, plain_model


@pytest.fixture
def sdk(tmp_path):
    return write_nxp_runtime(tmp_path / "sdk", NEW_SDK)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in NXP_PLACES}


def test_our_files_go_to_a_prefix_of_their_own(board, cli, tmp_path):
    (model := tmp_path / "net.tflite").write_bytes(increment_model())
    before, report = board.nxp_files(), tmp_path / "report.json"
    done = cli("neutronkit", "deploy", model, "--runtime", *board.flags, "--json", report)
    assert (done.code, done.err) == (0, "")
    prefix = board.root / "opt/neutronkit"
    assert (prefix / "models/net.tflite").read_bytes() == model.read_bytes()
    delegate = Path(neutronkit.delegate_path())
    assert (prefix / "lib" / delegate.name).read_bytes() == delegate.read_bytes()
    for file in json.loads(report.read_text())["files"]:
        assert hashlib.sha256(Path(file["path"]).read_bytes()).hexdigest() == file["sha256"]
    assert board.nxp_files() == before


def test_a_model_that_the_board_cannot_run_gets_a_warning(board):
    (warning,) = deploy(board.board, increment_model()).warnings
    assert "lacks neutronkit's runtime" in warning


def test_a_library_for_another_cpu_is_refused(board, tmp_path):
    other = 62 if survey(board.board).machine == "aarch64" else 183
    for name in ("libneutronkit_delegate.so", "libneutronkit_driver.so"):
        (tmp_path / name).write_bytes(b"\x7fELF" + bytes(14) + bytes([other, 0]))
    with pytest.raises(neutronkit.NeutronKitError, match="this library is for"):
        deploy(board.board, runtime=tmp_path)
    assert not (board.root / "opt").exists()


def test_update_then_rollback(board, cli, sdk):
    old = board.nxp_files()
    for _ in range(2):  # the second must not bury the first backup
        assert cli("neutronkit", "deploy", "--nxp-runtime", sdk, *board.flags).code == 0
        assert board.nxp_files() == contents(sdk) != old
    assert cli("neutronkit", "deploy", "--rollback", *board.flags).code == 0
    assert board.nxp_files() == old
    again = cli("neutronkit", "deploy", "--rollback", *board.flags)
    assert (again.code, board.nxp_files()) == (2, old)
    assert "no update" in again.err


def test_rollbacks_undo_updates_in_turn(board, sdk, tmp_path):
    (board.root / "usr/lib/libneutron_delegate.so").unlink()
    old = board.nxp_files()
    warnings = deploy(board.board, nxp_model(), nxp_runtime=sdk).warnings
    assert "Microcode version mismatch" in warnings[0]
    deploy(board.board, nxp_runtime=write_nxp_runtime(tmp_path / "third", "3.1.3-0X1e788118"))
    roll_back(board.board)
    assert board.nxp_files() == contents(sdk)
    roll_back(board.board)
    assert board.nxp_files() == old


def test_a_link_stays_a_link(board, sdk):
    link = board.root / "usr/lib/libNeutronDriver.so"
    link.rename(link.with_suffix(".so.3"))
    link.symlink_to("libNeutronDriver.so.3")
    deploy(board.board, nxp_runtime=sdk)
    assert link.is_symlink()
    assert board.nxp_files() == contents(sdk)


def test_the_boards_chip_picks_among_an_sdks_folders(board, tmp_path):
    write_nxp_runtime(tmp_path / "target/imx943", "1.1.1-0X1")
    write_nxp_runtime(tmp_path / "target/imx952", "2.2.2-0X2")
    with pytest.raises(neutronkit.NeutronKitError, match="more than one"):
        deploy(board.board, nxp_runtime=tmp_path / "target")
    fitting = write_nxp_runtime(tmp_path / "target/imx95", NEW_SDK)
    deploy(board.board, nxp_runtime=tmp_path / "target")
    assert board.nxp_files() == contents(fitting)


def test_an_incomplete_sdk_changes_nothing(board, cli, sdk):
    old = board.nxp_files()
    (sdk / "libNeutronDriver.so").unlink()
    done = cli("neutronkit", "deploy", "--nxp-runtime", sdk, *board.flags)
    assert (done.code, board.nxp_files()) == (2, old)
    assert "libNeutronDriver.so" in done.err


@pytest.mark.parametrize(
    ("tool", "fault", "message"),
    [
        ("tar", '"$real" "$@"; echo damage >>1.new', "checksums"),
        ("cp", 'case $3 in *Driver.so.neutronkit) exit 1;; esac; "$real" "$@"', "old ones stay"),
        ("mv", 'case $2 in *Driver.so.neutronkit) exit 1;; esac; "$real" "$@"', "old ones stay"),
    ],
)
def test_a_failure_on_the_board_leaves_the_old_set(board, sdk, tool, fault, message):
    old = board.nxp_files()
    write_script(board.server.shims / tool, f"real={shutil.which(tool)}; {fault}")
    with pytest.raises(neutronkit.NeutronKitError, match=message):
        deploy(board.board, nxp_runtime=sdk)
    assert board.nxp_files() == old
    assert not list(board.root.rglob("*.neutronkit"))


@contextmanager
def killed_at_rename(board, count):
    """The script on the board dies, as in a power cut, just before its `count`th rename."""
    counter = board.server.shims / "count"
    counter.write_text("0\n")
    script = (
        f"read n <'{counter}'; echo $((n + 1)) >'{counter}'\n"
        f'if [ "$n" = {count} ]; then kill -9 $PPID; else {shutil.which("mv")} "$@"; fi'
    )
    shim = write_script(board.server.shims / "mv", script)
    with pytest.raises(neutronkit.NeutronKitError):
        yield
    shim.unlink()


@pytest.mark.parametrize("remedy", ["repeat", "rollback"])
@pytest.mark.parametrize("renames", range(6))
def test_an_update_that_dies_is_completed_or_rolled_back(board, sdk, renames, remedy):
    old = board.nxp_files()
    with killed_at_rename(board, renames):
        deploy(board.board, nxp_runtime=sdk)
    if renames < 2:
        assert board.nxp_files() == old
    if remedy == "repeat":
        deploy(board.board, nxp_runtime=sdk)
        assert board.nxp_files() == contents(sdk)
    if remedy == "repeat" or renames >= 2:
        roll_back(board.board)
    assert board.nxp_files() == old


def test_doctor_finds_a_mixed_set_and_a_bare_deploy_completes_it(board, cli, sdk):
    old = board.nxp_files()
    with killed_at_rename(board, 3):
        deploy(board.board, nxp_runtime=sdk)
    assert board.nxp_files() not in (old, contents(sdk))
    done = cli("neutronkit", "doctor", *board.flags)
    assert done.code == 1
    assert "was interrupted" in done.out
    assert cli("neutronkit", "deploy", *board.flags).code == 0
    assert board.nxp_files() == contents(sdk)


@pytest.mark.parametrize("renames", range(5))
def test_a_rollback_that_dies_is_completed(board, sdk, renames):
    old = board.nxp_files()
    deploy(board.board, nxp_runtime=sdk)
    with killed_at_rename(board, renames):
        roll_back(board.board)
    roll_back(board.board)
    assert board.nxp_files() == old


@contextmanager
def link_that_breaks(board, after_bytes, before_breaking=lambda: None):
    """The board, through a relay for one connection."""

    def pump(source, sink, limit):
        with suppress(OSError):
            while limit > 0 and (data := source.recv(min(limit, 1 << 16))):
                sink.sendall(data)
                limit -= len(data)
        if limit == 0:
            before_breaking()
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def relay():
        with listener.accept()[0] as near, socket.create_connection(target) as far:
            back = threading.Thread(target=pump, args=(far, near, 1 << 40))
            back.start()
            pump(near, far, after_bytes)
            back.join()

    target = ("127.0.0.1", board.server.port)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        thread = threading.Thread(target=relay)
        thread.start()
        config = board.server.client_config("flaky", listener.getsockname()[1])
        yield replace(board.board, ssh_config=config)
        thread.join()


@pytest.mark.parametrize("after_bytes", [100, 20_000, 150_000, 390_000])
def test_a_connection_that_breaks_in_an_upload_leaves_the_old_set(board, after_bytes):
    paths = [board.root / "usr/lib" / name for name in ("a", "b")]
    for path in paths:
        path.write_bytes(b"old")
    state, uploads = str(board.root / "state"), [Upload(str(p), bytes(200_000)) for p in paths]
    with link_that_breaks(board, after_bytes) as flaky, pytest.raises(ConnectionFailed):
        install(flaky, state, "update", uploads)
    assert [path.read_bytes() for path in paths] == [b"old", b"old"]
    install(board.board, state, "update", uploads)
    assert [path.stat().st_size for path in paths] == [200_000, 200_000]


def test_an_upload_that_hangs_does_not_block_the_next(board):
    """After a pulled cable, the board does not learn that the connection is gone."""
    state, path = board.root / "state", board.root / "file"

    def deploy_again():
        while not list(state.glob("*/0.new")):
            time.sleep(0.01)
        install(board.board, str(state), "update", [Upload(str(path), b"second")])

    with link_that_breaks(board, 200_000, deploy_again) as flaky, pytest.raises(ConnectionFailed):
        install(flaky, str(state), "update", [Upload(str(path), bytes(400_000))])
    assert path.read_bytes() == b"second"


def test_a_model_that_is_not_compiled_gets_a_warning(board):
    (warning,) = deploy(board.board, plain_model()).warnings
    assert "not compiled for the NPU" in warning
    assert "--vendor-compiler" in warning


def write_app(folder, **more):
    files = {"app.py": b"#", "task.json": b"{}", "model.tflite": plain_model(), "c/a.h": b""}
    for name, data in (files | more).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_an_app_replaces_the_one_before_it_whole(board, cli, tmp_path):
    app = write_app(tmp_path / "net_app", **{"model_vendor.tflite": nxp_model()})
    done = cli("neutronkit", "deploy", app, *board.flags)
    assert (done.code, done.err) == (0, "")
    there = board.root / "opt/neutronkit/apps/net_app"
    assert (there / "model_vendor.tflite").read_bytes() == nxp_model()
    assert (there / "c/a.h").exists()

    (app / "model_vendor.tflite").unlink()
    (warning,) = deploy(board.board, app).warnings
    assert "net_app/model.tflite is not compiled" in warning
    assert not (there / "model_vendor.tflite").exists()


def test_a_builds_record_says_what_to_copy(board, tmp_path):
    build = write_app(tmp_path / "build" / "net_app").parent
    (build / "net_int8.tflite").write_bytes(plain_model())
    (build / "net_vendor.tflite").write_bytes(nxp_model())  # of an earlier build
    record = {"files": {"int8_model": "net_int8.tflite", "app": "net_app"}}
    (build / "build.json").write_text(json.dumps(record))
    result = deploy(board.board, build)
    names = {Path(file.path).name for file in result.files}
    assert {"net_int8.tflite", "app.py"} <= names
    assert "net_vendor.tflite" not in names
    assert len(result.warnings) == 1

    (build / "build.json").write_text("[]")
    with pytest.raises(neutronkit.NeutronKitError, match="not the record of a build"):
        deploy(board.board, build)
    with pytest.raises(neutronkit.NeutronKitError, match=r"no app\.py and no build\.json"):
        deploy(board.board, build / "net_app" / "c")
