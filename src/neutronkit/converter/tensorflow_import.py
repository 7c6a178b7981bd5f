"""Keras files, SavedModels and frozen graphs. TensorFlow converts; we optimize and verify."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.advice import has_flag
from neutronkit.converter import tensorflow_export
from neutronkit.converter.comparison import compare
from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.problems import naming
from neutronkit.converter.result import Converted, ConvertResult
from neutronkit.converter.tensorflow_export import FROZEN_GRAPH, natural_order
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import Source, cause_of, note_input, read_source
from neutronkit.graph import Graph, Model, Port, Signature
from neutronkit.graph.states import settle_states
from neutronkit.isolation import Crash, contained
from neutronkit.model_kind import model_kind, saved_model_folder
from neutronkit.optimizer import optimize
from neutronkit.optimizer.loops.unrolling import MOST_STEPS, unroll_loops
from neutronkit.progress import task
from neutronkit.tflite import InterpreterError, Session, read_model, write_model
from neutronkit.tflite.privacy import remove_private_text

PYTHON_VARIABLE = "NEUTRONKIT_TENSORFLOW_PYTHON"
_NOT_WRITTEN = "No model was written. Export it to ONNX with tf2onnx, and convert that."
_LOOP_WARNING = (
    f"the model has a loop of over {MOST_STEPS} steps, or of a number that the data decides. It "
    "stays float and on the CPU. Convert a shorter sequence, or one step with its states."
)


def convert_tensorflow(source: Source, options: ConvertOptions) -> Converted:
    with tempfile.TemporaryDirectory(prefix="neutronkit-") as scratch:
        folder = Path(scratch)
        path, name = _loadable(source, folder)
        with naming(name):
            if path.name != FROZEN_GRAPH:
                _refuse_edits(options)
            reply = _export(path, options, folder)
            model = _finished(read_model((folder / "model.tflite").read_bytes()), reply)
            state_notes = settle_states(model, options.states)
            remove_private_text(model)
            data = write_model(model)
            error = _verify(data, model, folder) if options.verify else None
    graph = model.main
    result = ConvertResult(
        data,
        tuple(map(Port.of, graph.inputs)),
        tuple(map(Port.of, graph.outputs)),
        graph.type_counts(),
        f"TensorFlow {reply['version']}" if options.verify else None,
        error,
        (*reply["notes"], *_option_notes(options), *state_notes),
        (_LOOP_WARNING,) if any(op.kind == "WHILE" for op in graph.ops) else (),
    )
    return Converted(result, model)


def _refuse_edits(options: ConvertOptions) -> None:
    if options.inputs or options.outputs:
        raise NeutronKitError(
            "only ONNX models and frozen graphs can be cut. In Keras, save the part that you want "
            "as a model of its own."
        )
    if options.input_values:
        raise NeutronKitError(
            "--set-input-value is for ONNX and PyTorch models and frozen graphs. In TensorFlow 2, "
            "save a function that passes the value."
        )


def _loadable(source: Source, folder: Path) -> tuple[Path, str]:
    """A folder, or a file with the extension that Keras goes by, and its name in messages."""
    if saved := saved_model_folder(source):
        for part in (*saved.glob("*.pb*"), *saved.glob("variables/*"), *saved.glob("assets/*")):
            note_input(part)
        return saved.absolute(), str(saved)
    file = read_source(source)
    is_archive = file.data.startswith(b"PK")
    keras_name = "model.keras" if is_archive else "model.h5"
    path = folder / (FROZEN_GRAPH if model_kind(file) == "frozen_graph" else keras_name)
    path.write_bytes(file.data)
    if is_archive:
        _check_archive(path, file.name)
    return path, file.name


def _check_archive(path: Path, name: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise NeutronKitError(
            f"{name}: the archive is truncated or damaged. Copy or export it again."
        ) from None
    if "config.json" not in entries:
        raise NeutronKitError(
            f"{name}: this archive is not a Keras model. Unpack it, and give the model in it."
        )


def _export(path: Path, options: ConvertOptions, folder: Path) -> dict[str, Any]:
    """Run TensorFlow in a child process: it is noisy, and aborts on some models."""
    request = {
        "model": str(path),
        "shapes": {name: list(shape) for name, shape in options.input_shapes.items()},
        "values": {name: np.asarray(x).tolist() for name, x in options.input_values.items()},
        "inputs": list(options.inputs),
        "outputs": list(options.outputs),
    }
    (folder / "request.json").write_text(json.dumps(request), encoding="utf-8")
    script = shutil.copy(tensorflow_export.__file__, folder)  # or its neighbours shadow modules
    python = os.environ.get(PYTHON_VARIABLE) or sys.executable
    settings = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    try:
        with task("Converting with TensorFlow"):
            child = subprocess.run(
                [python, script, folder],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | settings,
            )
    except OSError as error:
        raise NeutronKitError(
            f"cannot start {python}: {cause_of(error)}. Check {PYTHON_VARIABLE}."
        ) from error
    if child.returncode == tensorflow_export.NO_TENSORFLOW:
        raise NeutronKitError(
            "converting it needs TensorFlow. Install it with "
            f"`pip install 'neutronkit[tensorflow]'`, or set {PYTHON_VARIABLE} to a Python that "
            "has it."
        )
    if child.returncode or not (folder / "reply.json").exists():
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][-300:]
        raise NeutronKitError(
            f"TensorFlow stopped with status {child.returncode} ({last_words or 'no message'}). "
            f"{_NOT_WRITTEN}"
        )
    reply: dict[str, Any] = json.loads((folder / "reply.json").read_text(encoding="utf-8"))
    if "error" in reply:
        raise NeutronKitError(reply["error"])
    return reply


def _finished(model: Model, reply: dict[str, Any]) -> Model:
    """Optimized, and with the names that the inputs and outputs have in TensorFlow."""
    if signature := next((s for s in model.signatures if s.graph == 0), None):
        _restore_order(model.main, signature)
    unroll_loops(model)
    graph = model.main
    optimize(graph, exact=False)
    ports = (*graph.inputs, *graph.outputs)
    for tensor, name in zip(ports, (*reply["inputs"], *reply["outputs"]), strict=True):
        tensor.name = name
    inputs, outputs = (
        {n: at for at, n in enumerate(reply[side])} for side in ("inputs", "outputs")
    )
    model.signatures = [Signature("serving_default", 0, inputs, outputs)]
    return model


def _restore_order(graph: Graph, signature: Signature) -> None:
    """TensorFlow shuffles a stateful model's ports, whose names end in their positions."""
    for ports, places in ((graph.inputs, signature.inputs), (graph.outputs, signature.outputs)):
        ports[:] = [ports[places[key]] for key in sorted(places, key=natural_order)]


