"""One inference from start to end, as rows of numbers that the page's script draws."""

from dataclasses import dataclass, field

from neutronkit.compiler.programs import NpuPart
from neutronkit.compiler.result import Stages
from neutronkit.compiler.schedule import Schedule
from neutronkit.targets.timing import cpu_ms


@dataclass
class Timeline:
    """Times are in NPU cycles. Rows refer to names by their index, to keep the page small."""

    cycles_per_ms: float
    memory_bytes: int
    end: int = 0
    names: dict[str, int] = field(default_factory=dict)
    ticks: list[tuple[int, int, int, int, int]] = field(default_factory=list)
    """Start, compute cycles, DMA cycles, bytes moved and name."""
    host: list[tuple[int, int, int, bool]] = field(default_factory=list)
    """Start, cycles, name, and whether it is a hand-over."""
    buffers: list[tuple[int, int, int, int, str, int]] = field(default_factory=list)
    """Start, stop, address, size, kind and name."""

    def name(self, text: str) -> int:
        return self.names.setdefault(text, len(self.names))

    def add_host(self, name: str, ms: float, *, handover: bool = False) -> None:
        if cycles := round(ms * self.cycles_per_ms):
            self.host.append((self.end, cycles, self.name(name), handover))
            self.end += cycles

    def add_program(self, plan: Schedule) -> None:
        for tick in plan.ticks:
            layer = self.name(plan.layers[tick.layer].name if tick.layer >= 0 else "")
            moved = tick.read_bytes + tick.written_bytes
            start = self.end + tick.start
            self.ticks.append((start, tick.compute_cycles, tick.dma_cycles, moved, layer))
        edges = [self.end + start for start in (*(tick.start for tick in plan.ticks), plan.cycles)]
        for piece in plan.allocations:
            span = edges[piece.first_tick], edges[min(piece.last_tick + 1, len(plan.ticks))]
            self.buffers.append(
                (*span, piece.address, piece.size, piece.kind, self.name(piece.name))
            )
            self.memory_bytes = max(self.memory_bytes, piece.address + piece.size)
        self.end += plan.cycles


def timeline(stages: Stages) -> dict[str, object]:
    target = stages.target
    line = Timeline(target.clock_mhz * 1000, max(1, target.tcm_bytes))
    for step in stages.extraction.steps:
        if isinstance(step, NpuPart):
            line.add_host("hand-over to the NPU", target.handover_us / 1000, handover=True)
            line.add_program(step.schedule)
        else:
            line.add_host(f"{step.type_name} {step.name}", cpu_ms(step, target))
    return vars(line) | {"names": list(line.names)}
