"""Reading, writing and running .tflite files. Only this package sees flatbuffers."""

from neutronkit.tflite.reader import read_indexed, read_model
from neutronkit.tflite.session import InterpreterError, Kernels, Session, load_delegate
from neutronkit.tflite.writer import write_model

__all__ = [
    "InterpreterError",
    "Kernels",
    "Session",
    "load_delegate",
    "read_indexed",
    "read_model",
    "write_model",
]
