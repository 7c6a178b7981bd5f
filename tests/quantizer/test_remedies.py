"""A poor result names its layer, and flags that give the figure which the warning states."""

import re
import shlex

import pytest

import neutronkit
from neutronkit.api import remedies
from support import hazard_graphs as hazards
from support.float_models import detector_head, fidelity, one_bad_layer, samples_for, small_cnn


def advice(result):
    (warning,) = (text for text in result.warnings if "Tried on" in text)
    flags, figure = re.search(r"samples: (.*) gives .*?([\d.]+) dB", warning).groups()
    return warning, shlex.split(flags.strip("`")), float(figure)


def test_following_the_advice_of_a_build_gives_its_figure():
    poor = hazards.build_with([hazards.large_offset])
    warning, flags, figure = advice(poor.result)
    assert not poor.is_good and poor.result.evaluation.layers[0].name in warning
    assert flags[0] == "--keep-float" and not any(word.startswith("--") for word in flags[1:])
    mended = hazards.build_with([hazards.large_offset], keep_float=flags[1:])
    assert mended.result.evaluation.sqnr_db == pytest.approx(figure, abs=0.06)
    assert mended.sqnr_db > 25


def test_the_quantizer_checks_itself_and_prefers_refinement():
    model = one_bad_layer()
    samples = samples_for(model, 24)
    warning, flags, figure = advice(neutronkit.quantize(model, dataset=samples))
    assert "CONV_2D 'bad'" in warning and flags == ["--refine"]
    refined = neutronkit.quantize(model, dataset=samples, refine=True)
    assert fidelity(model, refined.model, samples, ["xnnpack"]) == pytest.approx(figure, abs=0.06)
    assert not refined.warnings


def test_collapsed_channels_are_blamed_on_what_joins_them():
    model = detector_head()
    samples = samples_for(model, 24)
    result = neutronkit.quantize(model, dataset=samples, refine=True, output_type="INT8")
    warning, flags, _ = advice(result)
    assert "CONCATENATION 'cat'" in warning and "and 0 collapsed channels, from" in warning
    assert flags[-2:] == ["--output-type", "FLOAT32"]


def test_a_good_result_tries_nothing(monkeypatch):
    monkeypatch.setattr(remedies, "_Search", None)
    model = small_cnn()
    assert neutronkit.build(model, samples_for(model, 100)).evaluation.sqnr_db > 20
