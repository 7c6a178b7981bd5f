"""Making a model take a camera's bytes: RGB from 0 to 255, row after row."""

from dataclasses import replace

import numpy as np

from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Array, Builder, Graph, Links, Model, Op, Quant, Tensor
from neutronkit.tasks.image_input import image_input
from neutronkit.tasks.metadata import without_task
from neutronkit.tasks.task import Task

_BYTES, _SIGNED_BYTES = Quant.of(1, 0), Quant.of(1, -128)
_LUMA = (0.299, 0.587, 0.114)


def take_camera_bytes(model: Model, task: Task) -> tuple[Model, Task]:
    """Fold the task's mean, deviation and channel order into the model.

    A quantized model then takes uint8. A float model takes the same numbers as floats.
    """
    graph = model.main.copy()
    old, image = image_input(graph), task.image
    if old is None or image is None or old.rank != 4:
        raise NeutronKitError("--camera-input is for a model that takes a picture. Leave it out.")
    if task.folded is not None:
        return model, task
    pixels = Tensor(old.name, (old.shape[0], *image.size[::-1], len(image.mean)), old.dtype)
    graph.inputs[graph.inputs.index(old)] = pixels
    entry, is_channels_last = _past_conversions(graph, old, image)
    matrix, offsets = _normalization(image)
    if not (is_channels_last and _fold(graph, pixels, entry, matrix, offsets)):
        _prepend_layer(graph, pixels, entry, is_channels_last, matrix, offsets)
    taken = without_task(model.with_main(graph))
    taken.metadata.pop("TFLITE_METADATA", None)  # it states the old mean and deviation
    folded = task.preprocessing or Preprocessing()
    raw = replace(folded, mean=0, std=1, color="rgb" if len(image.mean) == 3 else "grey")
    return taken, replace(task, image_shape=pixels.shape, preprocessing=raw, folded=folded)


def _normalization(image: ImageFormat) -> tuple[Array, Array]:
    """The model's channels are matrix @ pixel + offsets."""
    channels, std = len(image.mean), np.array(image.std)
    matrix = np.eye(channels)
    if channels == 3 and image.color != "rgb":
        matrix = matrix[::-1] if image.color == "bgr" else np.tile(_LUMA, (3, 1))
    return matrix / std[:, None], -np.array(image.mean) / std


def _past_conversions(graph: Graph, entry: Tensor, image: ImageFormat) -> tuple[Tensor, bool]:
    """Remove the operators that only retype the input or move its channels last."""
    links, is_channels_last = Links(graph), image.layout == "nhwc"
    while (op := links.only_user(entry)) is not None:
        if op.kind == "TRANSPOSE" and not is_channels_last and op.inputs[1].ints() == [0, 2, 3, 1]:
            is_channels_last = True
        elif op.kind not in ("QUANTIZE", "DEQUANTIZE", "CAST"):
            break
        graph.ops.remove(op)
        entry = op.output
    if not (entry.is_float or (entry.is_quantized and entry.dtype.itemsize == 1)):
        raise NeutronKitError(
            f"--camera-input needs a float or an 8-bit model, and this one takes {entry.dtype}."
        )
    return entry, is_channels_last


def _fold(graph: Graph, pixels: Tensor, entry: Tensor, matrix: Array, offsets: Array) -> bool:
    """Change the first layers' weights, if that gives the same result. Padding forbids a mean."""
    links = Links(graph)
    users, pad = links.users(entry), None
    if len(users) == 1 and users[0].kind == "PAD" and not users[0].inputs[1].value[3].any():
        pad, users = users[0], links.users(users[0].output)
    is_padded = pad is not None or any(op.options.get("padding") == "SAME" for op in users)
    if not all(_is_plain_convolution(op, len(matrix)) for op in users):
        return False
    if entry.is_float and not (is_padded and offsets.any()):
        for op in users:
            _fold_in_float(graph, op, matrix, offsets)
    elif _is_on_pixel_grid(entry, matrix, offsets):
        for op in users:
            _fold_in_integers(op, matrix)
        entry.quant = _SIGNED_BYTES
        if pad is not None:
            pad.output.quant = _SIGNED_BYTES
    else:
        return False
    b = Builder(Graph(graph.inputs))
    start = _signed(b, pixels, entry)
    for op in links.users(entry):
        op.inputs[0] = start
    graph.ops[:0] = b.graph.ops
    return True


