"""The cosine between the two models' embeddings."""

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Change
from neutronkit.graph import Array
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric


class Cosine(DecodedMetric):
    """In points, so that a drop of 1 is a cosine of 0.99."""

    name = "cosine x 100"
    unit = POINTS
    bounds = Bounds(against_float=(99, 99, 80))

    def truth(self, sample: Sample) -> None:
        return None

    def record(self, answer: Answer, truth: Answer) -> float:
        return 100 * cosine(truth.decode(None).vector, answer.decode(None).vector)

    def change(self, expected: Answer, found: Answer) -> Change:
        similarity = self.record(found, expected) / 100
        return Change(max(1 - similarity, 0.0), {"cosine": similarity})


def cosine(first: Array, second: Array) -> float:
    if np.array_equal(first, second):
        return 1.0
    a, b = first.astype(np.float64), second.astype(np.float64)
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if 0 < lengths < np.inf else 0.0
