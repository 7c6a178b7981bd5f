"""Bringing whatever the user has to TFLite."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neutronkit import optimizer
from neutronkit.api.optimize import optimize_file
from neutronkit.api.recipe import Recipe
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, Source, read_source, sha256
from neutronkit.graph import Graph, Model, Port, kinds
from neutronkit.graph.ops import operands
from neutronkit.graph.states import AskedStates, settle_states
from neutronkit.model_kind import TENSORFLOW_KINDS, model_kind
from neutronkit.optimizer.ports import make_ports_integer
from neutronkit.quantizer.float_model import computes_in_float, float_model
from neutronkit.quantizer.given import grid_of
from neutronkit.quantizer.options import Scheme
from neutronkit.tflite import InterpreterError, Session, write_model
from neutronkit.tflite.quant_rules import INT16, QUANT_RULES
from neutronkit.wording import some

_FILLED_IN = "the model is quantized in part. Its scales are kept, and the samples give the others."


@dataclass(frozen=True)
class Start:
    """The user's model as optimized TFLite."""

    name: str
    kind: str
    sha256: str
    model: Model
    is_quantized: bool
    inputs: tuple[Port, ...]
    """Each knows the transpose that takes the source model's array to this one's."""
    outputs: tuple[Port, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    scheme: Scheme = field(default_factory=Scheme)
    """For what is still float, so that it suits the part that is quantized already."""
    quantized_file: Loaded | None = None
    """The user's own file, if NXP's compiler could take it as it is."""
    hub_files: Loaded | None = None
    """Where a hub model's settings and tokenizer lie. It holds no weights."""


def start_from(model: Source, recipe: Recipe, outputs: Sequence[str]) -> Start:
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):
        name, found, digest = os.fspath(model), "keras", _hash_folder(Path(model))
    else:
        file = read_source(model)
        name, found, digest = file.name, model_kind(file), sha256(file.data)
        if found == "tflite" or (found == "unknown" and name.lower().endswith(".tflite")):
            if recipe.input_shapes or recipe.dimensions or recipe.input_values or outputs:
                raise NeutronKitError(
                    f"{name}: a TFLite model's inputs, shapes and outputs are fixed."
                )
            return _from_tflite(file, digest, recipe.states)
        del file  # the converter reads it again, and external data beside it

    from neutronkit.api.convert import convert_in_memory
    from neutronkit.converter.options import ConvertOptions
    from neutronkit.converter.pytorch.export import Described, ExportedModel

    has_samples = recipe.dataset is not None
    options = ConvertOptions(
        keep_io_format=False,
        input_shapes=recipe.input_shapes or {},
        dimensions=recipe.dimensions or {},
        input_values=recipe.input_values or {},
        states=recipe.states,
        outputs=outputs,
        will_calibrate=has_samples,
    )
    conversion = convert_in_memory(model, options)
    result, converted = conversion.result, conversion.model
    is_quantized, scheme = optimizer.is_quantized(converted.main), _scheme_of(converted.main)
    kind = "quantized ONNX" if is_quantized else "ONNX"
    if found in TENSORFLOW_KINDS:
        kind = "TensorFlow"
    if isinstance(model, ExportedModel):
        kind, digest = "PyTorch", model.source_sha256
    hub_files = None
    if isinstance(model, Described) and model.path:
        hub_files = Described(name, b"", model.path, tokenizer=model.tokenizer)
    notes = [*result.notes]
    if is_quantized and _lacks_scales(converted.main, scheme):
        kind, is_quantized = f"partly quantized {kind.split()[-1]}", not has_samples
        notes += [_FILLED_IN, *_rounded_again(converted.main)] * has_samples
    if is_quantized:
        make_ports_integer(converted.main)
    moved = [
        f"{port.name!r} is now {port.layout or 'channels-last'}."
        for port in (*result.inputs, *result.outputs)
        if list(port.order) != sorted(port.order)
    ]
    return Start(
        name,
        kind,
        digest,
        converted,
        is_quantized,
        result.inputs,
        result.outputs,
        (*notes, *moved),
        result.warnings,
        scheme,
        hub_files=hub_files,
    )


def _scheme_of(graph: Graph) -> Scheme:
    """16-bit activations if most of the model's own have 16 bits."""
    widths = [t.dtype.itemsize for op in graph.ops for t in op.outputs if t.is_quantized]
    return (
        Scheme(INT16, symmetric_variables=True) if 2 * widths.count(2) > len(widths) else Scheme()
    )


def _lacks_scales(graph: Graph, scheme: Scheme) -> bool:
    """Whether an operator is float although TFLite has an integer kernel for it."""
    rules = (QUANT_RULES.get(op.kind) for op in graph.ops if computes_in_float(op))
    return any(rule and scheme.variable_type in rule.types for rule in rules)


def _rounded_again(graph: Graph) -> list[str]:
    stored = {op.output: op.inputs[0] for op in graph.ops if op.kind == "DEQUANTIZE"}
    weights = {
        op.name: stored.get(operands.weights(op)) for op in graph.ops if op.kind in kinds.WEIGHTED
    }
    names = [repr(name) for name, x in weights.items() if x and x.is_constant and not grid_of(x)]
    note = "have a zero point, which INT8 kernels lack. They are quantized again, for each channel."
    return [f"the weights of {some(names)} {note}"] if names else []


def _from_tflite(file: Loaded, digest: str, states: AskedStates) -> Start:
    result, model = optimize_file(file)
    is_quantized = model.main.computes_quantized()  # INT8 weights alone leave the arithmetic float
    if not is_quantized:
        _require_kernels(model, file.name)
    if result.exact and not is_quantized:  # but they have kept the rewrites for float from applying
        widened = float_model(model, Loaded(file.name, result.model)).model
        result, model = optimize_file(Loaded(file.name, write_model(widened)))
    notes = settle_states(model, states)
    return Start(
        file.name,
        "quantized TFLite" if is_quantized else "float TFLite",
        digest,
        model,
        is_quantized,
        tuple(map(Port.of, model.main.inputs)),
        tuple(map(Port.of, model.main.outputs)),
        (*result.notes, *notes),
        result.warnings,
        quantized_file=file if is_quantized else None,
    )


def _require_kernels(model: Model, name: str) -> None:
    """The result is checked in LiteRT's reference kernels, which know few custom operators."""
    custom = {op.custom_code: op for op in model.main.ops if op.kind == "CUSTOM"}
    if not custom or _loads(model):
        return
    alone = {
        code: Graph([x for x in dict.fromkeys(op.inputs) if not x.is_constant], op.outputs, [op])
        for code, op in custom.items()
    }
    if lacking := [code for code, graph in alone.items() if not _loads(Model([graph]))]:
        raise NeutronKitError(
            f"{name}: LiteRT cannot run the custom operator{'s' * (len(lacking) > 1)} "
            f"{some(lacking)}, and neither can the NPU. Export the model with builtin operators "
            "only, or build the parts before and after as models of their own."
        )


def _loads(model: Model) -> bool:
    try:
        Session(write_model(model), "reference")
    except InterpreterError:
        return False
    return True


def _hash_folder(folder: Path) -> str:
    """Of a SavedModel's graph and variables, in order of their names."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("saved_model.pb*"), *folder.glob("variables/*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
