"""The cosine between the two models' embeddings."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.evaluation.metric import POINTS, Bounds, Change, Summary
from neutronkit.evaluation.results import Finding, Grade
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Array
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric

_GOOD_ERROR, _DEGRADED_ERROR = 1 / 3, 1 / 2  # of the spread between samples


class Cosine(DecodedMetric):
    """In points, so that a drop of 1 is a cosine of 0.99."""

    name = "cosine x 100"
    unit = POINTS
    bounds = Bounds(against_float=(99, 99, 80))

    def truth(self, sample: Sample) -> None:
        return None

    def record(self, answer: Answer, truth: Answer) -> tuple[float, Array]:
        vector = answer.decode(None).vector
        return cosine(truth.decode(None).vector, vector), vector

    def summary(self, records: Sequence[tuple[float, Array]]) -> Summary:
        return super().summary([100 * similarity for similarity, _ in records])

    def change(self, expected: Answer, found: Answer) -> Change:
        similarity = self.record(found, expected)[0]
        return Change(max(1 - similarity, 0.0), {"cosine": similarity})

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        """Vectors with a large part in common keep a high cosine while they lose their order."""
        before, after = (np.array([vector for _, vector in side]) for side in card.records)
        errors = after - before  # what all of them share changes no distance
        spread, error = (math.sqrt(x.var(0, np.float64).sum()) for x in (before, errors))
        if spread and (share := error / spread) > _GOOD_ERROR:
            grade: Grade = "degraded" if share > _DEGRADED_ERROR else "unknown"
            yield Finding("blurred_vectors", grade, {"share": share}, excess=share / _GOOD_ERROR)


def cosine(first: Array, second: Array) -> float:
    if np.array_equal(first, second):
        return 1.0
    a, b = first.astype(np.float64), second.astype(np.float64)
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if 0 < lengths < np.inf else 0.0
