"""`neutronkit forecast`, and progress."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import progress
from support import heads
from support.flow_b import small_cnn
from support.quantized import QuantizedBuilder

CNN = small_cnn().SerializeToString()
NCHW = np.random.default_rng(0).random((20, 3, 12, 12), np.float32)


@pytest.mark.parametrize("target", ["imx95", "mcxn94x"])
def test_it_forecasts_what_a_build_then_gives(target):
    detector = heads.yolov8().onnx.SerializeToString()
    found = neutronkit.forecast([CNN, detector], target=target).models
    for model, samples, forecast in zip(
        (CNN, detector), (NCHW, heads.photos(4)), found, strict=True
    ):
        plain = {"refine": False, "mixed_precision": False}
        built = neutronkit.build(model, samples, target=target, **plain).forecast
        assert (forecast.forecast.graphs, forecast.forecast.total_ms) == (
            built.graphs,
            pytest.approx(built.total_ms),
        )


def test_it_names_what_costs_most_and_what_leaves_the_npu(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    b = QuantizedBuilder()
    x = b.conv(wide := b.conv(b.activation((1, 64, 64, 32)), 64, kernel=5), 8, kernel=1)
    wide.name = "wide"
    Path("m.tflite").write_bytes(
        b.model(b.op("BITWISE_XOR", [x, b.constant([1], x.dtype, x.quant)], name="odd"))
    )
    Path("cnn.onnx").write_bytes(CNN)
    done = cli("neutronkit", "forecast", "m.tflite", "cnn.onnx", "--json", "f.json")
    assert done.code == 0, done.err
    first, second = json.loads(Path("f.json").read_text())["models"]
    assert first["costliest_layers"][0]["ms"] > first["forecast"]["npu_ms"] / 2
    assert "BITWISE_XOR 'odd'" in done.out
    assert second["forecast"]["cpu_operators"] == []


def test_progress_is_reported_while_nothing_advances():
    seen, twice = [], threading.Event()

    def record(state):
        seen.append(state)
        if len(seen) == 2:
            twice.set()

    stage = progress.stages("first", "second")
    with neutronkit.show_progress(record), stage(), progress.task("Fitting", 4) as advance:
        advance(1)
        with progress.task("a part", 100):
            assert twice.wait(30)
    assert (seen[1].steps, seen[1].fraction) == (("Stage 1 of 2, first", "Fitting"), 0.25)
    assert seen[1].seconds_left > seen[0].seconds_left > 0
    assert "25% (about" in str(seen[1])