def _verify(data: bytes, model: Model, folder: Path) -> float:
    with np.load(folder / "sample.npz") as archive:
        arrays = [archive[f"arr_{index}"] for index in range(len(archive))]
    count = len(model.main.inputs)
    try:
        actual = contained(
            lambda: Session(data, "xnnpack", name="the converted model").run(arrays[:count])
        )
    except (InterpreterError, Crash) as error:
        raise CheckFailed(f"{str(error).rstrip('.')}. {_NOT_WRITTEN}") from error
    worst = 0.0
    for tensor, got, wanted in zip(model.main.outputs, actual, arrays[count:], strict=True):
        difference = compare(got, wanted)
        if difference.problem:
            raise CheckFailed(
                f"the converted model does not match TensorFlow: output {tensor.name!r} "
                f"{difference.problem}. {_NOT_WRITTEN}"
            )
        worst = max(worst, difference.error / (difference.magnitude or 1))
    return worst


def _option_notes(options: ConvertOptions) -> Iterator[str]:
    given = {
        "--no-keep-io-format": not options.keep_io_format,
        "--symbolic-dimension-into-static": options.dimensions,
        "--allow-inputs-stripping": options.strip_unused_inputs,
        "--guarantee-non-negative-indices": options.non_negative_indices,
        "--cast-int64-to-int32": options.int64_to_int32,
    }
    flags = (flag for flag, on in given.items() if on and has_flag(flag))
    return (f"{flag} has no effect on a TensorFlow model." for flag in flags)