def _is_plain_convolution(op: Op, channels: int) -> bool:
    has_constants = len(op.inputs) == 3 and all(t.is_constant and t.size for t in op.inputs[1:])
    return op.kind == "CONV_2D" and has_constants and op.inputs[1].shape[-1] == channels


def _fold_in_float(graph: Graph, op: Op, matrix: Array, offsets: Array) -> None:
    _, weights, bias = op.inputs
    real = weights.quant.dequantize(weights.value) if weights.quant else weights.value
    shifted = bias.value + (real @ offsets).sum(axis=(1, 2))
    b = Builder(graph)
    op.inputs[1] = b.constant(real @ matrix, np.float32, name=f"{weights.name}/pixels")
    op.inputs[2] = b.constant(shifted, np.float32, name=f"{bias.name}/pixels")


def _is_on_pixel_grid(entry: Tensor, matrix: Array, offsets: Array) -> bool:
    """Whether the stored values are the pixels less 128, in some order of the channels."""
    if entry.quant is None or entry.dtype != np.int8 or entry.quant.zero_point != -128:
        return False
    steps = np.sort(matrix / entry.quant.scale, axis=1)
    return not offsets.any() and not steps[:, :-1].any() and np.allclose(steps[:, -1], 1, 1e-4)


def _fold_in_integers(op: Op, matrix: Array) -> None:
    data, weights = op.inputs[:2]
    assert data.quant is not None and weights.quant is not None
    scales = np.multiply(weights.quant.scales, data.quant.scale)
    quant = Quant.of(scales, weights.quant.zero_points, weights.quant.axis)
    op.inputs[1] = replace(weights, data=weights.value[..., matrix.argmax(axis=0)], quant=quant)


def _prepend_layer(
    graph: Graph,
    pixels: Tensor,
    entry: Tensor,
    is_channels_last: bool,
    matrix: Array,
    offsets: Array,
) -> None:
    """A 1x1 convolution that does what the preprocessing did."""
    b = Builder(Graph([*graph.inputs, *graph.tensors()]))
    b.source = "camera_input"
    filters = matrix[:, None, None, :]
    if entry.quant is None or entry.is_float:
        constants = [b.constant(filters, np.float32), b.constant(offsets, np.float32)]
        quant = None
    else:
        steps = Quant.of(matrix.max(axis=1) / 127)
        constants = [
            b.constant(steps.quantize(filters, np.dtype(np.int8)), quant=steps),
            b.constant(steps.quantize(offsets, np.dtype(np.int32)), quant=steps),
        ]
        shift = 128 if entry.dtype == np.uint8 else 0
        quant = Quant.of(entry.quant.scale, entry.quant.zero_point - shift)
    x = b.op("CONV_2D", [_signed(b, pixels, entry), *constants], quant=quant)
    if x.dtype != entry.dtype:
        x = b.op("QUANTIZE", [x], dtype=entry.dtype, quant=entry.quant)
    if not is_channels_last:
        x = b.transpose(x, (0, 3, 1, 2))
    for op in graph.ops:
        op.inputs = [x if tensor is entry else tensor for tensor in op.inputs]
    graph.ops[:0] = b.graph.ops


def _signed(b: Builder, pixels: Tensor, entry: Tensor) -> Tensor:
    """Give the new input its type, and return it as layers take it."""
    if entry.is_float:
        pixels.dtype = entry.dtype
        return pixels
    pixels.dtype, pixels.quant = np.dtype(np.uint8), _BYTES
    return b.op("QUANTIZE", [pixels], dtype=np.int8, quant=_SIGNED_BYTES, name="camera_input")
