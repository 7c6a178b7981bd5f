"""One small float model for every operator type that TFLite runs quantized."""

import numpy as np

from neutronkit.graph import kinds
from support.float_models import FloatBuilder

SHAPE = (1, 4, 6, 8)


def _positive(b, x):
    return b.apply("ADD", x, 3.0)


def _other(b, shape=SHAPE):
    return b.apply("MUL", b.input("y", shape), 1.7)


def _with_ints(kind, *lists, **options):
    return lambda b, x: b.multi_op(kind, [x, *map(b.ints, lists)], **options)


def _select(kind):
    return lambda b, x: b.op(kind, [b.input("choice", SHAPE, bool), x, _other(b)])


CASES = {
    **{kind: _with_ints(kind) for kind in sorted(kinds.UNARY - {"LOGICAL_NOT"})},
    **{kind: _with_ints(kind) for kind in ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "SHAPE")},
    **{k: lambda b, x, k=k: b.op(k, [_positive(b, x)]) for k in ("LOG", "RSQRT", "SQRT")},
    **{
        kind: lambda b, x, kind=kind: b.op(kind, [x, _other(b, (1, 1, 6, 8))])
        for kind in (*sorted(kinds.COMPARISONS), "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
    },
    **{kind: lambda b, x, kind=kind: b.pool(kind, x) for kind in sorted(kinds.POOLS)},
    **{kind: _with_ints(kind, [1, 2]) for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")},
    **{kind: _with_ints(kind, 3) for kind in ("ARG_MAX", "ARG_MIN")},
    "REDUCE_PROD": lambda b, x: b.op("REDUCE_PROD", [_positive(b, x), b.ints([1])]),
    "SQUARED_DIFFERENCE": lambda b, x: b.op("SQUARED_DIFFERENCE", [x, _other(b)]),
    "DIV": lambda b, x: b.op("DIV", [x, b.apply("ADD", _other(b), 6.0)]),
    "LEAKY_RELU": _with_ints("LEAKY_RELU", alpha=0.1),
    "PRELU": lambda b, x: b.op("PRELU", [x, b.random(1, 1, 8, spread=0.4)]),
    "CONV_2D": lambda b, x: b.conv(b.conv(x, 6, act="RELU"), 4, groups=2),
    "DEPTHWISE_CONV_2D": lambda b, x: b.depthwise(x, multiplier=2),
    "FULLY_CONNECTED": lambda b, x: b.dense(x, 5),
    "TRANSPOSE_CONV": lambda b, x: b.transpose_conv(x, 3),
    "BATCH_MATMUL": lambda b, x: b.op(
        "BATCH_MATMUL", [b.op("BATCH_MATMUL", [x, _other(b)], adj_y=True), b.random(6, 3)]
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda b, x: b.lstm(b.reshape(x, (4, 6, 8)), 5),
    "LSTM": lambda b, x: b.lstm(b.reshape(x, (24, 8)), 5),
    "SVDF": lambda b, x: b.svdf(b.reshape(x, (24, 8)), 5),
    "RANK": lambda b, x: b.op("RANK", [x], shape=(), dtype=np.int32),
    "TOPK_V2": lambda b, x: b.multi_op("TOPK_V2", [x, b.ints(3)])[0],
    "RESHAPE": _with_ints("RESHAPE", [4, 48]),
    "SQUEEZE": _with_ints("SQUEEZE", squeeze_dims=[0]),
    "EXPAND_DIMS": _with_ints("EXPAND_DIMS", 1),
    "TRANSPOSE": _with_ints("TRANSPOSE", [0, 3, 1, 2]),
    "CONCATENATION": lambda b, x: b.concatenation([x, _other(b), b.random(*SHAPE)], 3),
    "PACK": lambda b, x: b.op("PACK", [x, _other(b)], axis=1, values_count=2),
    "UNPACK": _with_ints("UNPACK", axis=1, num=4),
    "SPLIT": lambda b, x: b.multi_op("SPLIT", [b.ints(3), x], num_splits=2),
    "SPLIT_V": _with_ints("SPLIT_V", [3, 5], 3, num_splits=2),
    "SLICE": lambda b, x: b.slice(x, 2, 1, 4),
    "STRIDED_SLICE": _with_ints("STRIDED_SLICE", [0, 0, 1, 0], SHAPE, [1, 2, 2, 1]),
    "GATHER": _with_ints("GATHER", [5, 0, 2], axis=2),
    "GATHER_ND": _with_ints("GATHER_ND", [[0, 3], [0, 1]]),
    "PAD": _with_ints("PAD", [[0, 0], [1, 2], [0, 1], [0, 0]]),
    "PADV2": lambda b, x: b.apply("PADV2", x, b.ints([[0, 0], [1, 2], [0, 1], [0, 0]]), 3.5),
    "MIRROR_PAD": _with_ints("MIRROR_PAD", [[0, 0], [1, 2], [0, 1], [0, 0]], mode="REFLECT"),
    "BROADCAST_TO": _with_ints("BROADCAST_TO", [2, 4, 6, 8]),
    "TILE": _with_ints("TILE", [1, 2, 1, 2]),
    "REVERSE_V2": _with_ints("REVERSE_V2", [2]),
    "REVERSE_SEQUENCE": _with_ints("REVERSE_SEQUENCE", [3], seq_dim=1, batch_dim=0),
    "RESIZE_BILINEAR": _with_ints("RESIZE_BILINEAR", [7, 9], half_pixel_centers=True),
    "RESIZE_NEAREST_NEIGHBOR": _with_ints("RESIZE_NEAREST_NEIGHBOR", [8, 12]),
    "DEPTH_TO_SPACE": _with_ints("DEPTH_TO_SPACE", block_size=2),
    "SPACE_TO_DEPTH": _with_ints("SPACE_TO_DEPTH", block_size=2),
    "SPACE_TO_BATCH_ND": _with_ints(
        "SPACE_TO_BATCH_ND", [2, 2], [[1, 1], [0, 0]], shapes=[(4, 3, 3, 8)]
    ),
    "BATCH_TO_SPACE_ND": lambda b, x: _with_ints(
        "BATCH_TO_SPACE_ND", [2, 2], [[0, 0], [0, 0]], shapes=[SHAPE]
    )(b, b.reshape(x, (4, 2, 3, 8))),
    "SELECT": _select("SELECT"),
    "SELECT_V2": _select("SELECT_V2"),
    "FILL": lambda b, x: b.op("FILL", [b.ints([2, 3]), b.op("MEAN", [x, b.ints(range(4))])]),
    "DYNAMIC_UPDATE_SLICE": lambda b, x: b.op(
        "DYNAMIC_UPDATE_SLICE", [x, _other(b, (1, 2, 6, 8)), b.ints([0, 1, 0, 0])]
    ),
    "EMBEDDING_LOOKUP": lambda b, x: b.op(
        "EMBEDDING_LOOKUP", [b.ints([3, 1]), b.reshape(x, (24, 8))], shape=(2, 8), dtype=np.float32
    ),
}


def float_case(kind):
    b = FloatBuilder()
    result = CASES[kind](b, b.input("x", SHAPE))
    return b.model(*(result if isinstance(result, list) else [result]))
