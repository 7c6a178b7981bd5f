"""Reordering the tasks so that buffers are freed sooner."""

import heapq
from collections import Counter
from dataclasses import replace

from neutronkit.compiler.schedule.dataflow import Buffer, Dataflow, Task


def low_memory_order(flow: Dataflow) -> Dataflow | None:
    """Run each task as early as possible if it frees at least as much memory as it allocates.

    The other tasks keep their order. Returns None if nothing moves.
    """
    successors = _successors(flow)
    waiting = Counter(index for indices in successors for index in indices)
    users = {buffer: {access.task for access in buffer.accesses} for buffer in flow.buffers}
    started: set[Buffer] = set()

    def growth(task: Task) -> int:
        own = {access.buffer for access in task.accesses if access.buffer.role == "internal"}
        return sum(each.size * ((each not in started) - (len(users[each]) == 1)) for each in own)

    ready = [(True, task.index) for task in flow.tasks if not waiting[task.index]]
    order: list[Task] = []
    while ready:
        task = flow.tasks[heapq.heappop(ready)[1]]
        order.append(task)
        for access in task.accesses:
            started.add(access.buffer)
            users[access.buffer].discard(task.index)
        for index in successors[task.index]:
            waiting[index] -= 1
            if not waiting[index]:
                heapq.heappush(ready, (growth(flow.tasks[index]) > 0, index))
    return None if order == flow.tasks else _renumbered(order)


def _successors(flow: Dataflow) -> list[set[int]]:
    """For each task, those that must run after it. No access may move across a write."""
    successors: list[set[int]] = [set() for _ in flow.tasks]
    for buffer in flow.buffers:
        writer: list[int] = []
        readers: list[int] = []
        for access in buffer.accesses:
            for earlier in writer + readers if access.writes else writer:
                if earlier != access.task:
                    successors[earlier].add(access.task)
            if access.writes:
                writer, readers = [access.task], []
            else:
                readers.append(access.task)
    return successors


def _renumbered(order: list[Task]) -> Dataflow:
    buffers: dict[Buffer, Buffer] = {}
    tasks = []
    for index, task in enumerate(order):
        accesses = []
        for access in task.accesses:
            if access.buffer not in buffers:
                buffers[access.buffer] = replace(access.buffer, accesses=[])
            accesses.append(replace(access, task=index, buffer=buffers[access.buffer]))
            accesses[-1].buffer.accesses.append(accesses[-1])
        tasks.append(replace(task, index=index, accesses=accesses))
    return Dataflow(tasks, list(buffers.values()))
