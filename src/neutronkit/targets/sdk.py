"""The versions of NXP's Neutron SDK, and which one a forecast is for."""

import re
from dataclasses import dataclass
from typing import Literal

from neutronkit.errors import NeutronKitError

Release = tuple[int, int, int]
SdkSource = Literal["flag", "vendor compiler", "board", "newest known"]

NEWEST_SDK = "3.2.1"
"""The default of NXP's newest BSP. Later 3.x releases get its rules."""
LATER_SDKS = ("3.2.2", "3.2.3", "3.3.0")
"""Released, but in no BSP yet."""
_LAST_SEEN = (3, 2, 2)

_VERSION = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?(?:[+-]0x([0-9a-f]+))?")
_MAJOR_VERSIONS = (1, 2, 3)


@dataclass(frozen=True)
class Sdk:
    release: Release
    build: str = ""
    """The hash that NXP's tools print after the release. Builds of one release may differ."""

    @staticmethod
    def parse(text: str) -> "Sdk":
        """Accept 3.2, 3.2.1 and, as NXP's tools print it, 3.0.0+0X6d41ac8b."""
        match = _VERSION.fullmatch(str(text).strip().lower())
        if not match or int(match[1]) not in _MAJOR_VERSIONS:
            raise NeutronKitError(
                f"unknown SDK version {text!r}. Give the version of NXP's Neutron SDK, from 1.0 "
                f"to {_MAJOR_VERSIONS[-1]}.x, such as 3.0.0 or {NEWEST_SDK}."
            )
        return Sdk((int(match[1]), int(match[2]), int(match[3] or 0)), match[4] or "")


@dataclass(frozen=True)
class SdkChoice:
    version: str
    source: SdkSource
    warnings: tuple[str, ...] = ()


def spell_release(release: Release) -> str:
    return ".".join(map(str, release))


def unseen_note(sdk: Sdk) -> str | None:
    if sdk.release <= _LAST_SEEN:
        return None
    is_known = spell_release(sdk.release) in LATER_SDKS
    return (
        f"no output of SDK {spell_release(sdk.release)} was seen"
        f"{'' if is_known else ', and no such release is known'}, so the forecast has the rules "
        f"of {NEWEST_SDK}."
    )


def has_rules(version: str) -> bool:
    try:
        Sdk.parse(version)
    except NeutronKitError:
        return False
    return True


def choose_sdk(
    flag: str | None, compiler: str | None = None, board: str | None = None
) -> SdkChoice:
    """Take the flag's version, else the vendor compiler's, else the board's, else the newest."""
    if flag is not None:
        Sdk.parse(flag)
    stated: dict[SdkSource, str | None] = {
        "flag": flag,
        "vendor compiler": compiler,
        "board": board,
    }
    usable = {source: text for source, text in stated.items() if text and has_rules(text)}
    usable["newest known"] = NEWEST_SDK
    source, version = next(iter(usable.items()))
    warnings = [
        f"the {other} has SDK {text}, for which there are no rules. The forecast is for {version}."
        for other, text in stated.items()
        if text and other not in usable
    ]
    warnings += [
        f"the model is fitted to SDK {version}, as the {source} says, but the {other} has {text}. "
        "NXP's compiler and the board's runtime must be of one version."
        for other, text in usable.items()
        if other != "newest known" and Sdk.parse(text).release != Sdk.parse(version).release
    ]
    return SdkChoice(version, source, tuple(warnings))
