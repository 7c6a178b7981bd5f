"""What the compiler knows about a chip."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Target:
    """One chip. The field names are the keys of a target file."""

    name: str
    description: str = ""
    architecture: Literal["S", "C"]
    """Neutron-S has a TCM and a DMA data mover. Neutron-C works on the tensor arena."""

    cores: int = 1
    pipes: int
    """Dot-product units in a core. Each computes one output channel at a time."""
    macs_per_pipe: int
    """The length of one dot product."""
    clock_mhz: float

    interpolator: bool = True
    """Whether NXP's compiler maps a float activation between quantized tensors, as a table."""
    old_limits: bool = False
    """Whether NXP's compiler keeps, for this chip, the limits that it dropped in SDK 3.1.2."""

    tcm_bytes: int = 0
    dram_bytes_per_cycle: float = 0.0
    sram_bytes: int | None = None
    """The RAM that must hold the tensor arena, or None where there is no such limit."""
    flash_bytes: int | None = None
    """The flash that must hold the model, or None where there is no such limit."""

    job_overhead_cycles: float = 0.0
    """Cycles to launch a kernel on one tile, on all cores at once."""
    layer_overhead_cycles: float = 0.0
    """Cycles to set a layer up, once for all its tiles."""
    dma_overhead_cycles: float = 0.0
    """Cycles to start one DMA job."""
    mac_efficiency: float = 1.0
    """The share of its peak rate that a busy core sustains."""
    cycles_per_result: float = 0.0
    """Cycles to rescale and store one value of a layer's output."""

    cpu_macs_per_us: float
    """The host CPU's int8 multiply-accumulates."""
    cpu_elements_per_us: float
    """The elements that the host CPU produces, apart from their multiply-accumulates."""
    handover_us: float = 0.0
    """The time to pass control to the NPU and back, once for each graph."""

    sources: tuple[str, ...] = ()
    """Where the figures come from."""

    @property
    def has_tcm(self) -> bool:
        return self.architecture == "S"

    @property
    def is_mcu(self) -> bool:
        """Neutron-C sits in microcontrollers, which run TFLite Micro."""
        return self.architecture == "C"

    @property
    def macs_per_cycle(self) -> int:
        return self.cores * self.pipes * self.macs_per_pipe

    def milliseconds(self, cycles: float) -> float:
        return cycles / (self.clock_mhz * 1000)
