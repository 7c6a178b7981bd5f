"""The operators that scikit-learn's pipelines have, against ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pytest

import neutronkit
from neutronkit.tflite import Session, read_model
from support.onnx_models import OnnxBuilder

ML = {"domain": "ai.onnx.ml"}
WEIGHTS = np.random.default_rng(0).standard_normal(12).tolist()
ROWS = np.random.default_rng(1).standard_normal((20, 1, 4)).astype(np.float32)
ROWS[::3, 0, 1] = 0


def both(m, *outputs):
    """Our outputs and ONNX Runtime's for each row, and the conversion."""
    source = m.model(*outputs).SerializeToString()
    result = neutronkit.convert(source)
    ours, theirs = Session(result.model), onnxruntime.InferenceSession(source)
    return [(ours.run([row]), theirs.run(None, {"x": row})) for row in ROWS], result


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("Scaler", {"offset": WEIGHTS[:4], "scale": WEIGHTS[4:8]}),
        *(("Normalizer", {"norm": norm}) for norm in ("L1", "L2", "MAX")),
        ("Imputer", {"imputed_value_floats": WEIGHTS[:4], "replaced_value_float": 0.0}),
        ("Binarizer", {"threshold": 0.3}),
        ("LinearRegressor", {"coefficients": WEIGHTS, "intercepts": WEIGHTS[:3], "targets": 3}),
    ],
)
def test_transformers_and_regressors(kind, attributes):
    m = OnnxBuilder()
    pairs, _ = both(m, getattr(m, kind)(m.input((1, 4)), **ML, **attributes))
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("classes", [[3, 7, 9], [0, 1, 2], ["cat", "dog", "owl"]])
@pytest.mark.parametrize("is_linear", [True, False])
def test_a_classifier_gives_its_label_and_its_scores(classes, is_linear):
    m, has_names = OnnxBuilder(), isinstance(classes[0], str)
    x = m.input((1, 4))
    if is_linear:
        listed = {"classlabels_strings" if has_names else "classlabels_ints": classes}
        fitted = {"coefficients": WEIGHTS, "intercepts": WEIGHTS[:3], "post_transform": "SOFTMAX"}
        label, scores = m.LinearClassifier(x, outputs=2, **ML, **listed, **fitted)
    else:
        scores = m.Softmax(m.MatMul(x, m.random(4, 3)))
        table = np.array(classes, object if has_names else np.int64)
        label = m.Reshape(m.ArrayFeatureExtractor(table, m.ArgMax(scores, axis=1), **ML), [-1])
    listed = {"classlabels_strings" if has_names else "classlabels_int64s": classes}
    pairs, result = both(m, label, m.ZipMap(scores, **ML, **listed))
    for (label, scores), (wanted, (by_class,)) in pairs:
        assert (classes[label.item()] if has_names else label.item()) == wanted.item()
        np.testing.assert_allclose(scores[0], [by_class[c] for c in classes], atol=1e-6)
    if has_names:
        noted = json.loads(read_model(result.model).metadata["onnx_metadata"])
        assert json.loads(noted["names"]) == classes


def test_trees_are_refused_as_what_they_are():
    m = OnnxBuilder()
    y = m.TreeEnsembleRegressor(m.input((1, 4)), **ML)
    with pytest.raises(neutronkit.NeutronKitError, match="no neural network"):
        neutronkit.convert(m.model(y).SerializeToString())
