"""OFast: tiling, fusion, prefetching, and the figures that describe them."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neutronkit
from neutronkit.compiler.layers import Kernel, Network, Operand, View
from neutronkit.compiler.schedule import LayerError, schedule
from neutronkit.compiler.schedule.packing import Request, pack
from neutronkit.compiler.schedule.planner import Planner
from neutronkit.microcode import DMA, Conv, Space, decode
from neutronkit.microcode.hazards import find_hazards
from support.exactness import with_tcm
from support.quantized import QuantizedBuilder
from support.random_graphs import random_model
from support.schedules import bottlenecks, checked_schedule, compute_jobs, lean_target, schedule_of


def one_conv(shape, filters, kernel=3, **options):
    b = QuantizedBuilder()
    return b.model(b.conv(b.activation(shape), filters, kernel, **options))


@pytest.mark.parametrize(
    ("shape", "filters", "axis"),
    [
        ((5, 9, 9, 16), 16, 0),
        ((1, 61, 13, 8), 16, 1),
        ((1, 3, 700, 8), 16, 2),
        ((1, 2, 2, 24), 150, 3),
    ],
    ids=["batches", "rows", "columns", "channels"],
)
def test_a_layer_is_cut_along_whichever_axis_is_too_long(shape, filters, axis):
    plan = checked_schedule(one_conv(shape, filters), lean_target(8192, cores=1))
    whole = (*shape[:3], filters)
    assert all(job.output.shape[axis] < whole[axis] for job in compute_jobs(plan))
    assert plan.tcm_bytes <= 8192


def test_a_reduction_longer_than_the_tcm_is_summed_in_parts():
    model = one_conv((1, 4, 4, 200), 16)
    plan = checked_schedule(model, lean_target(8192))
    assert any(job.partial.space for job in compute_jobs(plan))
    assert plan.lower_bound_cycles == checked_schedule(model, lean_target()).lower_bound_cycles


def test_a_layer_that_cannot_fit_is_named():
    x, y = (QuantizedBuilder().activation((1, 1, 1, 5000)) for _ in range(2))
    layer = Kernel(
        name="wide",
        kind="TEST",
        shape=y.shape,
        inputs=[Operand(View.of(x))],
        outputs=[Operand(View.of(y))],
        granules=y.shape,
        job=None,
    )
    with pytest.raises(LayerError, match=r"wide.*4,096 bytes, found 10,016 bytes") as caught:
        schedule(Network([layer], [x], [y]), with_tcm(4096))
    assert caught.value.layer is layer


@pytest.mark.parametrize("cores", [2, 3, 4])
@pytest.mark.parametrize(("shape", "filters"), [((1, 24, 5, 16), 16), ((1, 1, 1, 64), 192)])
def test_cores_share_rows_or_else_channels_evenly(shape, filters, cores):
    jobs = compute_jobs(checked_schedule(one_conv(shape, filters), with_tcm(1 << 20, cores=cores)))
    assert {job.engine for job in jobs} == set(range(cores))
    assert len({job.output.shape for job in jobs}) == 1


def test_the_dma_fills_one_tile_while_the_cores_work_on_another():
    plan = checked_schedule(one_conv((1, 96, 32, 16), 16), lean_target(16384))
    assert sum(bool(tick.dma_jobs and tick.compute_jobs) for tick in plan.ticks) > 5
    one_after_the_other = sum(tick.compute_cycles + tick.dma_cycles for tick in plan.ticks)
    assert plan.cycles < 0.7 * one_after_the_other


def test_fusion_keeps_maps_larger_than_the_tcm_out_of_dram():
    plan = checked_schedule(bottlenecks(), lean_target(65536))
    wide_map = 48 * 48 * 48
    assert plan.written_bytes < wide_map / 2
    assert any(job.input.ring_rows for job in compute_jobs(plan) if hasattr(job, "input"))
    assert plan.cycles < 1.25 * plan.lower_bound_cycles


@pytest.mark.parametrize("tcm_bytes", [1 << 16, 1 << 18, 1 << 20])
def test_pruning_the_search_saves_work_and_costs_no_cycles(tcm_bytes, monkeypatch):
    def outcome(prunes):
        planners = []

        def planner(flow, target, limits):
            planners.append(Planner(flow, target, limits._replace(prunes=prunes)))
            return planners[-1]

        monkeypatch.setattr("neutronkit.compiler.schedule.generate.Planner", planner)
        cycles = neutronkit.compile(bottlenecks(), target=with_tcm(tcm_bytes)).cycles
        return cycles, sum(len(tiler.made) for tiler in planners[0].tilers)

    (cycles, tilings), (full_cycles, all_tilings) = outcome(True), outcome(False)
    assert cycles <= full_cycles
    assert tilings < all_tilings


def test_fusion_computes_no_row_twice():
    def results(tcm_bytes):
        jobs = compute_jobs(
            schedule_of(neutronkit.compile(bottlenecks(), target=lean_target(tcm_bytes)))
        )
        return sum(job.output.nbytes for job in jobs)

    assert results(32768) == results(1 << 20)


def test_weights_arrive_while_earlier_layers_run():
    b = QuantizedBuilder()
    x = b.activation((1, 16, 16, 16))
    for _ in range(6):
        x = b.conv(x, 16)
    plan = checked_schedule(b.model(b.fully_connected(b.reshape(x, (1, 4096)), 32)), lean_target())
    *convolutions, head = plan.layers
    loading = head.dram_bytes / 12.5
    assert loading > 2 * max(layer.cycles for layer in convolutions), "one tick must not hide it"
    assert head.cycles < loading / 4


def test_the_tcm_fills_with_weights_before_layers_that_outrun_the_dma(corpus):
    model = (corpus / "tflite" / "mobilenet_v2_1.0_224_int8.tflite").read_bytes()
    plan = checked_schedule(model, with_tcm(1 << 20, layer_overhead_cycles=0, mac_efficiency=1))
    assert plan.cycles < 1.27 * plan.lower_bound_cycles


@pytest.mark.parametrize("target", ["imx95", "mcxn94x", with_tcm(4096)])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_weights_that_steps_share_are_stored_once_whatever_their_scales(dtype, target):
    b = QuantizedBuilder(dtype=dtype)
    x = b.fully_connected(b.activation((1, 250)), 250, bias=False)
    weights = b.graph.ops[-1].inputs[1]
    for _ in range(7):
        x = b.op("FULLY_CONNECTED", [x, weights], quant=b.quant())
    assert checked_schedule(b.model(x), target).constant_bytes < 2 * weights.nbytes


def test_a_constant_that_many_layers_share_is_loaded_once():
    b = QuantizedBuilder()
    plan = checked_schedule(b.model(b.lstm(b.activation((1, 12, 32)), 32)), lean_target())
    assert plan.read_bytes < 1.2 * plan.constant_bytes


def test_the_bound_is_the_larger_of_kernel_time_and_traffic():
    target = lean_target(mac_efficiency=0.5, layer_overhead_cycles=300)
    busy = checked_schedule(one_conv((1, 8, 8, 32), 32), target)
    assert busy.lower_bound_cycles == 300 + 20 + 8 * 8 * 32 * 9 * 32 / 1024 / 0.5
    starved = checked_schedule(one_conv((1, 1, 1, 256), 256, 1), target)
    assert starved.lower_bound_cycles == int((starved.constant_bytes + 2 * 256) / 12.5)


def test_the_bound_leaves_out_input_that_a_stride_skips():
    plan = checked_schedule(one_conv((1, 64, 64, 16), 1, 1, stride=8), lean_target(4096))
    assert plan.least_dram_cycles == int((8 * 8 * 17 + plan.constant_bytes) / 12.5)


@pytest.mark.parametrize("dram_bytes_per_cycle", [0.01, 100_000])
def test_the_bound_holds_with_no_overhead_to_hide_behind(dram_bytes_per_cycle):
    target = lean_target(
        65536,
        job_overhead_cycles=0,
        dma_overhead_cycles=0,
        dram_bytes_per_cycle=dram_bytes_per_cycle,
    )
    for seed in range(25):
        result = neutronkit.compile(random_model(seed, steps=2), target=target)
        assert result.cycles >= result.lower_bound_cycles, seed


def test_a_copy_within_dram_pays_for_its_read_and_its_write():
    b = QuantizedBuilder()
    plan = checked_schedule(b.model(b.slice(b.activation((1, 9, 50, 50)), 1, 1, 9)), lean_target())
    assert plan.cycles == 10 + 2 * 8 * 50 * 50 / 12.5


@pytest.mark.parametrize("target", [lean_target(16384), "imx95", "mcxn94x"])
def test_the_account_matches_the_program(target):
    plan = checked_schedule(bottlenecks(24), target)
    program = decode(plan.program)
    assert program.estimated_cycles == plan.cycles == sum(layer.cycles for layer in plan.layers)
    assert [len(tick) for tick in program.ticks] == [
        t.compute_jobs + t.dma_jobs for t in plan.ticks
    ]
    assert len(plan.layer_map.job_layers) == len(list(program.jobs()))
    moves = [job for job in program.jobs() if job.engine == DMA]
    assert plan.read_bytes == sum(job.input.nbytes for job in moves if job.input.space != Space.TCM)
    for tick, jobs in zip(plan.ticks, program.ticks, strict=True):
        assert tick.dma_cycles >= (tick.read_bytes + tick.written_bytes) / 12.5
        for job in (job for job in jobs if isinstance(job, Conv)):
            macs = job.output.nbytes * job.kernel_height * job.kernel_width * job.input.shape[3]
            assert tick.compute_cycles >= macs / 256


def test_a_tcm_address_that_is_wrong_is_noticed():
    program = decode(checked_schedule(one_conv((1, 32, 32, 16), 16), lean_target(8192)).program)
    first, (job, *others), *rest = program.ticks
    moved = replace(job, output=job.output._replace(address=job.input.address))
    assert find_hazards(replace(program, ticks=(first, (moved, *others), *rest)))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9), st.integers(0, 5), st.booleans())))
def test_packed_requests_never_share_memory(drawn):
    requests = [Request(size, first, first + life, moves) for size, first, life, moves in drawn]
    addresses, total = pack(requests)
    placed = list(zip(addresses, requests, strict=True))
    assert all(0 <= address <= total - request.size for address, request in placed)
    for (a, one), (b, other) in itertools.combinations(placed, 2):
        meet = one.first <= other.last and other.first <= one.last
        assert not (meet and a < b + other.size and b < a + one.size)
