"""From a module, an exported program or a .pt2 file to ONNX."""

import io
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.converter.problems import naming
from neutronkit.converter.pytorch.archive import plain_archive
from neutronkit.converter.pytorch.names import name_after_modules, output_names
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, sha256
from neutronkit.graph import Array
from neutronkit.isolation import may_mute_streams
from neutronkit.progress import task

# For operators that behave differently in training, the position of the argument that says so.
_TRAINING_FLAGS = {"batch_norm": 5, "dropout": 2, "feature_dropout": 2, "alpha_dropout": 2}


@dataclass(frozen=True, kw_only=True)
class Described(Loaded):
    """An ONNX file, and what its source tells of it."""

    notes: tuple[str, ...] = ()
    dimensions: Mapping[str, int] = field(default_factory=dict)
    """Sizes for those of these axes that the file leaves open."""
    tokenizer: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ExportedModel(Described):
    """An ONNX file in memory, and the PyTorch model that it was exported from."""

    run: Callable[[Mapping[str, Array]], dict[str, Array]] = field(repr=False)
    """PyTorch's own outputs for the inputs, both by their names in the ONNX model."""
    example: Mapping[str, Array] = field(repr=False)
    reference: str
    source_sha256: str


def export_file(file: Loaded) -> ExportedModel:
    with naming(file.name):
        archive, torch = plain_archive(file.data), _import_torch()
        with quietly("load the file"):
            program = torch.export.load(io.BytesIO(archive.data))
        return _exported(file.name, program, archive.output_keys, program.module, source=file.data)


def export_object(model: Any, example_inputs: object) -> ExportedModel:
    name, torch = type(model).__name__, _import_torch()
    with naming(name):
        if isinstance(model, torch.export.ExportedProgram):
            arguments, keywords = model.example_inputs or ((), {})
            return _from_call(name, model, model.module(), arguments, keywords, ())
        if example_inputs is None:
            raise NeutronKitError(
                "a PyTorch module needs example_inputs, such as (torch.randn(1, 3, 224, 224),)."
            )
        arguments, keywords = _as_arguments(example_inputs)
        notes = [
            "the module was in training mode. It is converted as after eval()."
        ] * model.training
        with _evaluating(model), quietly("export the module"):
            program = torch.export.export(model, arguments, keywords)
        return _from_call(name, program, model, arguments, keywords, notes)


def _import_torch() -> Any:
    try:
        with task("Loading PyTorch"):
            import_module("onnxscript")
            return import_module("torch")
    except ImportError as error:
        raise NeutronKitError(
            f"converting a PyTorch model needs {error.name}. Install it with "
            "`pip install 'neutronkit[torch]'`."
        ) from None


