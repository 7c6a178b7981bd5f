"""One function for each ONNX operator, by family. Importing a module registers its operators."""

from neutronkit.converter.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    classical,
    control,
    convolution,
    fused,
    fused_attention,
    indexing,
    linear,
    normalization,
    packed_weights,
    pooling,
    quantized,
    recurrent,
    reduction,
    regions,
    resize,
    sampling,
    scatter,
    shapes,
    signal,
)
from neutronkit.converter.registry import LOWERINGS

__all__ = ["LOWERINGS"]
