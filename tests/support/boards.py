"""A real OpenSSH server on loopback, and a folder that plays a board's file system.

Import the fixtures `sshd` and `board` together. Nothing outside the folder is ever named.
"""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from neutronkit import Board

HOST = "testboard"
OLD_SDK, NEW_SDK = "3.0.1-0Xd5d7918e", "3.1.0-0X359f358d"
NXP_PLACES = {
    "NeutronFirmware.elf": "usr/lib/firmware",
    "libNeutronDriver.so": "usr/lib",
    "libneutron_delegate.so": "usr/lib",
}
BENCHMARK_MODEL = "usr/bin/tensorflow-lite-2.19.0/examples/benchmark_model"
# What the scripts call. A board's are BusyBox's, so those are used where they are installed.
TOOLS = "sh cat cmp cp grep head mkdir mktemp mv readlink rm sed sha256sum tail tar tr uname"


@dataclass
class Server:
    folder: Path
    port: int

    @property
    def shims(self):
        """First on the PATH of every session. It is emptied after each test."""
        return self.folder / "shims"

    def client_config(self, name="config", port=None, known_hosts="known_hosts"):
        lines = [
            f"Host {HOST}",
            "HostName 127.0.0.1",
            f"Port {port or self.port}",
            f"HostKeyAlias {HOST}",
            f'IdentityFile "{self.folder / "user_key"}"',
            "IdentitiesOnly yes",
            "IdentityAgent none",
            f'UserKnownHostsFile "{self.folder / known_hosts}"',
            "GlobalKnownHostsFile none",
            "KexAlgorithms curve25519-sha256",
        ]
        (path := self.folder / name).write_text("\n".join(lines) + "\n")
        return path


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def _configure(folder, port):
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"{HOST} {(folder / 'host_key.pub').read_text()}")
    for name in ("tools", "home", "shims"):
        (folder / name).mkdir()
    if busybox := shutil.which("busybox"):
        for tool in TOOLS.split():
            (folder / "tools" / tool).symlink_to(busybox)
    write_script(folder / "tools" / "sync", "")  # the real one would flush this whole machine
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f'HostKey "{folder / "host_key"}"',
        f'AuthorizedKeysFile "{folder / "user_key.pub"}"',
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "StrictModes no",
        "UsePAM no",
        "PidFile none",
        f'SetEnv "HOME={folder}/home" "PATH={folder}/shims:{folder}/tools:/usr/bin:/bin"',
    ]
    (folder / "sshd_config").write_text("\n".join(settings) + "\n")


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    program = shutil.which("sshd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not (program and shutil.which("ssh")):
        pytest.skip("no OpenSSH server")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it
    folder = tmp_path_factory.mktemp("sshd")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    _configure(folder, port)
    log = folder / "log"
    with subprocess.Popen([program, "-D", "-E", log, "-f", folder / "sshd_config"]) as server:
        try:
            while not (log.exists() and "Server listening" in log.read_text()):
                assert server.poll() is None, log.read_text()
                time.sleep(0.01)
            yield Server(folder, port)
        finally:
            server.terminate()


def write_nxp_runtime(folder, version, places=None):
    """Stand-ins, with a version string among binary bytes. The delegate's has none."""
    for name in NXP_PLACES:
        path = folder / (places[name] if places else "") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = version[::-1] if "delegate" in name else version
        path.write_bytes(b"\xff\0\1" + name.encode() + b"\0" + text.encode() + b"\0" + bytes(4000))
    return folder


@dataclass
class FakeBoard:
    server: Server
    root: Path
    config: Path

    @property
    def board(self):
        return Board(HOST, self.config, str(self.root))

    @property
    def flags(self):
        return ["--board", HOST, "--ssh-config", self.config, "--board-root", self.root]

    def nxp_files(self):
        paths = {name: self.root / place / name for name, place in NXP_PLACES.items()}
        return {name: path.read_bytes() for name, path in paths.items() if path.exists()}

    def play_benchmark(self, log):
        """The board's benchmark_model prints `log`, and saves its arguments and its model."""
        (self.root / "log").write_text(log)
        return write_script(
            self.root / BENCHMARK_MODEL,
            'root=${0%/usr/bin/*}; printf "%s\\n" "$@" >"$root/arguments"\n'
            'for last; do :; done; cp "${last#--graph=}" "$root/model"; cat "$root/log" >&2',
        )

    def install_tflite(self, miscomputes=""):
        """The image's Python and benchmark_model, on a real interpreter. See nxp_runtime.py."""
        (site := self.root / "site" / "tflite_runtime").mkdir(parents=True, exist_ok=True)
        (site / "interpreter.py").write_text("from support.nxp_runtime import *\n")
        path = os.pathsep.join([str(site.parent), *sys.path])
        python = shlex.join(
            ["env", f"PYTHONPATH={path}", f"MISCOMPUTES={miscomputes}", sys.executable]
        )
        write_script(self.root / "usr/bin/python3", f'exec {python} "$@"')
        write_script(
            self.root / BENCHMARK_MODEL,
            'printf "%s\\n" "$@" >"${0%/usr/bin/*}/arguments"\n'
            f'exec {python} -m support.nxp_runtime "$@"',
        )

    def benchmark_arguments(self):
        return (self.root / "arguments").read_text().splitlines()


@pytest.fixture
def board(sshd, tmp_path):
    """An i.MX 95 with OLD_SDK. Its root's name would break any script that quotes badly."""
    root = tmp_path.resolve() / "the böard's $(root) *"
    write_nxp_runtime(root, OLD_SDK, NXP_PLACES)
    (root / "lib").symlink_to("usr/lib")
    texts = {
        "proc/sys/kernel/osrelease": "6.12.49-lts-next-gdf24f9428e38\n",
        "sys/devices/soc0/soc_id": "i.MX95\n",
        "etc/os-release": 'PRETTY_NAME="NXP i.MX Release Distro 6.12-walnascar"\n',
        "dev/neutron0": "",
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    fake = FakeBoard(sshd, root, sshd.client_config())
    fake.play_benchmark("")
    yield fake
    for shim in sshd.shims.iterdir():
        shim.unlink()
