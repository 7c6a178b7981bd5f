"""Recognising the heads of detectors: a module for each family, and the tools that they share."""
