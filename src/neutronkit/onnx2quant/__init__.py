"""Flow B's first step: a QDQ model with our quantizer's scales, placed for INT8 TFLite."""
