"""Rewrites of a float transformer into an equal model that survives per-tensor INT8."""

from neutronkit.quantizer.transformers.search import Rewritten, rewrite_transformer

__all__ = ["Rewritten", "rewrite_transformer"]
