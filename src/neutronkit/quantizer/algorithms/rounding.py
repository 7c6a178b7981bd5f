"""Error-compensating rounding: each weight makes up for the rounding of those before it.

Neighbouring inputs are correlated, so an error in one weight can be largely cancelled by another.
This is the method of GPTQ (Frantar et al., 2022), in the LDL form of Chee et al. (2023).
"""

import numpy as np

from neutronkit.graph import Array

_BLOCK = 64


def round_with_feedback(steps: Array, covariance: Array, bounds: tuple[int, int]) -> Array:
    """Integers near `steps` [group, row, column] whose error, seen through the inputs, is small."""
    # Columns with the most energy go first, while most others are left to make up for them.
    order = np.argsort(-np.diagonal(covariance, axis1=1, axis2=2).sum(0), kind="stable")
    feedback = _feedback(covariance[:, order[:, None], order])
    wanted = np.ascontiguousarray(steps[:, :, order].transpose(0, 2, 1), np.float32)
    rounded, errors = np.empty_like(wanted), np.empty_like(wanted)
    for start in range(0, len(order), _BLOCK):
        block = slice(start, start + _BLOCK)
        aims = wanted[:, block] + feedback[:, block, :start] @ errors[:, :start]
        for at in range(start, start + aims.shape[1]):
            recent = feedback[:, at : at + 1, start:at] @ errors[:, start:at]
            rounded[:, at] = np.rint(aims[:, at - start] + recent[:, 0]).clip(*bounds)
            errors[:, at] = wanted[:, at] - rounded[:, at]
    return rounded[:, np.argsort(order)].transpose(0, 2, 1)


def _feedback(covariance: Array) -> Array:
    """F, lower triangular with a unit diagonal, such that the covariance is F^T D F."""
    lower = np.linalg.cholesky(covariance[:, ::-1, ::-1])
    lower /= np.diagonal(lower, axis1=1, axis2=2)[:, None, :].copy()
    return np.ascontiguousarray(lower[:, ::-1, ::-1].transpose(0, 2, 1), np.float32)
