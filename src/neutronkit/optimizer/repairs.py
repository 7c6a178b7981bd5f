"""Reading a file whose operators TFLite lacks or computes wrongly, as its author meant them."""

from dataclasses import replace

from neutronkit.files import Loaded
from neutronkit.graph import Model, rewrite
from neutronkit.optimizer.mediapipe import use_builtin_operators
from neutronkit.optimizer.per_channel_products import has_per_channel_weights, multiply_each_matrix
from neutronkit.tflite import read_model, write_model
from neutronkit.tflite.privacy import remove_private_text
from neutronkit.wording import some


def read_repaired(file: Loaded) -> tuple[Loaded, Model, list[str]]:
    """The file that later results must equal, its model, and a warning if its outputs changed.

    The model is for writing, so it has none of the exporter's private text.
    """
    model = read_model(file)
    remove_private_text(model)
    if use_builtin_operators(model.main):
        file = replace(file, data=write_model(model))
    names = [repr(op.name) for op in model.main.ops if has_per_channel_weights(op)]
    if not names or not rewrite(model.main, [multiply_each_matrix], shapes=False):
        return file, model, []
    warning = (
        f"BATCH_MATMUL {some(names)} has a scale for each channel of its weights, which TFLite's "
        "kernel ignores. It is now FULLY_CONNECTED, so the outputs differ from those that TFLite "
        "computes for the original file."
    )
    return replace(file, data=write_model(model)), model, [warning]
