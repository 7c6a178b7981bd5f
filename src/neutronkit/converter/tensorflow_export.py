"""Convert a Keras file, a SavedModel or a frozen graph with TensorFlow's own converter.

    python tensorflow_export.py FOLDER

This script runs in a process of its own, perhaps in another environment, so it imports nothing
from neutronkit. It reads FOLDER/request.json. It writes FOLDER/model.tflite, a random sample with
TensorFlow's outputs for it in FOLDER/sample.npz, and FOLDER/reply.json.
"""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NO_TENSORFLOW = 3  # exit status
FROZEN_GRAPH = "frozen_graph.pb"  # the name that one is given in FOLDER

_NOT_RESULTS = ("Const", "Placeholder", "PlaceholderWithDefault")
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


class Refusal(Exception):
    """The model cannot be converted, for a reason that the user can act on."""


@dataclass
class Network:
    """A model of any format, as a function from a list of tensors to named tensors."""

    inputs: dict[str, tuple[list[int | None] | None, str]]  # name: (shape, dtype)
    call: Callable[[list[Any]], dict[str, Any]]


def load_keras_3(path: Path) -> Any:
    keras = importlib.import_module("keras")

    def without_groups(layer_class: Any) -> Any:
        # Keras 2 stored "groups": 1 for layers that have no such argument in Keras 3.
        def from_config(_: Any, config: dict[str, Any]) -> Any:
            return layer_class.from_config({k: v for k, v in config.items() if k != "groups"})

        return type(layer_class.__name__, (layer_class,), {"from_config": classmethod(from_config)})

    def batch_major(layer_class: Any) -> Any:
        def from_config(_: Any, config: dict[str, Any]) -> Any:
            if config.pop("time_major", False):
                raise ValueError("time-major recurrent layers need Keras 2")
            return layer_class.from_config(config)

        return type(layer_class.__name__, (layer_class,), {"from_config": classmethod(from_config)})

    adapted = {}
    if path.suffix.lower() != ".keras":
        convolutions = "DepthwiseConv1D DepthwiseConv2D Conv1DTranspose Conv2DTranspose"
        for name in convolutions.split():
            adapted[name] = without_groups(getattr(keras.layers, name))
        for name in ("LSTM", "GRU", "SimpleRNN"):
            adapted[name] = batch_major(getattr(keras.layers, name))
    return keras.models.load_model(path, custom_objects=adapted, compile=False)


def load_keras(tf: Any, path: Path) -> Network:
    try:
        model = load_keras_3(path)
    except Exception as error:
        # Keras 2 would run the code in a Lambda layer, which Keras 3 has just refused to do.
        if importlib.util.find_spec("tf_keras") is None or "safe_mode" in str(error):
            raise Refusal(
                f"Keras cannot load it: {summary(error)} If it has custom or Lambda layers, export "
                "it as a SavedModel with model.export(FOLDER) and convert that. If Keras 2 wrote "
                "it, installing tf-keras may help."
            ) from error
        model = importlib.import_module("tf_keras").models.load_model(str(path), compile=False)

    if not getattr(model, "inputs", None):
        raise Refusal(
            "the model does not record its inputs. Export it as a SavedModel with "
            "model.export(FOLDER) and convert that."
        )
    structure = getattr(model, "_inputs_struct", model.inputs)

    def call(values: list[Any]) -> dict[str, Any]:
        outputs = model(tf.nest.pack_sequence_as(structure, values), training=False)
        if isinstance(outputs, dict) and all(map(tf.is_tensor, outputs.values())):
            return dict(outputs)
        flat = tf.nest.flatten(outputs)
        names = list(getattr(model, "output_names", None) or [])
        if len(set(names)) != len(flat):
            names = ["output"] if len(flat) == 1 else [f"output_{i}" for i in range(len(flat))]
        return dict(zip(names, flat, strict=True))

    return Network(
        {x.name.split(":")[0]: (list(x.shape), tf.as_dtype(x.dtype).name) for x in model.inputs},
        call,
    )


