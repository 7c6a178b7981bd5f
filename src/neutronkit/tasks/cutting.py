"""Taking the decoding out of a graph, so that the model ends at its last layers."""

from dataclasses import dataclass, replace
from typing import Any

from neutronkit.graph import (
    Builder,
    Graph,
    Links,
    Model,
    Op,
    Signature,
    Tensor,
    kinds,
    remove_dead_ops,
)
from neutronkit.tasks.heads.find import Head, find_heads
from neutronkit.tasks.heads.tail import session_of, tail_of
from neutronkit.tasks.metadata import without_task
from neutronkit.tasks.portable.detector import Detector
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.task import Task
from neutronkit.tflite import InterpreterError, write_model
from neutronkit.wording import counted


@dataclass(frozen=True)
class Cut:
    model: Model
    task: Task
    """How to read the outputs that the model has now."""
    notes: tuple[str, ...]


def cut(model: Model, task: Task) -> Cut | None:
    """None if there is nothing to cut."""
    if not task.has_head:
        return None
    graph = model.main.copy()
    heads = find_heads(graph, task.size, task.anchors) if task.family and task.size else ()
    if head := next((head for head in heads if head.name == task.family), None):
        task = replace(task, decoder=_end_at_layers(graph, head))
        proof = ", by a decoder proved against it" if head.decodes_boxes else ""
        how = f"the {head.name} head is decoded on the host{proof}"
    elif tail := _end_before_tail(graph):
        task = replace(task, tail=tail)
        how = "the head runs on the host, as a small float model"
    else:
        return None
    remove_dead_ops(graph)
    shorter = without_task(model.with_main(graph))
    shorter.signatures = [Signature.default(graph)]
    # TFLite's own metadata describes the outputs that are gone.
    shorter.metadata.pop("TFLITE_METADATA", None)
    note = f"{how}. The model now has {counted(len(graph.outputs), 'output')}."
    return Cut(shorter, replace(task, has_head=False, output_count=len(graph.outputs)), (note,))


def _end_before_tail(graph: Graph) -> bytes:
    """Cut the tail off, and return it as a model. Empty if it cannot run alone."""
    tail = tail_of(graph)
    if tail is None or not tail.computes or any(map(kinds.has_side_effects, tail.graph.ops)):
        return b""
    try:
        session_of(tail.graph).run(tail.random_inputs(seed=0))
    except InterpreterError:
        return b""
    graph.outputs = tail.cut
    return write_model(Model([tail.graph]))


def _end_at_layers(graph: Graph, head: Head) -> Detector:
    """End the graph at the tensors that the decoder reads. Returns the decoder of those outputs."""
    links, b = Links(graph), Builder(graph)
    outputs: dict[Tensor, int] = {}

    def position(tensor: Tensor) -> int:
        return outputs.setdefault(tensor, len(outputs))

    def exposed(name: str, field: Field) -> Field:
        tensor = head.tensors[field.output]
        layer = links.made_by(tensor, "CONV_2D")
        if layer is None or field.width in (0, field.row_step) or not _can_split(layer):
            return replace(field, output=position(tensor))
        firsts = range(field.offset, tensor.shape[-1], field.row_step)
        channels = [
            at + column * field.column_step for at in firsts for column in range(field.width)
        ]
        part = _split_off_filters(b, layer, channels, name)
        return Field(position(part), 0, field.width, field.width)

    levels = []
    for level in head.cut.levels:
        fields: dict[str, Any] = {n: exposed(n, f) for n, f in level.fields.items()}
        levels.append(replace(level, **fields))
    if (prototypes := head.cut.prototypes) is not None:
        images = head.tensors[prototypes.field.output]
        while retyped := links.made_by(images, "DEQUANTIZE", "QUANTIZE"):
            images = retyped.inputs[0]
        prototypes = replace(prototypes, field=replace(prototypes.field, output=position(images)))
    graph.outputs = list(outputs)
    return replace(head.cut, levels=tuple(levels), prototypes=prototypes)


def _can_split(layer: Op) -> bool:
    data, *constants = layer.inputs
    is_grouped = data.shape[-1] != constants[0].shape[-1]
    return not is_grouped and all(t.is_constant and t.is_float for t in constants)


def _split_off_filters(b: Builder, layer: Op, channels: list[int], name: str) -> Tensor:
    """A convolution with only these filters, so that boxes and scores get separate INT8 scales."""
    b.source = layer.source
    data, *constants = layer.inputs
    taken = [b.constant(t.value[channels], name=f"{t.name}/{name}") for t in constants]
    return b.op("CONV_2D", [data, *taken], name=f"{layer.output.name}/{name}", **layer.options)
