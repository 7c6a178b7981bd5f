import numpy as np

import neutronkit
from neutronkit.tflite import Session
from support.onnx_models import OnnxBuilder


def test_an_integer_beyond_the_calibrated_range_saturates():
    m = OnnxBuilder()
    y = m.MatMul(m.Cast(m.input((1, 4), np.int32), to=1), np.ones((4, 2), np.float32))
    model = neutronkit.convert(m.model(y).SerializeToString()).model
    samples = np.random.default_rng(0).integers(1, 4000, (50, 4), np.int32)
    session = Session(neutronkit.quantize(model, neutronkit.profile(model, samples).profile).model)
    outputs = [session.run([np.full((1, 4), x, np.int32)])[0] for x in (100, 4000, 32768, 70000)]
    low, *high = (int(output[0, 0]) for output in outputs)
    assert low < 0 < high[0] == high[1] == high[2]
