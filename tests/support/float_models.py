"""Small float models for the quantizer's tests, and ways to measure what became of them."""

import math

import numpy as np

from neutronkit.evaluation.sqnr import decibels, difference, energy, real_values, stored_values
from neutronkit.graph import ABSENT, Builder, Tensor
from neutronkit.tflite import Session, read_model, write_model

KERNELS = ("reference", "builtin", "xnnpack")


class FloatBuilder(Builder):
    """Layers with random weights. Keyword arguments are TFLite's options."""

    def __init__(self, seed=0):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def model(self, *outputs):
        return write_model(self.finish(*outputs))

    def floats(self, value):
        return value if isinstance(value, Tensor) else self.constant(value, np.float32)

    def random(self, *shape, spread=1.0):
        return self.floats(self.rng.normal(0, spread, shape))

    def apply(self, kind, *inputs, **options):
        return self.op(kind, list(map(self.floats, inputs)), **options)

    def layer(self, kind, x, weights, bias=None, act="NONE", **options):
        weights = self.floats(weights)
        channels = weights.shape[-1 if kind == "DEPTHWISE_CONV_2D" else 0]
        bias = self.random(channels, spread=0.3) if bias is None else bias
        return self.apply(kind, x, weights, bias, fused_activation_function=act, **options)

    def conv(self, x, filters, kernel=3, stride=1, groups=1, gains=1.0, **options):
        shape = (filters, kernel, kernel, x.shape[3] // groups)
        weights = self.rng.normal(0, math.prod(shape[1:]) ** -0.5, shape)
        gains = np.broadcast_to(gains, filters)
        weights, bias = (
            weights * gains[:, None, None, None],
            self.rng.normal(0, 0.3, filters) * gains,
        )
        options = {"padding": "SAME", "stride_h": stride, "stride_w": stride} | options
        return self.layer("CONV_2D", x, weights, bias, **options)

    def depthwise(self, x, multiplier=1, gains=1.0, **options):
        weights = self.rng.normal(0, 1 / 3, (1, 3, 3, x.shape[3] * multiplier)) * gains
        options = {"padding": "SAME", "depth_multiplier": multiplier} | options
        return self.layer("DEPTHWISE_CONV_2D", x, weights, **options)

    def dense(self, x, units, **options):
        weights = self.random(units, x.shape[-1], spread=x.shape[-1] ** -0.5)
        return self.layer("FULLY_CONNECTED", x, weights, keep_num_dims=True, **options)

    def transpose_conv(self, x, filters):
        batch, rows, columns, depth = x.shape
        shape = self.ints([batch, 2 * rows, 2 * columns, filters])
        inputs = [shape, self.random(filters, 3, 3, depth, spread=0.3), x, self.random(filters)]
        return self.op("TRANSPOSE_CONV", inputs, padding="SAME", stride_h=2, stride_w=2)

    def pool(self, kind, x, size=2, stride=2):
        sizes = {
            "filter_height": size,
            "filter_width": size,
            "stride_h": stride,
            "stride_w": stride,
        }
        return self.op(kind, [x], **sizes)

    def mean(self, x, *axes):
        return self.op("MEAN", [x, self.ints(axes)], keep_dims=True)

    def lstm(self, x, cells, *, cifg=False, peephole=False, projection=0, layer_norm=False):
        width = projection or cells

        def gates(*shape, count=4, present=True):
            wanted = [present and (gate or not cifg) for gate in range(count)]
            return [self.random(*shape, spread=0.4) if w else ABSENT for w in wanted]

        def state(name, size):
            return Tensor(name, (x.shape[0], size), np.dtype(np.float32), is_variable=True)

        inputs = [
            *(x, *gates(cells, x.shape[-1]), *gates(cells, width)),
            *(*gates(cells, count=3, present=peephole), *gates(cells)),
            *((self.random(width, cells), self.random(width)) if projection else (ABSENT, ABSENT)),
            *(
                state("output_state", width),
                state("cell_state", cells),
                *gates(cells, present=layer_norm),
            ),
        ]
        kind, shape = "UNIDIRECTIONAL_SEQUENCE_LSTM", None
        if x.rank == 2:
            kind, shape = "LSTM", (x.shape[0], width)
        return self.op(kind, inputs, shape=shape, fused_activation_function="TANH")

    def svdf(self, x, units, memory=4):
        state = Tensor("state", (x.shape[0], memory * units), np.dtype("f4"), is_variable=True)
        weights = [self.random(units, x.shape[1]), self.random(units, memory), self.random(units)]
        options = {"rank": 1, "fused_activation_function": "RELU"}
        return self.op("SVDF", [x, *weights, state], shape=(x.shape[0], units), **options)

    def layer_norm(self, x):
        centred = self.apply("SUB", x, self.mean(x, -1))
        variance = self.mean(self.apply("MUL", centred, centred), -1)
        scaled = self.apply("MUL", centred, self.apply("RSQRT", self.apply("ADD", variance, 1e-5)))
        gamma = self.rng.uniform(0.5, 1.5, x.shape[-1])
        return self.apply("ADD", self.apply("MUL", scaled, gamma), self.random(x.shape[-1]))


def small_cnn(seed=0):
    """A classifier whose channels differ widely in size, as a trained MobileNet's do."""
    b = FloatBuilder(seed)
    gains = np.geomspace(0.02, 1, 8)
    x = b.conv(b.input("image", (1, 12, 12, 3)), 8, gains=gains, act="RELU", name="stem")
    x = b.depthwise(x, gains=1 / gains, act="RELU", name="depthwise")
    y = b.conv(x, 8, kernel=1, name="pointwise")
    x = b.op("ADD", [x, y], fused_activation_function="RELU", name="sum")
    x = b.pool("AVERAGE_POOL_2D", b.conv(x, 16, stride=2, act="RELU6", name="wide"), 6)
    return b.model(b.dense(b.reshape(x, (1, 16)), 5, name="logits"))


def one_bad_layer():
    """Its middle tensor has one channel 300 times the others, and that channel hardly counts."""
    b = FloatBuilder()
    x = b.conv(b.conv(b.input("x", (1, 6, 6, 3)), 8, act="RELU"), 8, act="RELU")
    x = b.conv(x, 8, kernel=1, gains=[300, *[1] * 7], name="bad")
    x = b.apply("MUL", x, [1 / 300, *[1] * 7], name="after")
    return b.model(b.conv(b.conv(x, 8), 4))


def detector_head(cut_again=False):
    """Boxes in pixels beside scores from 0 to 1."""
    b = FloatBuilder()
    x = b.input("x", (1, 16, 8))
    boxes = b.apply("MUL", b.apply("LOGISTIC", b.dense(x, 4)), 640.0)
    joined = b.op("CONCATENATION", [boxes, b.apply("LOGISTIC", b.dense(x, 2))], axis=2, name="cat")
    if cut_again:
        return b.model(b.apply("SUB", b.slice(joined, 2, 4, 6), 0.1), b.slice(joined, 2, 0, 4))
    return b.model(b.op("TRANSPOSE", [joined, b.ints([0, 2, 1])], name="out"), b.dense(x, 3))


def samples_for(model, count=32, seed=0):
    """Arrays by input name. Each sample has a level of its own, as photos do."""
    rng = np.random.default_rng(seed)

    def draw(tensor):
        level = rng.uniform(-1, 1, (count, *[1] * tensor.rank))
        values = rng.uniform(-1, 1, (count, *tensor.shape)) + level
        return values.astype(np.float32) if tensor.is_float else (values > 0).astype(tensor.dtype)

    return {tensor.name: draw(tensor) for tensor in read_model(model).main.inputs}


def outputs_of(model, samples, kernels="reference"):
    """Each output in real numbers, stacked over the samples."""
    session, rows = Session(model, kernels), []
    for arrays in zip(*samples.values(), strict=True):
        session.reset()
        values = session.run(stored_values(session.inputs, arrays))
        rows.append([real_values(*pair) for pair in zip(session.outputs, values, strict=True)])
    return [np.stack(column) for column in zip(*rows, strict=True)]


def sqnr(expected, actual):
    return decibels(*map(energy, difference(expected, actual)))


def fidelity(original, quantized, samples, kernels=KERNELS):
    """The SQNR of the worst output, with the worst set of kernels."""
    expected = outputs_of(original, samples)
    found = (outputs_of(quantized, samples, each) for each in kernels)
    return min(sqnr(*pair) for outputs in found for pair in zip(expected, outputs, strict=True))


def operators(model, kind=None):
    return [op for op in read_model(model).main.ops if kind in (None, op.kind)]