def load_saved_model(tf: Any, path: Path) -> Network:
    loaded = tf.saved_model.load(str(path))
    keys = list(loaded.signatures)
    if "serving_default" not in keys and len(keys) != 1:
        raise Refusal(
            f"it has no 'serving_default' signature (found: {', '.join(keys) or 'none'}). "
            "Save it again with the function to convert as signatures=."
        )
    key = "serving_default" if "serving_default" in keys else keys[0]
    specs = dict(sorted(loaded.signatures[key].structured_input_signature[1].items()))

    def call(values: list[Any]) -> dict[str, Any]:
        outputs = loaded.signatures[key](**dict(zip(specs, values, strict=True)))
        return {name: outputs[name] for name in sorted(outputs, key=natural_order)}

    return Network({name: declared_type(spec) for name, spec in specs.items()}, call)


def load_frozen_graph(tf: Any, path: Path, request: dict[str, Any], notes: list[str]) -> Network:
    """A GraphDef of TensorFlow 1. It marks its inputs as placeholders, but not its outputs."""
    definition = tf.compat.v1.GraphDef.FromString(path.read_bytes())

    def imported(constants: Callable[[], dict[str, Any]] = dict) -> Any:
        return tf.compat.v1.wrap_function(
            lambda: tf.import_graph_def(definition, constants(), name=""), []
        )

    graph = imported().graph
    outputs = [tensor_named(graph, name) for name in request["outputs"]] or unread_tensors(graph)
    if not outputs:
        raise Refusal("the graph computes nothing.")
    if len(outputs) > 1 and not request["outputs"]:
        notes.append(
            f"a frozen graph does not name its outputs, so they are all that nothing reads: "
            f"{', '.join(map(short_name, outputs))}. --outputs names others."
        )
    values = {tensor_named(graph, name).ref(): x for name, x in request["values"].items()}
    cuts = [tensor_named(graph, name) for name in request["inputs"]]
    inputs = cuts + placeholders(graph, outputs, {*values, *(x.ref() for x in cuts)})
    for switch in (x for x in inputs if x.dtype == tf.bool or x.shape.rank == 0):
        raise Refusal(
            f"input '{short_name(switch)}' is a setting, such as whether to train. Give its value, "
            f"as in --set-input-value {short_name(switch)}:{int(switch.dtype.is_floating)}."
        )
    whole = imported(lambda: {x.deref().name: constant(tf, x.deref(), values[x]) for x in values})
    function = whole.prune([x.name for x in inputs], [y.name for y in outputs])
    return Network(
        {short_name(x): declared_type(x) for x in inputs},
        lambda given: dict(zip(map(short_name, outputs), function(*given), strict=True)),
    )


def constant(tf: Any, like: Any, value: Any) -> Any:
    """One number fills the whole tensor."""
    shape = like.shape if like.shape.is_fully_defined() else None
    return tf.cast(tf.constant(value, shape=shape), like.dtype)


def short_name(tensor: Any) -> str:
    return str(tensor.name.removesuffix(":0"))


def tensor_named(graph: Any, name: str) -> Any:
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError):
        names = [op.name for op in graph.get_operations() if op.outputs]
        nearest = ", ".join(difflib.get_close_matches(name, names, cutoff=0))
        raise Refusal(f"it has no tensor '{name}'. The nearest names are: {nearest}.") from None


def unread_tensors(graph: Any) -> list[Any]:
    """The results of the operators that nothing reads, less a batch normalization's statistics."""
    return [
        tensor
        for op in graph.get_operations()
        if op.type not in _NOT_RESULTS and not any(y.consumers() for y in op.outputs)
        for tensor in (op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs)
    ]


def placeholders(graph: Any, outputs: list[Any], known: set[Any]) -> list[Any]:
    """Those that the outputs need besides the `known` tensors, in the order of the file."""
    needed, pending = set(), list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor.ref() not in known and tensor.op not in needed:
            needed.add(tensor.op)
            pending += tensor.op.inputs
    if any(op.type in _VARIABLES for op in needed):
        raise Refusal(
            "the graph is not frozen: its weights are in a checkpoint. Freeze it with "
            "tf.compat.v1.graph_util.convert_variables_to_constants."
        )
    ops = graph.get_operations()
    return [op.outputs[0] for op in ops if op in needed and op.type == "Placeholder"]


def declared_type(tensor: Any) -> tuple[list[int | None] | None, str]:
    return None if tensor.shape.rank is None else tensor.shape.as_list(), tensor.dtype.name


