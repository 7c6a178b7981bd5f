"""Recognising a model that NXP's compiler wrote, from what the TFLite schema shows of it."""

import re
from dataclasses import dataclass

from neutronkit.graph import Model, Op

DELEGATE_FILE = "libneutron_delegate.so"
COMPILE_FOR_NPU = (
    "For the NPU, give it to NXP's compiler: `neutronkit build MODEL --vendor-compiler auto`."
)

_CUSTOM_CODES = ("NeutronGraph", "NeutronOp")
_VERSION = re.compile(r"(\d+\.\d+\.\d+)(?:[-+]0[xX]([0-9a-fA-F]+))?")
_STAMP = re.compile(r"neutron[- ](?:converter|compiler)(.*)", re.DOTALL | re.IGNORECASE)
# SDK 3 writes "Target: imx95"; SDK 1 wrote "for NXP MCX N94x MCU target."
_TARGET = re.compile(r"Target: *(\S+)|for NXP (.+?)(?: MCU| MPU)? target")


@dataclass(frozen=True)
class SdkVersion:
    """A release of NXP's SDK. Builds of one release differ in their hash, and do not mix."""

    release: str
    build: str = ""

    @staticmethod
    def find(text: str) -> "SdkVersion | None":
        found = _VERSION.search(text)
        return SdkVersion(found[1], (found[2] or "").lower()) if found else None

    def matches(self, other: "SdkVersion") -> bool:
        same_build = not (self.build and other.build) or int(self.build, 16) == int(other.build, 16)
        return self.release == other.release and same_build

    def __str__(self) -> str:
        return f"{self.release}+0X{self.build}" if self.build else self.release


@dataclass(frozen=True)
class NxpStamp:
    """What NXP's compiler appends to a model's description."""

    sdk: SdkVersion | None
    target: str


def is_nxp_graph(op: Op) -> bool:
    return op.custom_code in _CUSTOM_CODES


def read_stamp(model: Model) -> NxpStamp | None:
    """None for a model that NXP's compiler has not seen."""
    stamp = _STAMP.search(model.description)
    if stamp is None or "eiq" not in model.description.lower():
        compiled = any(is_nxp_graph(op) for graph in model.graphs for op in graph.ops)
        return NxpStamp(None, "") if compiled else None
    target = _TARGET.search(stamp[1])
    name = (target[1] or re.sub(r"[ .]", "", target[2])).lower() if target else ""
    return NxpStamp(SdkVersion.find(stamp[1].partition("TFLite")[0]), name)
