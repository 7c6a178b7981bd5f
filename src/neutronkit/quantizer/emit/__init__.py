"""From a plan to scales, weights and the quantized graph."""
