"""Rewrites that fit a model to one version of NXP's compiler. Each keeps every output bit."""

from neutronkit.optimizer.sdk.fitting import fit_sdk

__all__ = ["fit_sdk"]
