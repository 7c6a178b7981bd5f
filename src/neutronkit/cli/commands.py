"""The table of commands."""

from typing import NamedTuple


class Command(NamedTuple):
    name: str
    """Its name under `neutronkit`. With underscores, also its module in this package."""
    summary: str
    vendor_names: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        return f"neutronkit.cli.{self.name.replace('-', '_')}"


COMMANDS = (
    Command("build", "run the whole flow, from any model to a compiled one"),
    Command("forecast", "compare models by their latency and memory, with no samples"),
    Command("predict", "run a model on photos, sound or text, and show what it finds"),
    Command("convert", "convert an ONNX or TensorFlow model to TFLite", ("onnx2tflite",)),
    Command("onnx2quant", "quantize an ONNX model to QDQ form", ("onnx2quant",)),
    Command("serialize", "turn images into .bin samples"),
    Command("profile", "record the range of every tensor on a data set", ("tflite-profiler",)),
    Command("quantize", "quantize a float TFLite model", ("tflite-quantizer",)),
    Command("evaluate", "compare two models on a data set"),
    Command("optimize", "simplify a TFLite model", ("tflite-optimizer",)),
    Command("compile", "compile an INT8 model", ("neutron-compiler", "neutron-converter")),
    Command("run", "run a model on samples", ("neutron-runner",)),
    Command("benchmark", "time a model, here or on a board", ("benchmark_model",)),
    Command("inspect", "describe a TFLite model"),
    Command("disassemble", "list a compiled model's microcode"),
    Command("doctor", "check that a model, the runtime and a board fit together"),
    Command("deploy", "copy a model or a runtime to a board"),
    Command("delegate-path", "print the path of the delegate library"),
)


def plain(name: str) -> str:
    """The spelling in which names of commands and flags are compared."""
    return name.replace("_", "-")


def find_command(name: str) -> Command | None:
    for command in COMMANDS:
        if plain(name.lower()) in map(plain, (command.name, *command.vendor_names)):
            return command
    return None
