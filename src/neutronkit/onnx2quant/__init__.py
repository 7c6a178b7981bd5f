"""Flow B's first step: ONNX Runtime's quantizer, steered towards what converts to INT8 TFLite."""
