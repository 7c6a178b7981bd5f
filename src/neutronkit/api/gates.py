"""Checks of the thresholds that several functions take. A NaN threshold would always pass."""

import math

from neutronkit.errors import NeutronKitError


def check_min_sqnr(min_sqnr: float | None) -> None:
    if min_sqnr is not None and not math.isfinite(min_sqnr):
        raise NeutronKitError(f"--min-sqnr needs a number of decibels, not {min_sqnr}.")


def check_min_offload(min_offload: float | None) -> None:
    if min_offload is not None and not 0 <= min_offload <= 100:
        raise NeutronKitError(f"the least offload is a percentage, not {min_offload}.")
