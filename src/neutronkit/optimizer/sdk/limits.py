"""What the rewrites need to know of an SDK's limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Editor, Op, Replacement
from neutronkit.targets import Target
from neutronkit.targets.rules import RuleBook
from neutronkit.targets.rules.vendor.limits import GROUPS_SDK, RELAXED_SDK, allowed_resizes
from neutronkit.targets.rules.vendor.measures import has_factors
from neutronkit.targets.sdk import Release


@dataclass(frozen=True)
class Limits:
    release: Release
    target: Target
    book: RuleBook

    @property
    def strict(self) -> bool:
        return self.release < RELAXED_SDK

    @property
    def takes_groups(self) -> bool:
        return self.release >= GROUPS_SDK

    def missing_channels(self, channels: int) -> int:
        """How many more it takes to fill the last dot product, where the SDK demands that."""
        return -channels % self.target.macs_per_pipe if self.strict else 0

    def resize_fits(self, op: Op) -> bool:
        return has_factors(op, allowed_resizes(self.release))

    def resize_step(self, rows: int, columns: int) -> tuple[int, int]:
        """The largest allowed factors that divide these."""
        allowed = allowed_resizes(self.release)
        fitting = ((r, c) for r, c in allowed if rows % r == columns % c == 0)
        return max(fitting, default=(1, 1))


Rewrite = Callable[[Editor, Op, Limits], Replacement]


def nearest_indices(op: Op, axis: int) -> list[int]:
    """The input index that each output index of a nearest-neighbour resize takes, as in TFLite."""
    old, new = op.inputs[0].shape[axis], op.output.shape[axis]
    corners = op.options["align_corners"]
    ends = int(corners and new > 1)
    centres = np.arange(new, dtype=np.float32) + np.float32(op.options["half_pixel_centers"] / 2)
    positions = (centres * (np.float32(old - ends) / np.float32(new - ends))).astype(np.float64)
    return [min(int(position + corners / 2), old - 1) for position in positions]


def repeat_factors(op: Op) -> tuple[int, int] | None:
    """For a resize that only repeats rows and columns, how often it repeats each."""
    if op.kind != "RESIZE_NEAREST_NEIGHBOR":
        return None
    rows, columns = (op.output.shape[axis] // op.inputs[0].shape[axis] for axis in (1, 2))
    for axis, factor in ((1, rows), (2, columns)):
        if nearest_indices(op, axis) != np.arange(op.inputs[0].shape[axis]).repeat(factor).tolist():
            return None
    return rows, columns