def natural_order(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def static_shapes(
    network: Network, given: dict[str, list[int]], notes: list[str]
) -> dict[str, list[int]]:
    for name in given.keys() - network.inputs.keys():
        raise Refusal(f"it has no input '{name}'. Its inputs are: {', '.join(network.inputs)}.")
    shapes = {}
    for name, (declared, _) in network.inputs.items():
        if name in given:
            shapes[name] = given[name]
            if declared is not None and (
                len(declared) != len(given[name])
                or any(d not in (None, n) for d, n in zip(declared, given[name], strict=True))
            ):
                raise Refusal(f"input '{name}' has shape {declared}, which {given[name]} is not.")
        elif declared is None or None in declared[1:]:
            axes = ["..."] if declared is None else [declared[0] or 1, *declared[1:]]
            example = ",".join(str(n or "?") for n in axes)
            raise Refusal(
                f"input '{name}' has open axes. Give their sizes with "
                f"--set-input-shape '{name}:({example})'."
            )
        else:
            shapes[name] = [n or 1 for n in declared]
            if None in declared:
                notes.append(f"input '{name}' has an open batch axis, which is set to 1.")
    return shapes


def summary(error: Exception) -> str:
    """The gist of one of TensorFlow's long messages, as a sentence."""
    if missing := sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error)))):
        return f"TFLite has no builtin operator for {', '.join(missing)}."
    text = re.sub(r"<unknown>:0: error: loc\(.*\): ", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return (lines[0][:300].rstrip(".") if lines else type(error).__name__) + "."


def export(tf: Any, folder: Path) -> dict[str, Any]:
    import numpy as np

    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    path = Path(request["model"])
    notes: list[str] = []
    if path.is_dir():
        network = load_saved_model(tf, path)
    elif path.name == FROZEN_GRAPH:
        network = load_frozen_graph(tf, path, request, notes)
    else:
        network = load_keras(tf, path)
    shapes = static_shapes(network, request["shapes"], notes)
    specs = [tf.TensorSpec(shapes[name], dtype) for name, (_, dtype) in network.inputs.items()]

    rng = np.random.default_rng(0)
    sample = [
        (
            rng.uniform(-1, 1, spec.shape) if spec.dtype.is_floating
            else rng.integers(0, 256 if spec.dtype == tf.uint8 else 2, spec.shape)
        ).astype(spec.dtype.as_numpy_dtype)
        for spec in specs
    ]  # fmt: skip
    # Tuples on both sides, and no object to track: only so does TensorFlow keep their order.
    function = tf.function(lambda *xs: tuple(network.call(list(xs)).values()), autograph=False)
    concrete = function.get_concrete_function(*specs)
    before = [np.array(variable) for variable in concrete.variables]
    expected = network.call([tf.constant(x) for x in sample])
    np.savez(folder / "sample.npz", *sample, *(np.asarray(y) for y in expected.values()))

    pairs = list(zip(concrete.variables, before, strict=True))
    if any(np.array(variable).tobytes() != start.tobytes() for variable, start in pairs):
        # TensorFlow keeps states only from a SavedModel. It would freeze them otherwise.
        for variable, start in pairs:
            variable.assign(start)
        owner = tf.Module()
        owner.kept = list(concrete.variables)
        tf.saved_model.save(owner, str(folder / "saved"), concrete)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
        notes.append("the model is stateful. Its states carry over from each run to the next.")
    else:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    if all(shape[:1] == [1] for shape in shapes.values()):
        # A saved loop remembers its open batch, with which it would not convert.
        converter._experimental_default_to_single_batch_in_tensor_list_ops = True
    (folder / "model.tflite").write_bytes(converter.convert())
    return {
        "inputs": list(network.inputs),
        "outputs": list(expected),
        "notes": notes,
        "version": tf.__version__,
    }


def main(folder: Path) -> int:
    if importlib.util.find_spec("tensorflow") is None:
        return NO_TENSORFLOW
    try:
        reply = export(importlib.import_module("tensorflow"), folder)
    except Refusal as refusal:
        reply = {"error": str(refusal)}
    except Exception as error:  # TensorFlow raises every type there is
        reply = {"error": f"TensorFlow cannot convert it: {summary(error)}"}
    (folder / "reply.json").write_text(json.dumps(reply), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
