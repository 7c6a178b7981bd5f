"""Reading and checking a target file."""

import dataclasses
import difflib
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from neutronkit.errors import NeutronKitError
from neutronkit.targets.target import Target

FORMAT = 1


class _Range(NamedTuple):
    kind: type[int] | type[float]
    low: float
    high: float


_NUMBERS = {
    "cores": _Range(int, 1, 64),
    "pipes": _Range(int, 1, 1024),
    "macs_per_pipe": _Range(int, 1, 1024),
    "clock_mhz": _Range(float, 1, 100_000),
    "tcm_bytes": _Range(int, 4096, 1 << 28),
    "dram_bytes_per_cycle": _Range(float, 0.01, 100_000),
    "sram_bytes": _Range(int, 1, 1 << 40),
    "flash_bytes": _Range(int, 1, 1 << 40),
    "job_overhead_cycles": _Range(float, 0, 1_000_000),
    "layer_overhead_cycles": _Range(float, 0, 1_000_000),
    "dma_overhead_cycles": _Range(float, 0, 1_000_000),
    "mac_efficiency": _Range(float, 0.01, 1),
    "cycles_per_result": _Range(float, 0, 1000),
    "cpu_macs_per_us": _Range(float, 0.001, 1_000_000_000),
    "cpu_elements_per_us": _Range(float, 0.001, 1_000_000_000),
    "handover_us": _Range(float, 0, 1_000_000),
}
_KEYS = [field.name for field in dataclasses.fields(Target)]
_REQUIRED = [f.name for f in dataclasses.fields(Target) if f.default is dataclasses.MISSING]
_ONLY_NEUTRON_S = ("tcm_bytes", "dram_bytes_per_cycle")


def parse_target(text: str, path: Path, find_base: Callable[[str], Target]) -> Target:
    """Turn a target file's text into a Target. `find_base` resolves its `base` key."""
    try:
        return _build(_parse_toml(text), path.stem, find_base)
    except ValueError as error:
        raise NeutronKitError(f"{path}: {error}.") from error


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid TOML: {error}") from None


def _build(table: dict[str, Any], stem: str, find_base: Callable[[str], Target]) -> Target:
    _check_format(table.pop("format", None))
    table.pop("tcm_banks", None)  # format 1 has this key, which never had an effect
    values: dict[str, Any] = {}
    if "base" in table:
        values = dataclasses.asdict(find_base(str(table.pop("base"))))
        values["description"] = f"based on {values['name']}"
    values["name"] = stem
    values |= {key: _checked(key, value) for key, value in table.items()}
    if missing := [key for key in _REQUIRED if key not in values]:
        raise ValueError(f'missing {", ".join(missing)}. Add them, or a line like base = "imx95"')
    target = Target(**values)
    _check_architecture(target)
    return target


def _check_format(version: object) -> None:
    if version is None:
        raise ValueError(
            f"no format version. Start the target file with the line format = {FORMAT}"
        )
    if type(version) is not int or version < 1:
        raise ValueError(f"format must be {FORMAT}, found {version!r}")
    if version > FORMAT:
        raise ValueError(f"format {version} is newer than this release reads. Upgrade neutronkit")


def _checked(key: str, value: Any) -> object:
    if key not in _KEYS:
        close = difflib.get_close_matches(key.lower(), [*_KEYS, "base", "format"], n=1)
        hint = f"Use {close[0]}" if close else f"The keys are {', '.join(_KEYS)}"
        raise ValueError(f"unknown key {key!r}. {hint}")
    if key in _NUMBERS:
        return _number(key, value)
    if key in ("interpolator", "old_limits"):
        if not isinstance(value, bool):
            raise ValueError(f"{key} must be true or false, found {value!r}")
        return value
    if key == "sources":
        if not isinstance(value, list) or not all(isinstance(line, str) for line in value):
            raise ValueError(f"sources must be a list of strings, found {value!r}")
        return tuple(value)
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError(f"{key} must be one line of text in quotes, found {value!r}")
    if key == "architecture":
        if value.upper() not in ("S", "C"):
            raise ValueError(f'architecture must be "S" or "C", found {value!r}')
        return value.upper()
    return value


def _number(key: str, value: Any) -> float:
    kind, low, high = _NUMBERS[key]
    if type(value) not in (int, kind) or not low <= value <= high:
        noun = "a whole number" if kind is int else "a number"
        raise ValueError(f"{key} must be {noun} from {low:,} to {high:,}, found {value!r}")
    return kind(value)


def _check_architecture(target: Target) -> None:
    for key in _ONLY_NEUTRON_S:
        if target.has_tcm and not getattr(target, key):
            raise ValueError(f'architecture "S" needs {key}')
        if not target.has_tcm and getattr(target, key):
            raise ValueError(f'architecture "C" has no TCM or DMA, so it takes no {key}')
    if not target.has_tcm and target.cores != 1:
        raise ValueError(f'architecture "C" has one core, found {target.cores}')
