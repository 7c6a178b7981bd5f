"""Models from the Hugging Face hub, or from a folder in its layout.

The hub's own libraries do the work. Weights come only from safetensors or ONNX files, and no code
of a repository is downloaded or run.
"""
