import numpy as np
import pytest

from neutronkit.evaluation.probe import Probe
from neutronkit.quantizer.algorithms import gradients
from neutronkit.tflite import read_model
from support.float_cases import CASES, SHAPE
from support.float_models import FloatBuilder

APPROXIMATE = {"GELU", "RESIZE_BILINEAR", "MIRROR_PAD", "AVERAGE_POOL_2D"}
LAYERS = {
    "strided": lambda b, x: b.conv(x, 4, stride=2, act="RELU6"),
    "grouped": lambda b, x: b.conv(x, 6, groups=2, padding="VALID", dilation_w_factor=2),
    "pointwise": lambda b, x: b.conv(x, 3, kernel=1),
    "multiplier": lambda b, x: b.depthwise(x, multiplier=2, stride_h=2, stride_w=2),
    "pool": lambda b, x: b.pool("AVERAGE_POOL_2D", x),
    "tied pools": lambda b, x: b.pool("MAX_POOL_2D", b.pool("MAX_POOL_2D", x, 2, 1), 2, 1),
    "adjoint": lambda b, x: b.op("BATCH_MATMUL", [x, x], adj_x=True),
    "other adjoint": lambda b, x: b.op("BATCH_MATMUL", [x, x], adj_y=True),
    "layer norm": lambda b, x: b.layer_norm(x),
}
WITH_RULES = {*gradients.RULES, "SPLIT", "SPLIT_V", "UNPACK"} - APPROXIMATE
EXACT = {kind: case for kind, case in CASES.items() if kind in WITH_RULES} | LAYERS


def gradient_of(case, rng):
    """A case's input, its gradient for some weighted sum of the outputs, and that sum."""
    b = FloatBuilder()
    result = case(b, b.apply("MUL", b.input("x", SHAPE), 1.0, name="inner"))
    model = read_model(b.model(*(result if isinstance(result, list) else [result])))
    graph, x = model.main, rng.normal(size=SHAPE).astype(np.float32)
    probe = Probe(model, [tensor for tensor in graph.tensors() if not tensor.is_constant])
    others = [rng.normal(size=t.shape).astype(t.dtype) for t in graph.inputs[1:]]
    seeds = {t: rng.normal(size=t.shape).astype("f4") for t in graph.outputs if t.is_float}

    def total(at):
        values = dict(probe.run([at.astype(np.float32), *others]))
        return sum((values[t] * seed.astype("f8")).sum() for t, seed in seeds.items())

    found = dict(gradients.backward(graph, dict(probe.run([x, *others])), seeds, rng))
    return x, found[graph.ops[0].output], total


@pytest.mark.parametrize("name", EXACT)
def test_gradients_match_the_differences_that_litert_computes(name):
    rng = np.random.default_rng(1)
    x, gradient, total = gradient_of(EXACT[name], rng)
    for step in 3e-4 * rng.normal(size=(2, *SHAPE)):
        expected = (total(x + step) - total(x - step)) / 2
        tolerance = 0.05 * 3e-4 * float(np.linalg.norm(gradient))
        assert (gradient * step).sum() == pytest.approx(expected, abs=tolerance)
    assert gradient.any()


def test_an_operator_without_a_rule_passes_on_a_gradient_of_the_right_size():
    _, gradient, _ = gradient_of(CASES["SPACE_TO_DEPTH"], np.random.default_rng(0))
    assert gradient.std() == pytest.approx(1, rel=0.2)
