"""From an ONNX model to a graph with the same inputs and outputs."""

from dataclasses import dataclass, replace

import numpy as np

from neutronkit.converter.arrays import Emitter, Value, channels_last
from neutronkit.converter.arrays.layout import Order
from neutronkit.converter.channels import Channels, find_channels
from neutronkit.converter.node import Unsupported
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import ConvertOptions, spell_flag
from neutronkit.converter.tensors import numpy_type, static_shape
from neutronkit.converter.translator import Translator
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Graph, Port, Tensor, remove_dead_ops
from neutronkit.graph.states import Named, pair_states

_SPATIAL_LETTERS = {3: "W", 4: "HW", 5: "DHW"}


@dataclass
class Built:
    graph: Graph
    inputs: list[Port]
    outputs: list[Port]
    values: dict[str, Value]
    """For each ONNX value, its tensor and layout."""
    index_limits: dict[str, int]
    """For inputs that are used as indices, the size of the axis that they index."""
    notes: list[str]


def build_graph(model: OnnxModel, options: ConvertOptions) -> Built:
    b = Emitter(options)
    translator = Translator(model, b)
    channels = find_channels(model)
    inputs = []
    for info in model.inputs:
        shape = static_shape(info.type) or ()
        order, layout = _port_layout(len(shape), channels.get(info.name), options)
        declared = numpy_type(info.type.tensor_type.elem_type)
        try:
            tensor = b.input(info.name, [shape[axis] for axis in order], b.runtime_type(declared))
        except Unsupported as refusal:
            raise NeutronKitError(
                f"input {info.name!r}: {refusal.reason}. "
                f"Begin after it with {spell_flag('--inputs')}."
            ) from None
        if tensor.is_float and declared != np.float32:
            b.note(f"input {info.name!r} is {declared} in ONNX, and float32 here.")
        translator.values[info.name] = Value.of(b, tensor, order)
        inputs.append(replace(Port.of(tensor, layout, order), name=info.name))
    for name in model.outputs:
        b.unique_name(name)  # so that no inner tensor takes it
    translator.run()

    values = {name: x for name, x in translator.values.items() if isinstance(x, Value)}
    outputs, taken = [], set(b.graph.inputs)
    for name in model.outputs:
        if name not in values or values[name].size == 0:
            what = "is empty" if name in values else "is not a tensor"
            raise _bad_output(f"output {name!r} {what}")
    states, notes = pair_states(
        [Named((info.name,), static_shape(info.type) or ()) for info in model.inputs],
        [Named((name,), values[name].shape) for name in model.outputs],
        options.states,
    )
    feeds = {model.outputs[state.output]: inputs[state.input] for state in states}
    for name in model.outputs:
        order, layout = _port_layout(values[name].rank, channels.get(name), options)
        fed = feeds.get(name)
        if fed and len(fed.order) == values[name].rank:
            order, layout = fed.order, fed.layout
        tensor = _add_output(b, name, values[name], order, taken)
        outputs.append(replace(Port.of(tensor, layout, order), name=name))
    remove_dead_ops(b.graph)
    inputs = _without_stripped(b, inputs)
    limits = {t.name: b.index_limits[t] for t in b.graph.inputs if t in b.index_limits}
    return Built(b.graph, inputs, outputs, values, limits, [*b.notes, *notes])


def _bad_output(problem: str) -> NeutronKitError:
    return NeutronKitError(f"{problem}. Choose the outputs with {spell_flag('--outputs')}.")


def _without_stripped(b: Emitter, ports: list[Port]) -> list[Port]:
    """An input may be unused, or be read only for its shape."""
    read = {tensor.name for op in b.graph.ops for tensor in op.inputs}
    for name in (port.name for port in ports if port.name not in read):
        if b.options.strip_unused_inputs:
            b.note(f"input {name!r} is left out, because no output depends on it.")
        else:
            b.note(
                f"nothing reads input {name!r}. {spell_flag('--allow-inputs-stripping')} drops it."
            )
    if not b.options.strip_unused_inputs:
        return ports
    b.graph.inputs = [tensor for tensor in b.graph.inputs if tensor.name in read]
    return [port for port in ports if port.name in read]


def _port_layout(
    rank: int, channels: Channels | None, options: ConvertOptions
) -> tuple[Order, str]:
    """The order in which a port holds ONNX's axes, and the name of the resulting layout."""
    unchanged, spatial = tuple(range(rank)), _SPATIAL_LETTERS.get(rank)
    if not (spatial and channels and channels.rank in (rank, None)):
        return unchanged, ""
    if channels.axis == 1 and not options.keep_io_format:
        return channels_last(rank), f"N{spatial}C"
    return unchanged, {1: f"NC{spatial}", rank - 1: f"N{spatial}C"}.get(channels.axis, "")


def _add_output(b: Emitter, name: str, value: Value, order: Order, taken: set[Tensor]) -> Tensor:
    b.source = name
    try:
        tensor = value.stored(order)
    except Unsupported as refusal:
        raise _bad_output(f"output {name!r}: {refusal.reason}") from None
    if tensor.is_constant or tensor in taken:
        tensor = b.op("RESHAPE", [tensor, b.ints(tensor.shape)])  # each output has its own writer
    tensor.name = name
    taken.add(tensor)
    b.graph.outputs.append(tensor)
    return tensor


def from_onnx(port: Port, array: Array) -> Array:
    """An ONNX model's array, as the converted model takes it."""
    return np.asarray(array.transpose(port.order), port.type, "C")
