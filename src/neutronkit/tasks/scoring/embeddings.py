"""The cosine between the two models' embeddings."""

from collections.abc import Mapping

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.graph import Array
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric


class Cosine(DecodedMetric):
    """In points, so that a drop of 1 is a cosine of 0.99."""

    name = agreement_name = "cosine x 100"
    usual_disagreement = 1.0
    broken_disagreement = 20.0

    def truth(self, sample: Sample) -> None:
        return None

    def record(self, answer: Answer, truth: Answer) -> float:
        return 100 * cosine(truth.decode(None).vector, answer.decode(None).vector)

    def agreement(self, expected: Answer, found: Answer) -> dict[str, float]:
        return {"sum": self.record(found, expected) / 100, "samples": 1}

    def agreement_figures(self, totals: Mapping[str, float]) -> dict[str, float]:
        return {"cosine": totals["sum"] / totals["samples"]}

    def disagreement(self, expected: Answer, found: Answer) -> float:
        return max(100 - self.record(found, expected), 0.0)

    def picture(self, answer: Answer, sample: Sample) -> None:
        return None


def cosine(first: Array, second: Array) -> float:
    if np.array_equal(first, second):
        return 1.0
    a, b = first.astype(np.float64), second.astype(np.float64)
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if 0 < lengths < np.inf else 0.0
