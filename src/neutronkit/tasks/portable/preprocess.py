"""Moved to `frontends.image`."""

from neutronkit.frontends.image import ImageFormat as ImageFormat
from neutronkit.frontends.image import Placement as Placement
