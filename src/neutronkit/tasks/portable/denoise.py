"""Reading a model that cleans sound."""

from __future__ import annotations

from dataclasses import dataclass

from neutronkit.frontends.image import Placement

from .decoder import OneOutput
from .detector import Thresholds
from .fields import Tensors
from .results import Outputs


@dataclass(frozen=True)
class Denoiser(OneOutput):
    """The output is a frame's mask, spectrum or waveform. The front end makes sound of those."""

    kind = "denoiser"
    gives = Outputs

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Outputs:
        return Outputs((tensors.real(self.output),))
