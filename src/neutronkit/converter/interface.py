"""Choosing a model's inputs and outputs, and making the inputs' shapes static."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches

import onnx

from neutronkit.advice import if_flag
from neutronkit.converter.input_values import constant_for
from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.options import ConvertOptions, spell_flag
from neutronkit.converter.ordering import needed_nodes, reads
from neutronkit.converter.reference import to_proto
from neutronkit.converter.tensors import numpy_type, size_problem, static_shape
from neutronkit.errors import NeutronKitError
from neutronkit.graph.privacy import without_path
from neutronkit.wording import shell_words

_NO_BATCH = re.compile("seq|len|time|step|frame|token|height|width|^[thw]$", re.IGNORECASE)


def select_part(model: OnnxModel, options: ConvertOptions) -> tuple[OnnxModel, list[str]]:
    """The part of the model to convert, sorted and with static inputs, and notes on it."""
    notes: list[str] = []
    _check_names(options.input_values, [x.name for x in model.inputs], "--set-input-value", "input")
    model = _with_input_values(model, options)
    shapes = {k: v for k, v in options.input_shapes.items() if k not in options.input_values}
    names = {*model.constants, *(info.name for info in model.inputs)}
    names.update(name for node in model.nodes for name in node.output if name)
    options = replace(
        options,
        input_shapes=shapes,
        inputs=_split(options.inputs, names),
        outputs=_split(options.outputs, names),
    )
    _check_names(options.inputs, names, "--inputs", "tensor")
    _check_names(options.outputs, names, "--outputs", "tensor")
    outputs = list(dict.fromkeys(options.outputs)) or model.outputs
    own = {info.name: info for info in model.inputs}
    cuts = [name for name in dict.fromkeys(options.inputs) if name not in own]
    _check_names(options.input_shapes, [*own, *cuts], "--set-input-shape", "input")
    nodes = needed_nodes(model.nodes, {*model.constants, *own, *cuts}, outputs)
    used = {*outputs, *(name for node in nodes for name in reads(node))}

    declared = own | _describe(model, cuts, options)
    if symbols := _symbols(declared.values()):
        _check_names(options.dimensions, symbols, "-s", "symbolic dimension")
    elif options.dimensions:
        notes.append("-s has no effect: the model's inputs have no symbolic dimensions.")
    inputs = []
    for name in dict.fromkeys([*options.inputs, *own]):
        if name in used or not (options.strip_unused_inputs or options.inputs or options.outputs):
            inputs.append(declared[name])
        else:
            notes.append(f"input {name!r} is left out, because no output depends on it.")
    constants = {k: v for k, v in model.constants.items() if k in used and k not in cuts}
    inputs = _static_inputs(inputs, options, notes)
    return replace(model, nodes=nodes, constants=constants, inputs=inputs, outputs=outputs), notes


def with_default_sizes(
    options: ConvertOptions, defaults: Mapping[str, int], model: OnnxModel
) -> ConvertOptions:
    """A default for an axis that is not open was used when the model was exported."""
    symbols, sizes = _symbols(model.inputs), {**defaults, **options.dimensions}
    wanted = {name: n for name, n in sizes.items() if name in symbols or name not in defaults}
    return replace(options, dimensions=wanted)


def _with_input_values(model: OnnxModel, options: ConvertOptions) -> OnnxModel:
    values = {
        info.name: constant_for(info, options.input_values[info.name], options.input_shapes)
        for info in model.inputs
        if info.name in options.input_values
    }
    inputs = [info for info in model.inputs if info.name not in values]
    return replace(model, inputs=inputs, constants=model.constants | values)


def _split(given: Iterable[str], known: set[str]) -> list[str]:
    """Commas separate names too, unless they are part of one."""
    given = map(without_path, given)
    return [name for item in given for name in ([item] if item in known else item.split(","))]


def _check_names(given: Iterable[str], known: Iterable[str], flag: str, what: str) -> None:
    known = dict.fromkeys(known)
    for name in given:
        if name not in known:
            few = list(known) if len(known) <= 8 else get_close_matches(name, known, cutoff=0.4)
            lead = "It has" if len(known) <= 8 else "The nearest are"
            hint = f" {lead}: {', '.join(map(repr, sorted(few)))}." if few else ""
            raise NeutronKitError(f"{flag} names {name!r}, but the model has no such {what}.{hint}")


def _symbols(inputs: Iterable[onnx.ValueInfoProto]) -> list[str]:
    dims = (dim for info in inputs for dim in info.type.tensor_type.shape.dim)
    return [dim.dim_param for dim in dims if dim.dim_param]


def _describe(
    model: OnnxModel, cuts: list[str], options: ConvertOptions
) -> dict[str, onnx.ValueInfoProto]:
    """The types and shapes of the inner tensors that become inputs."""
    if not cuts:
        return {}
    own = [info.name for info in model.inputs]
    try:
        inputs = _static_inputs(model.inputs, options, [])
    except NeutronKitError:
        inputs = model.inputs
    nodes = needed_nodes(model.nodes, {*model.constants, *own}, cuts)
    proto, _ = to_proto(replace(model, nodes=nodes, inputs=inputs, outputs=cuts))
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    found = {info.name: info for info in (*graph.output, *graph.value_info, *graph.input)}
    described = {}
    for name in cuts:
        unknown = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        candidates = (found.get(name, unknown), model.declared.get(name, unknown), unknown)
        described[name] = next(c for c in candidates if c.type.tensor_type.elem_type)
    return described


def _static_inputs(
    inputs: list[onnx.ValueInfoProto], options: ConvertOptions, notes: list[str]
) -> list[onnx.ValueInfoProto]:
    sizes = dict(options.dimensions)
    for info in inputs:  # a shape that is given for one input settles its symbols for all
        dims = info.type.tensor_type.shape.dim
        for dim, size in zip(dims, options.input_shapes.get(info.name, ()), strict=False):
            if dim.dim_param.isidentifier():
                sizes.setdefault(dim.dim_param, size)
    shapes = {info.name: _shape(info, options, sizes) for info in inputs}
    inner = {dim.dim_param for info in inputs for dim in info.type.tensor_type.shape.dim[1:]}
    for info in inputs:
        shape, axis = shapes[info.name], _batch_axis(info, inner)
        if shape and axis is not None and shape[axis] is None:
            shape[axis] = 1
            notes.append(f"input {info.name!r} has an open batch axis, which is set to 1.")
    still_open = [info for info in inputs if (s := shapes[info.name]) is None or None in s]
    if still_open:
        raise NeutronKitError(_ask_for_shapes(still_open, shapes))
    return [_with_shape(info, shapes[info.name] or []) for info in inputs]


def _batch_axis(info: onnx.ValueInfoProto, inner_symbols: set[str]) -> int | None:
    """The axis that is named as the batch, or else the first, unless its name says otherwise."""
    symbols = [dim.dim_param for dim in info.type.tensor_type.shape.dim]
    if named := [axis for axis, symbol in enumerate(symbols) if "batch" in symbol.lower()]:
        return named[0]
    if not symbols or _NO_BATCH.search(symbols[0]):
        return None
    return None if symbols[0].isidentifier() and symbols[0] in inner_symbols else 0


def _shape(
    info: onnx.ValueInfoProto, options: ConvertOptions, sizes: Mapping[str, int]
) -> list[int | None] | None:
    """None if even the rank is open."""
    if not info.type.HasField("tensor_type"):
        raise NeutronKitError(
            f"input {info.name!r} is not a tensor. Begin after it with {spell_flag('--inputs')}, "
            "or export the model with tensor inputs."
        )
    declared = info.type.tensor_type
    own = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.shape.dim]
    if info.name in options.input_shapes:
        given = list(options.input_shapes[info.name])
        if declared.HasField("shape") and len(given) != len(own):
            raise NeutronKitError(
                f"--set-input-shape gives {info.name!r} {len(given)} axes, but it has {len(own)}."
            )
        return [*given]
    if not declared.HasField("shape"):
        return None
    return [n or sizes.get(dim.dim_param) for n, dim in zip(own, declared.shape.dim, strict=True)]


def _ask_for_shapes(
    inputs: list[onnx.ValueInfoProto], shapes: Mapping[str, list[int | None] | None]
) -> str:
    found: list[str] = []
    flags: list[str] = []
    for info in inputs:
        shape, dims = shapes[info.name], info.type.tensor_type.shape.dim
        symbols = [dim.dim_param for size, dim in zip(shape or (), dims, strict=False) if not size]
        spelled = [
            str(n or dim.dim_param or "?") for n, dim in zip(shape or (), dims, strict=False)
        ]
        found.append(f"{info.name!r} " + (f"[{', '.join(spelled)}]" if shape else "(any rank)"))
        if symbols and all(symbol.isidentifier() for symbol in symbols):
            flags += (f"-s {symbol}:SIZE" for symbol in symbols)
        else:
            template = ",".join(str(size or "SIZE") for size in shape or [None, None])
            flags.append("-m " + shell_words(f"{info.name}:({template})"))
    return (
        f"the NPU needs static shapes, but there are open axes in input {' and '.join(found)}. "
        f"{if_flag('-s', 'Add', 'Convert it with')} {spell_flag(' '.join(dict.fromkeys(flags)))}, "
        "with a number for each SIZE."
    )


def _with_shape(info: onnx.ValueInfoProto, shape: list[int | None]) -> onnx.ValueInfoProto:
    element_type = info.type.tensor_type.elem_type
    static = onnx.helper.make_tensor_value_info(info.name, element_type, shape)
    try:
        problem = size_problem(static_shape(static.type) or (), numpy_type(element_type))
    except ValueError as error:
        problem = f"is damaged: {error}"
    if problem:
        raise NeutronKitError(f"input {info.name!r} {problem}.")
    return static
