"""Ways to improve a plan. Each is an `Algorithm`, and `search.refinements` lists them."""

from collections.abc import Callable

from neutronkit.quantizer.algorithms.statistics import Statistics
from neutronkit.quantizer.plan import Plan

Algorithm = Callable[[Plan, Statistics], Plan]
"""Returns a new plan, or the very plan that it was given if it has nothing to change."""