def _as_arguments(example_inputs: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    torch = sys.modules["torch"]

    def tensor(value: object) -> Any:
        return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value

    if isinstance(example_inputs, Mapping):
        return (), {name: tensor(value) for name, value in example_inputs.items()}
    given = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    return tuple(map(tensor, given)), {}


def _from_call(
    name: str,
    program: Any,
    module: Any,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    notes: Sequence[str],
) -> ExportedModel:
    """The reference is the module itself, which is called in the way that the example was."""
    trees = import_module("torch.utils._pytree")

    def flat_call(*leaves: Any) -> Any:
        positional, named = trees.tree_unflatten(leaves, program.call_spec.in_spec)
        with _evaluating(module):
            return module(*positional, **named)

    leaves = trees.tree_leaves((arguments, keywords))
    keys = program.call_spec.out_spec.context
    return _exported(name, program, keys, lambda: flat_call, leaves=leaves, notes=notes)


def _exported(
    name: str,
    program: Any,
    output_keys: object,
    load_function: Callable[[], Callable[..., Any]],
    *,
    leaves: Sequence[Any] = (),
    notes: Sequence[str] = (),
    source: bytes | None = None,
) -> ExportedModel:
    torch, trees = sys.modules["torch"], import_module("torch.utils._pytree")
    _require_inference_mode(program)
    with quietly("export it to ONNX", program):
        proto = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    name_after_modules(proto.graph, output_names(output_keys, len(proto.graph.output)))
    inputs, outputs = ([x.name for x in side] for side in (proto.graph.input, proto.graph.output))
    specs = program.graph_signature.input_specs
    arguments = [spec.arg for spec in specs if spec.kind.name == "USER_INPUT"]
    # A constant, such as a flag, has a value. The others are the ONNX model's inputs, in order.
    places = [at for at, argument in enumerate(arguments) if not hasattr(argument, "value")]
    names = dict(zip(places, inputs, strict=True))
    example = {
        name: leaves[at] for at, name in names.items() if leaves and torch.is_tensor(leaves[at])
    }

    def run(feed: Mapping[str, Array]) -> dict[str, Array]:
        def argument(at: int) -> Any:
            if at not in names:
                return arguments[at].value
            tensor = torch.from_numpy(np.array(feed[names[at]]))
            return tensor.to(example[names[at]].device) if names[at] in example else tensor

        with quietly("run it"), torch.no_grad():
            results = trees.tree_leaves(load_function()(*map(argument, range(len(arguments)))))
            arrays = [x.cpu().numpy() for x in results if torch.is_tensor(x)]
            return dict(zip(outputs, arrays, strict=True))

    data = proto.SerializeToString()
    return ExportedModel(
        name,
        data,
        run=run,
        example={
            slot: x.numpy(force=True) for slot, x in example.items() if x.dtype != torch.bfloat16
        },
        reference=f"PyTorch {torch.__version__}",
        source_sha256=sha256(source or data),
        notes=tuple(notes),
    )


def _require_inference_mode(program: Any) -> None:
    for node in program.graph.nodes:
        kind = str(node.target).removeprefix("aten.").partition(".")[0].rstrip("_")
        at = _TRAINING_FLAGS.get(kind)
        if at is None or len(node.args) <= at or node.args[at] is not True:
            continue
        # A batch norm that keeps no statistics, or a dropout of 0, is the same in either mode.
        if node.args[3] is not None if kind == "batch_norm" else node.args[1] > 0:
            raise NeutronKitError(
                f"{_spell(node)} is in training mode. Call model.eval() before torch.export.export."
            )


def _spell(node: Any) -> str:
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path]
    return f"{node.target} in " + (
        f"the module {modules[-1]!r}" if modules else "the model's forward"
    )


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """The user's module is left in the mode that it had."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


@contextmanager
def quietly(goal: str, program: Any = None) -> Iterator[None]:
    """PyTorch prints a great deal, and its errors run to pages."""
    try:
        with task(f"PyTorch: {goal}"), _muted() if may_mute_streams() else nullcontext():
            yield
    except (MemoryError, NeutronKitError):
        raise
    except Exception as error:  # the user's own forward may raise anything
        raise NeutronKitError(f"PyTorch cannot {goal}: {_cause(error, program)}") from error


@contextmanager
def _muted() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled)


def _cause(error: BaseException, program: Any) -> str:
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    lines = re.sub(r"\x1b\[\d+m", "", str(chain[-1])).strip().splitlines() or [""]
    cause = f"{type(chain[-1]).__name__}: {lines[0][:300].rstrip('.')}."
    if "DataDependent" in type(chain[-1]).__name__:
        return f"its forward branches on the values of a tensor. Use torch.where instead. {cause}"
    # The operator in the message may be a part of the user's, as cholesky_ex is of cholesky.
    named = re.search(r"op='(\w+\.\w+)'", lines[0])
    for node in program.graph.nodes if program else ():
        kind = str(node.target).rpartition(".")[0]
        if named and node.op == "call_function" and kind and f"{named[1]}_".startswith(f"{kind}_"):
            return f"it stops at {_spell(node)}. {cause}"
    return cause
