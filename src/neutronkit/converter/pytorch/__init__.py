"""PyTorch models, which go through PyTorch's own ONNX exporter. It is imported only for them."""
