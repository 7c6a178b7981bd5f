from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import CheckFailed, NeutronKitError
from neutronkit.tflite import read_model
from support.float_models import (
    FloatBuilder,
    detector_head,
    one_bad_layer,
    outputs_of,
    samples_for,
    small_cnn,
    sqnr,
)

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
MODEL = small_cnn()
SAMPLES = samples_for(MODEL, 40)


def quantized(model, **settings):
    return neutronkit.quantize(model, dataset=samples_for(model, 40), **settings).model


def test_the_figures_are_those_of_the_outputs():
    model = quantized(MODEL, constant_granularity="PTQ")
    (expected,), (actual,) = (outputs_of(m, SAMPLES, "xnnpack") for m in (MODEL, model))
    labels = np.arange(40) % 5
    result = neutronkit.evaluate(MODEL, model, SAMPLES | {"y": labels})
    (output,) = result.outputs
    assert output.sqnr_db == pytest.approx(sqnr(expected, actual))
    assert output.max_error == pytest.approx(np.abs(expected - actual).max())
    assert output.top1_agreement == (expected.argmax(-1) == actual.argmax(-1)).mean()
    assert result.reference_accuracy == (expected.argmax(-1).ravel() == labels).mean()
    assert result.accuracy == (actual.argmax(-1).ravel() == labels).mean()


def test_collapsed_scores_show_although_the_output_looks_fine():
    model = detector_head()
    result = neutronkit.evaluate(model, quantized(model, output_type="INT8"), samples_for(model))
    assert result.outputs[0].sqnr_db > 35
    assert [(c.axis, c.index) for c in result.outputs[0].collapsed] == [(1, 4), (1, 5)]
    assert "collapsed_channels" in [finding.kind for finding in result.findings]


def test_equalized_layers_are_not_taken_for_wrong():
    model = quantized(MODEL, refine=True)
    assert any("equalized" in tensor.name for tensor in read_model(model).main.tensors())
    assert min(layer.sqnr_db for layer in neutronkit.evaluate(MODEL, model, SAMPLES).layers) > 25


def test_values_that_no_reader_sees_are_no_error():
    b = FloatBuilder()
    model = b.model(b.op("RELU", [b.conv(b.input("x", (1, 6, 6, 3)), 4)]))
    layers = neutronkit.evaluate(model, quantized(model), samples_for(model, 40)).layers
    assert min(layer.sqnr_db for layer in layers) > 30


def test_a_model_is_identical_to_itself_and_to_its_compiled_form():
    model = quantized(MODEL)
    assert neutronkit.evaluate(model, model, SAMPLES).sqnr_db == 200
    compiled = neutronkit.compile(model, target="imx95").model
    result = neutronkit.evaluate(model, compiled, SAMPLES)
    assert result.sqnr_db == 200
    assert "hides its layers" in result.notes[0]


@pytest.mark.parametrize("keep_io_format", [True, False])
def test_an_onnx_reference_in_either_layout(keep_io_format):
    data = {name: values[:60] for name, values in np.load(DIGITS / "samples.npz").items()}
    model = neutronkit.convert(DIGITS / "digits.onnx", keep_io_format=keep_io_format).model
    model = neutronkit.quantize(model, dataset=data).model
    result = neutronkit.evaluate(DIGITS / "digits.onnx", model, data)
    assert result.sqnr_db > 25 and result.accuracy > 0.9 and result.layers


def test_the_gate():
    with pytest.raises(CheckFailed, match="'logits' has an SQNR of") as failure:
        neutronkit.evaluate(MODEL, quantized(MODEL), SAMPLES, min_sqnr=80)
    assert failure.value.result.samples == 40


def test_unlike_models_are_refused():
    with pytest.raises(NeutronKitError, match="cannot be compared"):
        neutronkit.evaluate(MODEL, one_bad_layer(), SAMPLES)


def test_layers_are_ranked_although_the_inputs_differ_in_axes_of_one():
    data = {name: values[:20] for name, values in np.load(DIGITS / "samples.npz").items()}
    first, last = (
        neutronkit.convert(DIGITS / "digits.onnx", keep_io_format=keep).model
        for keep in (True, False)
    )
    model = neutronkit.quantize(last, dataset=data).model
    assert neutronkit.evaluate(first, model, data).layers
