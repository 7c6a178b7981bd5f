"""`--refine`: fitting the quantized model to data, without changing its format."""
