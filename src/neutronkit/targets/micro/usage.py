"""What one file takes of an MCU."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from neutronkit.graph import Model, Op
from neutronkit.targets.micro.arena import bytes_in_use, reserved_bytes, tensor_arena_bytes
from neutronkit.targets.micro.kernels import lacks, resolver_method
from neutronkit.targets.target import Target

File = Literal["int8_model", "vendor_model"]
_NAMED_LAYERS = 3


@dataclass(frozen=True, kw_only=True)
class MicroUsage:
    file: File
    """Which of a build's files this is about: NXP's if its compiler ran, or else the INT8 one."""
    model_bytes: int
    arena_bytes: int
    """The least tensor arena on a 32-bit core, with the interpreter's records. An estimate."""
    ram_bytes: int
    """What the firmware takes: that arena with a reserve, and its buffers."""
    flash_bytes: int
    """The model and the firmware's tables, without any code."""
    fullest_layers: dict[str, int]
    """The layers during which most of the arena is in use, and its bytes then."""
    heaviest_layers: dict[str, int]
    """The layers with the most bytes of weights."""
    operators: tuple[str, ...]
    """The methods of MicroMutableOpResolver to call, beside the one for NXP's NPU graphs."""
    warnings: tuple[str, ...]


def micro_usage(model: Model, size: int, target: Target, file: File) -> MicroUsage | None:
    """None for a target that is no MCU."""
    if not target.is_mcu:
        return None
    methods = {resolver_method(op) for graph in model.graphs for op in graph.ops}
    weights = [(op, sum(t.nbytes for t in op.inputs if t.is_constant)) for op in model.main.ops]
    return MicroUsage(
        file=file,
        model_bytes=size,
        arena_bytes=tensor_arena_bytes(model.graphs),
        ram_bytes=reserved_bytes(model.graphs),
        flash_bytes=size,
        fullest_layers=_largest(bytes_in_use(model.graphs)),
        heaviest_layers=_largest(weights),
        operators=tuple(sorted(filter(None, methods))),
        warnings=tuple(f"TFLite Micro cannot run {lack}." for lack in lacks(model.main)[:1]),
    )


def _largest(sizes: Iterable[tuple[Op, int]]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for op, size in sorted(sizes, key=lambda pair: -pair[1]):
        if size and len(largest) < _NAMED_LAYERS:
            largest.setdefault(op.name, size)
    return largest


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
