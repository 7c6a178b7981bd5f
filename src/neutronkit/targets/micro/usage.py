"""What one file takes of an MCU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from neutronkit.graph import Model
from neutronkit.targets.micro.arena import tensor_arena_bytes
from neutronkit.targets.micro.kernels import lacks, resolver_method
from neutronkit.targets.target import Target

File = Literal["int8_model", "vendor_model"]


@dataclass(frozen=True, kw_only=True)
class MicroUsage:
    file: File
    """Which of a build's files this is about: NXP's if its compiler ran, or else the INT8 one."""
    model_bytes: int
    arena_bytes: int
    """The tensor arena in TFLite Micro, with the interpreter's own records. An estimate."""
    operators: tuple[str, ...]
    """The methods of MicroMutableOpResolver to call, beside the one for NXP's NPU graphs."""
    warnings: tuple[str, ...]


def micro_usage(model: Model, size: int, target: Target, file: File) -> MicroUsage | None:
    """None for a target that is no MCU."""
    if not target.is_mcu:
        return None
    arena = tensor_arena_bytes(model.graphs)
    methods = {resolver_method(op) for graph in model.graphs for op in graph.ops}
    warnings = [f"TFLite Micro cannot run {lack}." for lack in lacks(model.main)[:1]]
    warnings += sram_warnings(arena, target, file)
    if target.flash_bytes and size > target.flash_bytes:
        warnings.append(
            f"the model does not fit {target.name}'s flash: it has {size:,} bytes, and there are "
            f"{target.flash_bytes:,}. Use a narrower model, or external flash."
        )
    return MicroUsage(
        file=file,
        model_bytes=size,
        arena_bytes=arena,
        operators=tuple(sorted(filter(None, methods))),
        warnings=tuple(warnings),
    )


def sram_warnings(arena_bytes: int, target: Target, file: File) -> Iterator[str]:
    if target.sram_bytes and arena_bytes > target.sram_bytes:
        whose, doubt = "NXP's", ""
        if file == "int8_model":
            whose = "the INT8"
            doubt = " NXP's compiler may need less: `build --vendor-compiler` shows."
        yield (
            f"the model does not fit {target.name}'s SRAM: in TFLite Micro, {whose} file needs a "
            f"tensor arena of {arena_bytes:,} bytes, and there are {target.sram_bytes:,}. "
            f"Use a smaller input or fewer channels in the first layers.{doubt}"
        )
