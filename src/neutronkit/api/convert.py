"""Converting a trained model to TFLite."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from neutronkit.api.pytorch import PyTorchModel, exported_if_pytorch
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.pipeline import convert_onnx
from neutronkit.converter.result import Converted, ConvertResult
from neutronkit.converter.tensorflow_import import convert_tensorflow
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, Source, check_outputs, protects_inputs, write_file
from neutronkit.graph.states import AskedStates
from neutronkit.model_kind import TENSORFLOW_KINDS, model_kind
from neutronkit.options import words
from neutronkit.progress import task


@task("Converting")
@protects_inputs
def convert(
    model: Source | PyTorchModel,
    *,
    example_inputs: object = None,
    output: PathLike | None = None,
    keep_io_format: bool = True,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dimensions: Mapping[str, int] | None = None,
    input_values: Mapping[str, ArrayLike] | None = None,
    states: AskedStates = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    qdq_aware: bool = True,
    strip_unused_inputs: bool = False,
    non_negative_indices: bool = False,
    int64_to_int32: bool = False,
    check_opset: bool = True,
    verify: bool = True,
) -> ConvertResult:
    """Convert an ONNX, TensorFlow or PyTorch model to static TFLite, and check the result.

    `model` may be "hf:OWNER/NAME", or a folder in the Hugging Face hub's layout.
    A PyTorch module needs `example_inputs`: a tensor, a tuple of arguments or a dict of keywords.
    Without `keep_io_format`, NCHW inputs and outputs become NHWC. `input_shapes` (in the source
    model's axis order) and `dimensions` (by symbolic name) fix open axes. `input_values` makes
    inputs constant. `states` has the outputs that are fed back, by the name of their input.
    `inputs` and `outputs` cut the model at named tensors. A mismatch raises CheckFailed, and
    nothing is written.
    """
    check_outputs([output], [model])
    options = ConvertOptions(
        keep_io_format=keep_io_format,
        qdq_aware=qdq_aware,
        dimensions=dict(dimensions or {}),
        input_shapes=dict(input_shapes or {}),
        input_values=dict(input_values or {}),
        states=states,
        inputs=inputs,
        outputs=outputs,
        strip_unused_inputs=strip_unused_inputs,
        non_negative_indices=non_negative_indices,
        int64_to_int32=int64_to_int32,
        check_opset=check_opset,
        verify=verify,
    )
    source = exported_if_pytorch(model, example_inputs, options.dimensions, options.input_shapes)
    result = convert_in_memory(source, options).result
    if output is not None:
        write_file(output, result.model)
    return result


def convert_in_memory(model: Source, options: ConvertOptions) -> Converted:
    """Convert as `convert` does, and also give the graph, for a stage that goes on with it."""
    options = _checked(options)
    is_tensorflow = model_kind(model) in TENSORFLOW_KINDS
    return (convert_tensorflow if is_tensorflow else convert_onnx)(model, options)


def _checked(options: ConvertOptions) -> ConvertOptions:
    return replace(
        options,
        dimensions={name: _size(size, name) for name, size in options.dimensions.items()},
        input_shapes={
            name: [_size(size, name) for size in shape]
            for name, shape in options.input_shapes.items()
        },
        inputs=words(options.inputs),
        outputs=words(options.outputs),
    )


def _size(size: int, name: str) -> int:
    if not hasattr(size, "__index__") or not 0 < size < 2**31:
        raise NeutronKitError(f"{name!r} needs sizes from 1 to {2**31 - 1:,}, not {size!r}.")
    return int(size)
