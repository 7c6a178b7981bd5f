"""The operators of ai.onnx.ml, as scikit-learn's pipelines have them around a network."""

import numpy as np

from neutronkit.converter.arrays import Value, concat, dense, reduce, take
from neutronkit.converter.lowerings.arithmetic import absolute
from neutronkit.converter.lowerings.indexing import positions
from neutronkit.converter.node import Node, require
from neutronkit.converter.registry import CLASSICAL, lowers

_TINY = 1e-30


def _rows(x: Value) -> Value:
    return x.astype(np.float32).with_rank(2)


@lowers(CLASSICAL + "Scaler")
def scaler(node: Node, x: Value) -> Value:
    offset, scale = np.array(node.attr("offset", [0])), np.array(node.attr("scale", [1]))
    return (x.astype(np.float32) - offset) * scale


@lowers(CLASSICAL + "Normalizer")
def normalizer(node: Node, x: Value) -> Value:
    x, norm = x.astype(np.float32), node.attr("norm", "MAX")
    last = [x.rank - 1]
    if norm == "L2":
        return x * reduce("SUM", x * x, last).apply("MAXIMUM", _TINY).apply("RSQRT")
    if norm == "L1":
        return x / reduce("SUM", absolute(x), last).apply("MAXIMUM", _TINY)
    largest = reduce("REDUCE_MAX", x, last)
    return x / largest.apply("EQUAL", 0).where(1, largest)


@lowers(CLASSICAL + "Imputer")
def imputer(node: Node, x: Value) -> Value:
    missing = node.attr("replaced_value_float" if x.is_float else "replaced_value_int64", 0)
    values = node.required("imputed_value_floats" if x.is_float else "imputed_value_int64s")
    is_missing = x.apply("NOT_EQUAL", x) if np.isnan(missing) else x.apply("EQUAL", missing)
    return is_missing.where(np.array(values), x)


@lowers(CLASSICAL + "Binarizer")
def binarizer(node: Node, x: Value) -> Value:
    return (x > node.attr("threshold", 0.0)).astype(x.dtype)


@lowers(CLASSICAL + "ArrayFeatureExtractor")
def feature_extractor(node: Node, x: Value, indices: Value) -> Value:
    size, flat = x.shape[-1], indices.reshape([-1])
    if x.is_constant and x.rank == 1 and np.array_equal(x.data, np.arange(size)):
        return flat.astype(x.dtype).with_rank(2)  # classes that are their own numbers
    return take(x, positions(flat, size), -1).with_rank(2)


@lowers(CLASSICAL + "LinearRegressor")
def linear_regressor(node: Node, x: Value) -> Value:
    return _transformed(node, _linear(node, _rows(x)))


@lowers(CLASSICAL + "LinearClassifier")
def linear_classifier(node: Node, x: Value) -> tuple[Value, Value]:
    scores = _linear(node, _rows(x))
    if scores.shape[1] == 1:
        scores = concat([-scores, scores], 1)
    best = x.b.op("ARG_MAX", [scores.stored(), x.b.ints(1)], output_type="INT32")
    classes = Value.constant(x.b, np.array(node.required("classlabels_ints"), np.int64))
    labels = feature_extractor(node, classes, Value.of(x.b, best)).reshape([-1])
    return labels, _transformed(node, scores)


def _linear(node: Node, x: Value) -> Value:
    weights = x.like(np.reshape(node.required("coefficients"), (-1, x.shape[1])))
    return dense(x, weights, x.like(node.attr("intercepts", [0.0] * weights.shape[0])))


def _transformed(node: Node, scores: Value) -> Value:
    kind = node.attr("post_transform", "NONE")
    require(kind in ("NONE", "LOGISTIC", "SOFTMAX"), f"its post_transform is {kind}")
    if kind == "SOFTMAX":
        return Value.of(scores.b, scores.b.op("SOFTMAX", [scores.stored()], beta=1.0))
    return scores.apply("LOGISTIC") if kind == "LOGISTIC" else scores
