"""The rewrites for transformers, against ONNX Runtime on the model as it was."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from tests.support.board_reference import run_in_tflite_219
from tests.support.float_models import FloatBuilder, fidelity, outputs_of, samples_for
from tests.support.onnx_models import OnnxBuilder, run_onnx
from tests.support.transformer_models import Transformer

import neutronkit
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import Builder, Model
from neutronkit.optimizer.old_tflite import fit_old_tflite
from neutronkit.quantizer.emit.graph import emit
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.options import Options
from neutronkit.quantizer.plan import Plan
from neutronkit.quantizer.transformers.calibration import plan_for
from neutronkit.quantizer.transformers.draft import Draft
from neutronkit.quantizer.transformers.gelu import spell_gelu
from neutronkit.quantizer.transformers.recipe import Blocks, Candidate, Rewrite, rewritten
from neutronkit.quantizer.transformers.sums import Sum, compensated
from neutronkit.quantizer.transformers.tracing import take_rows
from neutronkit.report.build_view import summary
from neutronkit.tflite import Session, read_model, write_model

ALL = frozenset(Rewrite)
FORMS = {
    "pre-norm": Transformer(),
    "post-norm": Transformer(post_norm=True, mask="added"),
    "spelled norm, fused projection": Transformer(norm="spelled", fused=True, mask="subtracted"),
    "keras norm": Transformer(norm="keras", mask="selected"),
    "rms, gated, rotary, shared keys": Transformer(
        norm="rms", gated=True, rotary=True, key_heads=2, mask="causal"
    ),
    "token ids, guarded softmax": Transformer(vocabulary=50, mask="guarded"),
    "a token of zeros": Transformer(vocabulary=8),
    "windows": Transformer(windows=True),
    "class token": Transformer(class_token=True),
    "stream as an output": Transformer(hidden_states=True),
    "massive token": Transformer(massive_token=300),
}


def decibels(expected, found):
    return 10 * np.log10(np.sum(expected**2) / (np.sum((expected - found) ** 2) + 1e-30))


def sqnr(config, model, count=6):
    """Of the worst output, on samples that nothing was calibrated on."""
    samples, graph = config.samples(count, seed=1), read_model(model).main
    session, original = Session(model, "builtin"), converted(config)[0]
    pairs = []
    for at in range(count):
        feed = {name: values[at] for name, values in samples.items()}
        found = session.run(stored_values(graph.inputs, [feed[t.name] for t in graph.inputs]))
        pairs.append(zip(run_onnx(original, feed), map(real_values, graph.outputs, found)))  # noqa: B905
    return min(decibels(*np.swapaxes(output, 0, 1)) for output in zip(*pairs, strict=True))


@cache
def converted(config):
    original = config.model()
    return original, neutronkit.convert(original.SerializeToString()).model


@cache
def measured(config):
    model = load_float_model(converted(config)[1]).model
    samples = open_dataset(config.samples(12), model.main.inputs, None)
    blocks = Blocks.of(model.main)
    return model, samples, blocks, blocks.measure(model, samples)


def quantized(config, chosen=ALL):
    model, samples, blocks, measurements = measured(config)
    candidate = rewritten(blocks, measurements, chosen)
    return emit(plan_for(candidate, model, Plan(model.main, Options(), {}), samples))


@pytest.mark.parametrize("config", FORMS.values(), ids=FORMS)
def test_each_form_is_recognised_stays_equal_and_survives_int8(config):
    _, _, blocks, measurements = measured(config)
    assert (len(blocks.attention), len(blocks.norms), len(blocks.feed_forwards)) == (1, 3, 1)
    assert sqnr(config, write_model(rewritten(blocks, measurements, ALL).graph), 2) > 55

    graph = quantized(config)
    assert not {"SOFTMAX", "GELU", "DEQUANTIZE", "TILE"} & graph.type_counts().keys()
    assert ("TRANSPOSE" in graph.type_counts()) == config.windows
    products = [op for op in graph.ops if op.kind == "BATCH_MATMUL"]
    assert {tensor.quant.zero_point for op in products for tensor in op.inputs} == {0}
    assert sqnr(config, write_model(graph)) > 17


@pytest.mark.parametrize("left_out", Rewrite)
def test_the_model_stays_equal_without_any_one_rewrite(left_out):
    config = Transformer(class_token=True, massive_token=300)
    _, _, blocks, measurements = measured(config)
    graph = rewritten(blocks, measurements, ALL - {left_out}).graph
    assert sqnr(config, write_model(graph), 2) > 55


@pytest.mark.parametrize(
    ("rewrite", "config"),
    [
        (Rewrite.ROTATION, FORMS["post-norm"]),
        (Rewrite.TOKEN_SCALES, Transformer(massive_token=3000, outlier_channels=1)),
        (Rewrite.NEURONS, Transformer(large_neurons=50, outlier_channels=1)),
        (Rewrite.BALANCE, Transformer(key_offset=50, outlier_channels=1)),
        (Rewrite.PROBABILITIES, Transformer(tokens=400, outlier_channels=1)),
    ],
)
def test_a_rewrite_gains_where_its_trouble_was_planted(rewrite, config):
    full, without = (write_model(quantized(config, chosen)) for chosen in (ALL, ALL - {rewrite}))
    assert sqnr(config, full, 3) > sqnr(config, without, 3) + 1


def test_the_softmax_is_right_in_the_reference_kernels_of_tflite_219(tf219):
    config = Transformer(tokens=400, outlier_channels=1)
    graph = quantized(config)
    fit_old_tflite(graph, exact=False)
    model, x = write_model(graph), stored_values(graph.inputs, config.samples(1, seed=1)["x"])
    (((found,),),) = run_in_tflite_219(tf219, [(model, [x])])
    (expected,) = Session(model, "reference").run(x)
    assert decibels(*(real_values(graph.outputs[0], y) for y in (expected, found))) > 25


@dataclass(frozen=True)
class Spatial:
    """Attention over a feature map, with channels before tokens, as in YOLO11."""

    size: int = 6
    spread: float = 1.0
    """Of keys and values, around a mean that does not change."""

    def model(self):
        m, tokens = OnnxBuilder(opset=17), self.size**2
        x = m.input((1, 16, self.size, self.size), name="x")
        spreads = np.float32(np.tile([1.0] * 8 + [self.spread] * 24, 2))
        weights = m.random(64, 16, 1, 1) / 4 * spreads[:, None, None, None]
        heads = m.Reshape(m.Conv(x, weights, 3 * m.random(64)), [1, 2, 32, tokens])
        q, k, v = m.Split(heads, [8, 8, 16], axis=2, outputs=3)
        p = m.Softmax(m.Mul(m.MatMul(m.Transpose(q, perm=[0, 1, 3, 2]), k), 0.1), axis=-1)
        shape = [1, 32, self.size, self.size]
        y = m.Reshape(m.MatMul(v, m.Transpose(p, perm=[0, 1, 3, 2])), shape)
        if self.spread == 1:
            y = m.Add(
                y, m.Conv(m.Reshape(v, shape), m.random(32, 1, 3, 3) / 9, group=32, pads=[1] * 4)
            )
        return m.model(m.Conv(y, m.random(16, 32, 1, 1)))

    def samples(self, count, seed=0):
        shape = (count, 1, 16, self.size, self.size)
        return {"x": np.random.default_rng(seed).standard_normal(shape, np.float32)}


@pytest.mark.parametrize("spread", [1, 1e-5, 0])
def test_attention_over_a_feature_map_even_if_its_values_hardly_vary(spread):
    config = Spatial(spread=spread)
    _, _, blocks, measurements = measured(config)
    assert sqnr(config, write_model(rewritten(blocks, measurements, ALL).graph), 2) > 55
    graph = quantized(config)
    assert "SOFTMAX" not in graph.type_counts()
    assert sqnr(config, write_model(graph)) > 25


def test_keys_that_a_converter_left_as_a_batch_of_columns():
    b = FloatBuilder()
    x = b.input("x", (1, 1, 12, 8))
    keys = b.transpose(b.dense(x, 8), (2, 1, 3, 0))
    scores = b.transpose(b.op("BATCH_MATMUL", [b.dense(x, 8), keys]), (3, 1, 2, 0))
    model = b.model(b.op("BATCH_MATMUL", [b.op("SOFTMAX", [scores]), b.dense(x, 8)]))
    blocks = Blocks.of(load_float_model(model).graph)
    assert len(blocks.attention) == 1
    assert fidelity(model, write_model(blocks.graph), samples_for(model, 2)) > 100


def test_heavy_tailed_tokens_come_out_of_a_norm_at_unit_size():
    b, rng = FloatBuilder(), np.random.default_rng(0)
    x = b.input("x", (1, 64, 320))
    variance = b.apply("ADD", b.mean(b.apply("MUL", x, x), -1), 1e-6)
    model = load_float_model(b.model(b.apply("MUL", x, b.apply("RSQRT", variance)))).model
    values = {"x": np.float32(rng.standard_t(3, (4, 1, 64, 320)))}
    samples, blocks = open_dataset(values, model.main.inputs, None), Blocks.of(model.main)
    candidate = rewritten(blocks, blocks.measure(model, samples), frozenset())
    graph = emit(plan_for(candidate, model, Plan(model.main, Options(), {}), samples))
    (found,) = outputs_of(write_model(graph), values)
    assert np.median(np.abs(np.sqrt((found**2).mean(-1)) - 1)) < 0.02


def test_a_long_sum_is_as_good_as_one_rounding():
    b, rng = Builder(), np.random.default_rng(0)
    values = [rng.normal(0, size, (1, 512)).astype(np.float32) for size in (10, *[1] * 24)]
    inputs = [b.input("x", (1, 512)) for _ in values]
    original = b.finish(inputs[0])

    def error(add_up):
        d = Draft(original, {})
        graph = d.finish(add_up(d, Sum(parts=tuple(inputs))).rounded(d))
        samples = open_dataset(
            {t.name: v[None] for t, v in zip(inputs, values, strict=True)}, inputs, None
        )
        plain = Plan(graph, Options(), {})
        graph = emit(plan_for(Candidate(graph, d.pins), Model([graph]), plain, samples))
        stored = stored_values(graph.inputs, values)
        (found,) = Session(write_model(graph)).run(stored)
        expected = sum(map(real_values, graph.inputs, stored))
        return (
            np.std(real_values(graph.outputs[0], found) - expected) / graph.outputs[0].quant.scale
        )

    assert error(compensated) < 0.33  # one rounding has 0.29
    assert error(lambda _, stream: stream) > 1


@pytest.mark.parametrize("spelling", ["added", "subtracted", "selected", "guarded"])
def test_masked_tokens_do_not_reach_the_others(spelling):
    config = next(config for config in FORMS.values() if config.mask == spelling)
    graph = quantized(config)
    session, x = Session(write_model(graph)), config.samples(1, seed=2)["x"][0]
    mask, other = (np.arange(16) < 10).astype(np.int64)[None], x.copy()
    other[:, 10:] = other[:, :6]
    first, second = (session.run(stored_values(graph.inputs, [t, mask]))[0] for t in (x, other))
    np.testing.assert_array_equal(first[:, :10], second[:, :10])
    assert (first[:, 10:] != second[:, 10:]).mean() > 0.5


@pytest.mark.parametrize(("approximate", "allowed"), [(False, 3e-4), (True, 2e-6)])
def test_spelled_gelu_is_close_to_the_operator(approximate, allowed):
    b, x = Builder(), np.linspace(-12, 12, 4001, dtype=np.float32)
    graph = b.finish(b.op("GELU", [b.input("x", x.shape)], approximate=approximate))
    spelled = spell_gelu(graph, {})
    assert spelled.type_counts().keys() == {"MUL", "ADD", "LOGISTIC"}
    expected, found = (Session(write_model(g)).run([x])[0] for g in (graph, spelled))
    assert np.abs(expected - found).max() < allowed


@pytest.mark.parametrize(
    "rows",
    [
        np.arange(24).reshape(2, 3, 2, 2).transpose(1, 3, 0, 2),
        np.arange(6, 12),
        np.arange(24).reshape(2, 4, 3)[:, 1].T,
        np.array([5, 1, 1]),
    ],
)
def test_tokens_are_taken_in_any_order(rows):
    b, x = Builder(), np.arange(96, dtype=np.float32).reshape(1, 24, 4)
    d = Draft(b.finish(b.input("x", x.shape)), {})
    graph = d.finish(take_rows(d, d.graph.inputs[0], 4, rows))
    assert ("GATHER" in graph.type_counts()) == (rows.size == 3)
    found = Session(write_model(Model([graph]))).run([x])[0]
    np.testing.assert_array_equal(found.reshape(-1, 4), x[0, rows.ravel()])


def test_build_rewrites_by_default_and_the_compiled_model_is_exact():
    config = Transformer(vocabulary=50, mask="guarded")
    source, samples = converted(config)[0].SerializeToString(), config.samples(12)
    result = neutronkit.build(source, samples, refine=False)
    rewrites = result.quantization.transformer
    assert (rewrites.attention_blocks, rewrites.norms) == (1, 3)
    assert 0 < rewrites.added_multiplications_percent < 25
    assert not any(step.gain_db <= 0 for step in rewrites.steps if step.kept)
    assert result.verification.bit_exact
    assert result.forecast.graphs == 1
    on_cpu = {op.type for op in result.forecast.cpu_operators}
    assert on_cpu <= {"FLOOR_MOD", "GATHER", "NOT_EQUAL", "RESHAPE"}
    assert any("more multiplications" in line for line in summary(result))
    assert sqnr(config, result.int8_model) > 15


ONE_LAYER = Transformer()


def quantize(config=ONE_LAYER, **options):
    return neutronkit.quantize(converted(config)[1], dataset=config.samples(8), **options)


@pytest.mark.parametrize(
    "options",
    [{"rewrite_transformers": False}, {"variable_type": "INT16"}, {"except_types": "layernorm"}],
)
def test_the_model_is_left_as_it_is_on_request(options):
    result = quantize(**options)
    assert result.transformer is None
    assert "SOFTMAX" in read_model(result.model).main.type_counts()


def test_an_operator_that_is_kept_in_float_hands_that_on():
    result = quantize(FORMS["massive token"], except_types="GELU")
    assert result.transformer is not None
    assert {op.type for op in result.exceptions} == {"MUL", "ADD", "LOGISTIC"}


def test_a_convolutional_network_is_no_transformer():
    m = OnnxBuilder()
    model = m.model(m.Softmax(m.Flatten(m.Relu(m.features((1, 4, 6, 6))))))
    converted = neutronkit.convert(model.SerializeToString()).model
    assert Blocks.of(read_model(converted).main) is None
