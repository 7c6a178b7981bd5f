"""Rewrites of a float transformer into an equal model that survives per-tensor INT8."""
