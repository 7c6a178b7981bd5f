"""What a board's own files say about it."""

import re
from collections import defaultdict
from dataclasses import dataclass

from neutronkit.board.ssh import Board, MountedImage
from neutronkit.errors import NeutronKitError
from neutronkit.runtime.driver import RuntimeVersion
from neutronkit.runtime.nxp_files import DELEGATE_FILE, SdkVersion

NXP_FILES = {
    "firmware": "/lib/firmware/NeutronFirmware.elf",
    "driver": "/lib/libNeutronDriver.so",
    "delegate": f"/lib/{DELEGATE_FILE}",
}
"""The three parts of NXP's runtime, and where NXP's guide puts them."""
OUR_DELEGATE = "lib/libneutronkit_delegate.so"
UPDATE_STATE = "/var/lib/neutronkit/nxp-runtime"
"""Backups of NXP's files. Their place does not depend on --prefix, so a rollback finds them."""

# The SDK that NXP lists as each BSP's default. Images in the field differ, so this is only a hint.
_BSP_SDKS = {
    "LF_6.12.3_1.0.0": "1.2.0",
    "LF_6.12.20_2.0.0": "2.0.2",
    "LF_6.12.34_2.1.0": "2.1.3",
    "LF_6.12.49_2.2.0": "2.2.2",
    "LF_6.18.2_1.0.0": "2.2.3",
    "LF_6.18.20_2.0.0": "3.1.2",
    "LF_6.18.37_2.1.0": "3.2.1",
}


@dataclass(frozen=True)
class Component:
    """One part of NXP's runtime. It has no paths if it is missing."""

    name: str
    paths: tuple[str, ...]
    versions: tuple[SdkVersion, ...]


@dataclass(frozen=True, kw_only=True)
class Survey:
    root: str
    machine: str
    soc: str
    system: str
    kernel: str
    bsp: str
    bsp_default_sdk: str
    has_npu_device: bool
    nxp: tuple[Component, ...]
    our_runtime: RuntimeVersion | None
    benchmark_model: str
    interrupted_update: bool
    backups: int
    is_image: bool = False
    """A mounted file system, which shows no chip and no devices."""

    def component(self, name: str) -> Component:
        return next(component for component in self.nxp if component.name == name)

    @property
    def target(self) -> str:
        """The chip as compilers name it, such as imx95."""
        return re.sub(r"\W", "", self.soc).lower()

    @property
    def tflite(self) -> str:
        found = re.search(r"tensorflow-lite-([\d.]+)/examples/[^/]*$", self.benchmark_model)
        return found[1] if found else ""


def survey(board: Board) -> Survey:
    arguments = board.system_path(""), board.own_path(OUR_DELEGATE), board.system_path(UPDATE_STATE)
    facts: dict[str, list[str]] = defaultdict(list)
    for line in board.run("survey.sh", *arguments, seconds=120).splitlines():
        key, _, value = line.partition(" ")
        if value not in facts[key]:
            facts[key].append(value)

    def last(key: str) -> str:
        return facts[key][-1].strip('"') if facts[key] else ""

    if not last("root"):
        raise NeutronKitError(
            f"{board.host}: cannot look into {board.root}. Check --board-root, and that the "
            "account may run shell commands."
        )
    release = re.match(r"[\d.]*", last("kernel"))
    bsp = next((name for name in _BSP_SDKS if release and name.split("_")[1] == release[0]), "")
    ours = re.fullmatch(r"neutronkit runtime (\S+) format (\d+)", last("ours.version"))
    is_image = isinstance(board, MountedImage)
    return Survey(
        root=last("root"),
        machine="" if is_image else last("machine"),
        soc=last("soc"),
        system=last("system"),
        kernel=last("kernel"),
        bsp=bsp,
        bsp_default_sdk=_BSP_SDKS.get(bsp, ""),
        has_npu_device=bool(facts["device"]),
        nxp=tuple(_component(name, facts) for name in NXP_FILES),
        our_runtime=RuntimeVersion(ours[1], int(ours[2])) if ours else None,
        benchmark_model=last("benchmark"),
        interrupted_update=bool(facts["interrupted"]),
        backups=len(facts["backup"]),
        is_image=is_image,
    )


def _component(name: str, facts: dict[str, list[str]]) -> Component:
    versions = dict.fromkeys(filter(None, map(SdkVersion.find, facts[f"{name}.version"])))
    return Component(name, tuple(facts[f"{name}.path"]), tuple(versions))
