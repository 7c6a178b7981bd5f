"""Sound as a model's input. The firmware computes the same in C, from the same tables."""

from .features import AudioFeatures
from .files import sound_blocks
from .presets import parse_features

__all__ = ["AudioFeatures", "parse_features", "sound_blocks"]
