"""Confidence intervals, by drawing the samples again with replacement."""

from collections.abc import Callable

import numpy as np

from neutronkit.graph import Array

_DRAWS = 400


def interval(
    figure: Callable[[Array], float], samples: int, confidence: float = 0.95
) -> tuple[float, float]:
    """The interval of a figure that is given how many times each sample counts.

    To compare two models, let the figure be their difference: both then get the same draws, and
    what makes a sample easy or hard cancels. The draws are seeded, so a run can be repeated.
    """
    draws = np.random.default_rng(0).multinomial(samples, np.full(samples, 1 / samples), _DRAWS)
    values = np.array([figure(counts) for counts in draws.astype(np.float64)])
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 0.0
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)
