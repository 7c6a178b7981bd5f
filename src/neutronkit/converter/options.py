"""What a user may ask of a conversion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from neutronkit.advice import if_flag
from neutronkit.graph.states import AskedStates


@dataclass(frozen=True)
class ConvertOptions:
    keep_io_format: bool = True
    """Otherwise, channels-first inputs and outputs become channels-last."""
    qdq_aware: bool = True
    dimensions: Mapping[str, int] = field(default_factory=dict)
    """Sizes for symbolic dimensions."""
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    input_values: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Inputs that become constants."""
    states: AskedStates = None
    """Outputs that are fed back to inputs. Each takes the layout of its input."""
    inputs: Sequence[str] = ()
    """Tensors at which the converted part begins."""
    outputs: Sequence[str] = ()
    strip_unused_inputs: bool = False
    non_negative_indices: bool = False
    int64_to_int32: bool = False
    check_opset: bool = True
    verify: bool = True
    will_calibrate: bool = False
    """A quantizer follows, so scales that the model computes at run time are left out."""


def spell_flag(words: str) -> str:
    """One of the converter's flags, for advice that any command which converts may give."""
    return if_flag(words.split()[0], words, f"`onnx2tflite MODEL {words}`")
