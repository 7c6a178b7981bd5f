"""The plan for Neutron-C: the smallest arena, and then the fewest cycles within it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from neutronkit.compiler.layers import Kernel
from neutronkit.compiler.schedule.cost import round_up
from neutronkit.compiler.schedule.dataflow import ROWS, Access, Buffer, Dataflow, Task
from neutronkit.compiler.schedule.fusion import Pace, cascades, paces
from neutronkit.compiler.schedule.groups import Group, TilingPlan, alignment
from neutronkit.compiler.schedule.tiling import Tiler
from neutronkit.targets import Target

MAX_CASCADE_LENGTH = 24
"""The most tasks in a cascade."""
PERIODS = (1, 2, 4)


def plan_arena(flow: Dataflow, target: Target) -> TilingPlan:
    count = len(flow.tasks)
    memory = _Memory(flow, target)
    unfused = [Tiler(task, target).untiled() for task in flow.tasks]
    candidates: list[Group] = list(unfused)

    def least_peak() -> int:
        path = _best_path(candidates, count, lambda peak, group: max(peak, memory.of(group)))
        return max(map(memory.of, path), default=0)

    # Each round tries thinner stripes. It lowers the peak to beat, which prunes the next round.
    peak_limit = least_peak()
    for period in PERIODS:
        for run, room in memory.runs_within(peak_limit):
            rows = [task.shape[ROWS] for task in run]
            if period < 2 * max(rows) / rows[-1]:
                for height, _ in paces(run[-1])[-1:]:
                    candidates += cascades(run, Pace(height, period), room, target)
        peak_limit = least_peak()
    for run, room in memory.runs_within(peak_limit):
        if any(memory.of(unfused[task.index]) > peak_limit for task in run):
            for pace in paces(run[-1])[:-1]:
                candidates += cascades(run, pace, room, target)
    fitting = (group for group in candidates if memory.of(group) <= peak_limit)
    groups = _best_path(fitting, count, lambda cycles, group: cycles + group.compute)
    rings = {buffer for group in groups for buffer in group.rings}
    in_place_results = dict(pair for group in groups if (pair := _in_place_pair(group)))
    return TilingPlan(tuple(groups), frozenset(memory.sizes.keys() - rings), in_place_results)


def _in_place_pair(group: Group) -> tuple[Buffer, Buffer] | None:
    """Return (result, operand) if an unfused task can overwrite an operand that is then dead."""
    task = group.tasks[0]
    if len(group.tasks) > 1 or not (isinstance(task.layer, Kernel) and task.layer.in_place):
        return None
    *operands, result = task.accesses
    if result.buffer.role != "internal" or result.buffer.first < task.index:
        return None

    def place(access: Access) -> object:
        return access.offset, access.shape, access.strides, access.itemsize, access.buffer.size

    for buffer in (operand.buffer for operand in operands):
        coincides = all(place(each) == place(result) for each in operands if each.buffer is buffer)
        if coincides and buffer.role == "internal" and buffer.last == task.index:
            return result.buffer, buffer
    return None


class _Memory:
    """Estimates the arena that a group needs, from the live ranges of the buffers."""

    def __init__(self, flow: Dataflow, target: Target) -> None:
        self.tasks = flow.tasks
        self.sizes: dict[Buffer, int] = {}
        self.results: list[list[Buffer]] = [[] for _ in flow.tasks]
        # Running totals, by task, of the bytes allocated and freed so far.
        self.allocated = [0] * (len(flow.tasks) + 1)
        self.freed = [0] * (len(flow.tasks) + 1)
        for buffer in flow.buffers:
            if buffer.role == "internal":
                size = self.sizes[buffer] = round_up(buffer.size, alignment(target))
                self.results[buffer.first].append(buffer)
                self.allocated[buffer.first + 1] += size
                self.freed[buffer.last + 1] += size
        for index in range(len(flow.tasks)):
            self.allocated[index + 1] += self.allocated[index]
            self.freed[index + 1] += self.freed[index]

    def of(self, group: Group) -> int:
        alive = self.allocated[group.last + 1] - self.freed[group.first]
        if in_place := _in_place_pair(group):
            return alive - self.sizes[in_place[0]]
        return alive - sum(self.sizes[buffer] for buffer in group.rings) + group.ring_bytes

    def runs_within(self, peak_limit: int) -> Iterator[tuple[Sequence[Task], int]]:
        """For each last task: the longest run that may fit if fused, and its room for rings."""
        for last in range(len(self.tasks)):
            rooms, inside = {}, 0
            for first in range(last, max(last - MAX_CASCADE_LENGTH, -1), -1):
                inside += sum(self.sizes[each] for each in self.results[first] if each.last <= last)
                room = peak_limit - (self.allocated[last + 1] - self.freed[first] - inside)
                if room > 0 and first < last:
                    rooms[first] = room
            if rooms:
                yield self.tasks[min(rooms) : last + 1], max(rooms.values())


def _best_path(
    groups: Iterable[Group], count: int, extend: Callable[[int, Group], int]
) -> Sequence[Group]:
    """The cheapest sequence of groups that covers all tasks. `extend` adds a group to a cost."""
    costs, last_group = {0: 0}, {}
    for group in sorted(groups, key=lambda group: group.first):
        if group.first in costs:
            cost = extend(costs[group.first], group)
            if cost < costs.get(group.last + 1, cost + 1):
                costs[group.last + 1], last_group[group.last + 1] = cost, group
    path = []
    while count:
        path.append(last_group[count])
        count = path[-1].first
    return path[::-1]
