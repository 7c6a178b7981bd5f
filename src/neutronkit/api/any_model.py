"""Opening two models of any kind, so that they take the same samples."""

from dataclasses import dataclass, replace
from typing import Any

from neutronkit import tasks
from neutronkit.api.pytorch import exported_if_pytorch
from neutronkit.evaluation.probe import fast_session
from neutronkit.files import Loaded, Source, name_of, read_source
from neutronkit.graph import Graph, Tensor
from neutronkit.graph.states import AskedStates, recorded_states
from neutronkit.model_kind import TENSORFLOW_KINDS, is_hub_model, model_kind
from neutronkit.optimizer.batch import with_batch_of_one
from neutronkit.runtime.model_file import open_model
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.tflite import Session, read_model, write_model


@dataclass(frozen=True)
class Runnable:
    file: Loaded
    """In TFLite's format."""
    session: Session
    is_compiled: bool = False
    is_quantized: bool = False
    notes: tuple[str, ...] = ()


def open_pair(
    first: Source, second: Source, states: AskedStates = None
) -> tuple[Runnable, Runnable]:
    """A model that must be converted takes the sizes and the layout of one that need not be."""
    a, b = _as_tflite(first), _as_tflite(second)
    a = a or _converted(first, b, states)
    b = b or _converted(second, a, states)
    a, b = _with_batch_of(b, a), _with_batch_of(a, b)
    return _beside(a, b), _beside(b, a)


def _with_batch_of(other: Runnable, model: Runnable) -> Runnable:
    """`build` makes a model with a fixed batch take one sample, so its original must too."""
    ours, theirs = ({t.shape[:1] for t in each.session.inputs} for each in (model, other))
    if theirs != {(1,)} or ours == theirs:
        return model
    single, notes = with_batch_of_one(read_model(model.file))
    file = replace(model.file, data=write_model(single))
    return _uncompiled(file, single.main, *model.notes) if notes else model


def _beside(model: Runnable, other: Runnable) -> Runnable:
    """A compiled model rounds as the reference kernels do, so its original must run in those."""
    if not other.is_compiled or model.is_compiled or not model.is_quantized:
        return model
    return replace(model, session=Session(model.file.data, "reference", name=model.file.name))


def _as_tflite(source: Source) -> Runnable | None:
    if is_hub_model(source) or model_kind(source) in TENSORFLOW_KINDS:
        return None
    file = read_source(source)
    if model_kind(file) not in ("tflite", "unknown"):
        return None
    opened = open_model(file)
    opened.refuse_if_nxp()
    if opened.graphs:
        return Runnable(file, DelegatedSession(opened), is_compiled=True)
    return _uncompiled(file, opened.model.main)


def _converted(source: Source, like: Runnable | None, states: AskedStates) -> Runnable:
    from neutronkit.api.convert import convert  # two TFLite models need no ONNX

    if like and states is None:
        states = recorded_states(read_model(like.file))
    if like and is_hub_model(source):
        tokens = {"sequence_length": like.session.inputs[0].shape[-1]}
        source = exported_if_pytorch(source, dimensions=tokens)
    if like is None or model_kind(source) not in ("onnx", "unknown"):
        result = convert(source, states=states)
    else:
        outputs = _outputs_like(source, like)
        result = convert(
            source, states=states, outputs=outputs, **_onnx_interface(source, like.session.inputs)
        )
    name = name_of(source)
    checked = (
        f"agrees with {result.verified_against}" if result.verified_against else "is unverified"
    )
    note = f"{name} runs as its conversion to TFLite, which {checked}."
    return _uncompiled(Loaded(name, result.model), read_model(result.model).main, note)


def _outputs_like(source: Source, like: Runnable) -> tuple[str, ...]:
    """Where to end a model with NMS, if its twin was built without that."""
    outputs = tasks.outputs_before_nms(source)
    task = tasks.read_task(read_model(like.file)) if outputs else None
    return outputs if task and task.gives is tasks.Detections and not task.has_head else ()


def _uncompiled(file: Loaded, graph: Graph, *notes: str) -> Runnable:
    quantized = graph.computes_quantized()
    return Runnable(file, fast_session(file.data, file.name), is_quantized=quantized, notes=notes)


def _onnx_interface(source: Source, ports: list[Tensor]) -> dict[str, Any]:
    """The arguments with which `convert` gives these inputs, if any do."""
    from neutronkit.converter.onnx_file import read_onnx
    from neutronkit.converter.problems import naming

    file = read_source(source)
    with naming(file.name):
        declared = {
            info.name: [axis.dim_value for axis in info.type.tensor_type.shape.dim]
            for info in read_onnx(file).inputs
        }
    by_name = {port.name: port for port in ports}
    ports = [by_name[name] for name in declared] if set(by_name) == set(declared) else ports
    for keep in (True, False) if len(ports) == len(declared) else ():
        shapes = [p.shape if keep or p.rank < 3 else _channels_first(p.shape) for p in ports]
        shapes = list(map(_with_declared_batch, shapes, declared.values()))
        if all(map(_fits, shapes, declared.values())):
            return {
                "keep_io_format": keep,
                "input_shapes": dict(zip(declared, shapes, strict=True)),
            }
    return {}


def _with_declared_batch(shape: tuple[int, ...], declared: list[int]) -> tuple[int, ...]:
    return (max([1, *declared[:1]]), *shape[1:]) if shape[:1] == (1,) else shape


def _channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[-1], *shape[1:-1])


def _fits(shape: tuple[int, ...], declared: list[int]) -> bool:
    """An open axis is declared as 0 or less."""
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(
        wanted == size or wanted <= 0 for size, wanted in pairs
    )
