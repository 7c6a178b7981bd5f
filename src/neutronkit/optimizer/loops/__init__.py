"""Recurrent layers as loops, and as unrolled steps.

The quantizer and the NPU need them unrolled. On an MCU, each operator costs flash and RAM, so after
quantization the steps get one set of scales and are rolled up again.
"""
