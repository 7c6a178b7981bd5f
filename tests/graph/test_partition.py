import itertools
from graphlib import CycleError, TopologicalSorter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neutronkit.graph import Op, Tensor
from neutronkit.graph.partition import partition


def tensor(**fields):
    return Tensor("t", (1,), np.dtype(np.int8), **fields)


@st.composite
def graphs(draw):
    ops = []
    for _ in range(draw(st.integers(1, 8))):
        earlier = draw(st.lists(st.sampled_from(ops), max_size=2)) if ops else []
        ops.append(Op("ADD", [op.output for op in earlier], [tensor()]))
    return ops, {op for op in ops if draw(st.booleans())}


def can_group(ops, on_npu, count):
    """By brute force: whether some grouping into `count` graphs has no cycle."""
    edges = [(a, b) for a, b in itertools.combinations(ops, 2) if a.output in b.inputs]
    for groups in itertools.product(range(count), repeat=len(on_npu)):
        node = {op: op for op in ops} | dict(zip(on_npu, groups, strict=True))
        sorter = TopologicalSorter()
        for a, b in edges:
            if node[a] != node[b]:
                sorter.add(node[b], node[a])
        try:
            sorter.prepare()
        except CycleError:
            continue
        return True
    return False


@given(graphs())
def test_the_graphs_are_the_fewest_and_run_in_order(case):
    ops, on_npu = case
    phases = partition(ops, on_npu)
    order = [op for phase in phases for op in phase.ops]
    assert sorted(map(id, order)) == sorted(map(id, ops))
    assert all((op in on_npu) == phase.on_npu for phase in phases for op in phase.ops)
    assert not any(b.output in a.inputs for a, b in itertools.combinations(order, 2))
    count = sum(phase.on_npu for phase in phases)
    assert count == 0 or not can_group(ops, on_npu, count - 1)


def test_hidden_state_keeps_its_order():
    npu = Op("ADD", [], [tensor()])
    write, read = Op("ASSIGN_VARIABLE", [npu.output], []), Op("READ_VARIABLE", [], [tensor()])
    phases = partition([npu, write, read], {npu})
    assert [phase.ops for phase in phases] == [[npu], [write, read]]
