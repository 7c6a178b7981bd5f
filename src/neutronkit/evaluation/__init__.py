"""Measuring a model against another: metrics, comparison and probes."""
