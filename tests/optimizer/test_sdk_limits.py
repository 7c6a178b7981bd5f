"""Each rewrite for NXP's limits makes a refused model acceptable, and keeps every output bit."""

import numpy as np
import pytest

from neutronkit.optimizer.sdk import fit_sdk
from neutronkit.targets import load_target
from neutronkit.targets.forecast import forecast
from neutronkit.tflite import Session, read_model, write_model
from support.quantized import QuantizedBuilder, random_inputs
from support.random_graphs import random_model

NEAREST, BILINEAR = "RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"
IMAGE = (1, 5, 7, 6)


def resize(kind, size, shape=IMAGE, **options):
    return lambda b: b.resize(kind, b.activation(shape), size, **options)


def mean(shape, axes, keep_dims=False):
    return lambda b: b.reduce("MEAN", b.activation(shape), axes, keep_dims)


def pack(b):
    x = b.activation((3, 4))
    return b.op("PACK", [x, b.activation((3, 4), x.quant)], axis=-1, values_count=2)


def join(b, shapes, axis):
    quant = b.quant()
    return b.concatenation([b.activation(shape, quant) for shape in shapes], axis)


def shuffle(b, x=None):
    x = x or b.activation((1, 4, 6, 32))
    groups = b.reshape(x, (*x.shape[:3], 2, x.shape[3] // 2))
    return b.reshape(b.transpose(groups, (0, 1, 2, 4, 3)), x.shape)


def mirror(mode):
    amounts = [[0, 0], [2, 1], [0, 3], [0, 0]]
    return lambda b: b.op("MIRROR_PAD", [b.activation((1, 5, 7, 16)), b.ints(amounts)], mode=mode)


def fitted(graph, chip, version):
    """Fit the graph, check that no output bit changed, and forecast it."""
    inputs, target = random_inputs(graph.inputs), load_target(chip)
    expected = Session(write_model(graph)).run(inputs)
    assert np.unique(expected[0]).size > 3
    fit_sdk(graph, target, version)
    for actual, wanted in zip(Session(write_model(graph)).run(inputs), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
    return forecast(graph, target, version)


OLD_SDK = {
    "nearest, ragged channels": resize(NEAREST, (10, 14)),
    "nearest by 8": resize(NEAREST, (40, 56), half_pixel_centers=True),
    "nearest by 2 and 1": resize(NEAREST, (10, 7)),
    "bilinear, ragged channels": resize(BILINEAR, (20, 28), half_pixel_centers=True),
    "bilinear, aligned corners": resize(BILINEAR, (9, 13), align_corners=True),
    "mean, ragged channels": mean(IMAGE, [1, 2]),
    "mean, kept axes": mean(IMAGE, [2, 1], keep_dims=True),
    "mean over channels": mean(IMAGE, [-1], keep_dims=True),
    "mean over time": mean((2, 9, 16), [1]),
    "prelu": lambda b: b.prelu(b.activation(IMAGE), (1, 1, 6)),
    "prelu, one slope": lambda b: b.prelu(b.activation((3, 5)), (1,)),
    "channel pad": lambda b: b.pad(b.activation(IMAGE), [[0, 0], [1, 2], [0, 0], [3, 2]]),
    "channel pad with a value": lambda b: b.pad(b.activation((4, 5)), [[0, 0], [1, 2]], 77),
    "ragged join": lambda b: join(b, [(1, 4, 4, 1), (1, 4, 4, 4), (1, 4, 4, 17)], -1),
    "ragged stack": lambda b: join(b, [(12, 2), (4, 2)], 0),
    "ragged cut": lambda b: b.slice(b.activation(IMAGE), 3, 2, 5),
    "ragged split": lambda b: b.multi_op("SPLIT", [b.ints(3), b.activation(IMAGE)], num_splits=2)[
        1
    ],
    "ragged crop": lambda b: b.slice(b.activation(IMAGE), 1, 1, 4),
    "channel shuffle": shuffle,
    "batch": lambda b: b.conv(b.activation((3, 5, 7, 6)), 4),
}
EVERY_SDK = {
    "nearest by 16": resize(NEAREST, (32, 48), (1, 2, 3, 16)),
    "nearest by 3 and 6": resize(NEAREST, (15, 42)),
    "nearest, shrinking": resize(NEAREST, (3, 2), (1, 6, 8, 5), half_pixel_centers=True),
    "groups": lambda b: b.conv(b.activation(IMAGE), 9, groups=3, fused_activation_function="RELU"),
    "groups of one channel": lambda b: b.conv(b.activation(IMAGE), 12, stride=2, groups=6),
    "long softmax": lambda b: b.unary("SOFTMAX", b.activation((1, 70, 70, 16))),
    "outer sum": lambda b: b.binary("SUB", b.activation((5, 1)), b.activation((2, 1, 7))),
    "wide transpose conv": lambda b: b.transpose_conv(b.activation(IMAGE), 16, 4, 4),
    "depth to space": lambda b: b.op("DEPTH_TO_SPACE", [b.activation((2, 3, 5, 64))], block_size=2),
    "space to depth": lambda b: b.op("SPACE_TO_DEPTH", [b.activation((2, 4, 6, 3))], block_size=2),
    "bilinear, halving": resize(BILINEAR, (9, 8), (1, 18, 16, 16), half_pixel_centers=True),
    "channel gather": lambda b: b.op("GATHER", [b.activation(IMAGE), b.ints([4, 0, 4])], axis=3),
    "reflect": mirror("REFLECT"),
    "mirror": mirror("SYMMETRIC"),
    "tile": lambda b: b.op("TILE", [b.activation((2, 3, 16)), b.ints([1, 3, 2])]),
    "broadcast": lambda b: b.op("BROADCAST_TO", [b.activation((3, 1, 16)), b.ints([2, 3, 4, 16])]),
    "pack": pack,
    "unpack": lambda b: b.multi_op("UNPACK", [b.activation((3, 2, 5))], axis=1, num=2)[1],
}
INT8_ONLY = ("bilinear, halving", "wide transpose conv")
CASES = [
    *((name, "3.0.0", "int8") for name in OLD_SDK | EVERY_SDK),
    *((name, "3.0.0", "uint8") for name in OLD_SDK | EVERY_SDK if name not in INT8_ONLY),
    *((name, "3.2.0", "int8") for name in EVERY_SDK if name != "reflect"),
]


@pytest.mark.parametrize("chip", ["imx95", "imxrt700"])
@pytest.mark.parametrize(("name", "version", "dtype"), CASES)
def test_a_refused_operator_is_rewritten_exactly(name, version, dtype, chip):
    builder = QuantizedBuilder(len(name), dtype)
    graph = builder.finish((OLD_SDK | EVERY_SDK)[name](builder))
    assert forecast(graph, load_target(chip), version).cpu_operators

    result = fitted(graph, chip, version)

    assert {operator.type for operator in result.cpu_operators} <= {"RESHAPE"}
    assert result.graphs == 1


@pytest.mark.parametrize(("chip", "version"), [("imxrt700", "1.2.0"), ("imx95", "3.2.1")])
def test_a_network_that_shuffles_channels_becomes_one_graph(chip, version):
    b = QuantizedBuilder()
    x = b.activation((1, 6, 6, 16))
    for _ in range(3):
        x = shuffle(b, b.conv(x, 32))
        x = b.multi_op("SPLIT", [b.ints(3), x], num_splits=2)[1]
    graph = b.finish(b.conv(x, 16))
    assert forecast(graph, load_target(chip), version).graphs == 4
    result = fitted(graph, chip, version)
    assert (result.graphs, result.cpu_operators) == (1, ())


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((1, 40, 3, 16), (0, 2, 1, 3)),  # splitting heads
        ((1, 3, 40, 20), (0, 2, 1, 3)),  # merging them
        ((2, 3, 4, 5, 16), (0, 2, 1, 3, 4)),  # windows
        ((3, 4, 2, 16), (2, 1, 0, 3)),
    ],
)
def test_a_transpose_that_keeps_the_channels_joins_the_graph_on_neutron_s(shape, order):
    b = QuantizedBuilder()
    x = b.transpose(b.unary("TANH", b.activation(shape)), order)
    result = fitted(b.finish(b.fully_connected(x, 16)), "imx95", "3.2.1")
    assert (result.graphs, result.cpu_operators) == (1, ())


def test_a_large_prelu_is_split_for_the_older_sdks():
    b = QuantizedBuilder()
    graph = b.finish(b.prelu(b.activation((1, 70, 70, 8)), (1, 1, 8)))
    assert fitted(graph, "imxrt700", "3.0.0").cpu_operators == ()
    assert graph.type_counts()["PRELU"] == 2


def test_a_ragged_product_is_padded_for_the_older_sdks():
    b = QuantizedBuilder()
    graph = b.finish(b.binary("MUL", b.activation((1, 9, 2)), b.random_constant((9, 2), b.quant())))
    assert fitted(graph, "imxrt700", "3.0.0").cpu_operators == ()


@pytest.mark.parametrize("seed", [44, 55, 71, 76, 85])
@pytest.mark.parametrize(("chip", "version"), [("imxrt700", "3.0.0"), ("imx95", "3.2.1")])
def test_fitting_adds_a_graph_only_to_save_time(seed, chip, version):
    graph = read_model(random_model(seed)).main
    before = forecast(graph, load_target(chip), version)
    after = fitted(graph, chip, version)
    assert after.graphs <= max(1, before.graphs) or after.total_ms < before.total_ms


def test_decoding_is_not_rewritten_onto_neutron_s():
    b = QuantizedBuilder()
    boxes = b.reshape(b.conv(b.activation(IMAGE), 12), (1, 105, 4))
    graph = b.finish(b.slice(boxes, 2, 0, 2))
    assert not fit_sdk(graph, load_target("imx95"), "3.0.1")
    assert fitted(graph, "imxrt700", "3.0.0").cpu_operators == ()


def test_a_rewrite_is_left_out_where_its_result_would_stay_on_the_cpu():
    b = QuantizedBuilder()
    x = b.transpose(b.conv(b.activation((1, 16, 80, 4)), 64, kernel=1), (0, 2, 3, 1))
    graph = b.finish(b.unary("SOFTMAX", x))
    assert not fit_sdk(graph, load_target("imx95"), "3.2.1")
    assert len(graph.ops) == 3


def test_a_rewrite_is_left_out_where_it_would_make_a_graph_that_saves_no_time():
    b = QuantizedBuilder()
    x = b.unary("ELU", b.conv(b.activation(IMAGE), 16))
    graph = b.finish(b.unary("ELU", b.op("TILE", [x, b.ints([1, 2, 1, 1])])))
    assert not fit_sdk(graph, load_target("imx95"), "3.2.1")


@pytest.mark.parametrize(
    ("build", "version"),
    [
        (resize(BILINEAR, (15, 21)), "3.0.0"),  # two smaller steps would round twice
        (resize(NEAREST, (8, 9)), "3.0.0"),
        (resize(BILINEAR, (8, 9), (2, 5, 7, 16)), "3.2.0"),  # its batch is not all that is wrong
        (lambda b: b.unary("SOFTMAX", b.activation((1, 10))), "3.0.0"),  # padding would count
        (mean(IMAGE, [1, 3]), "3.0.0"),
        (OLD_SDK["prelu"], "3.2.0"),
        (EVERY_SDK["groups"], "3.2.1"),
    ],
)
def test_nothing_changes_where_it_cannot_help_or_need_not(build, version):
    builder = QuantizedBuilder()
    graph = builder.finish(build(builder))
    assert not fit_sdk(graph, load_target("imx95"), version)
    assert len(graph.ops) == 1
