"""What scheduling gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from neutronkit.compiler.layers import Layer
from neutronkit.errors import NeutronKitError
from neutronkit.microcode.graph_op import LayerMap

Level = Literal["OFast", "OOpt"]
DEFAULT_EFFORT = 60.0
"""OOpt's budget. Its units count work, not time, but one takes about a second."""


class LayerError(NeutronKitError):
    """One layer cannot be scheduled. The rest may still be, without its operator."""

    def __init__(self, layer: Layer, *, rule: str, found: str, fix: str) -> None:
        super().__init__(f"{layer.name}: {rule}, found {found}. {fix}")
        self.layer, self.rule, self.found, self.fix = layer, rule, found, fix


class TickCost(NamedTuple):
    """One tick. Its cores and its DMA work side by side, so it lasts as long as the slower."""

    start: int
    compute_cycles: int
    dma_cycles: int
    layer: int
    """The layer that runs, or that a tick of DMA alone serves: an index into `layers`."""
    compute_jobs: int
    dma_jobs: int
    read_bytes: int
    written_bytes: int

    @property
    def cycles(self) -> int:
        return max(self.compute_cycles, self.dma_cycles)


class LayerCost(NamedTuple):
    name: str
    kind: str
    origin: object
    cycles: int
    """Its ticks in all. The layers' cycles add up to the program's."""
    compute_cycles: int
    """The rest of `cycles` is spent waiting for the DMA."""
    least_cycles: int
    """Its share of the least total kernel time."""
    macs: int
    tiles: int
    dram_bytes: int
    group: int
    """Layers of one group are fused: they take turns, a few rows at a time."""
    bound: Literal["compute", "dram", "overhead"]


class Allocation(NamedTuple):
    """A piece of the TCM, or on Neutron-C of the arena, and the ticks that it is held for."""

    name: str
    kind: Literal["constant", "tensor", "rolling", "tile"]
    address: int
    size: int
    first_tick: int
    last_tick: int


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A compiled NPU graph. Cycles are estimates."""

    program: bytes
    layer_map: LayerMap
    cycles: int
    least_kernel_cycles: int
    least_dram_cycles: int

    constant_bytes: int
    """Weights and tables. The rest of `program` is microcode."""
    tcm_bytes: int
    """The most that is in use at once."""
    scratch_bytes: int
    """In DRAM, or on Neutron-C in the arena, not counting inputs, states and outputs."""
    read_bytes: int
    written_bytes: int

    ticks: tuple[TickCost, ...]
    layers: tuple[LayerCost, ...]
    """In the order of `layer_map.layers`. Copies that became addressing are in neither."""
    allocations: tuple[Allocation, ...]

    @property
    def lower_bound_cycles(self) -> int:
        """No schedule of these layers takes fewer cycles."""
        return max(self.least_kernel_cycles, self.least_dram_cycles)
