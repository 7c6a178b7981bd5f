"""Lowering a whole graph."""

from neutronkit.compiler.layers import Copy, Layer, Network
from neutronkit.compiler.lower import (  # noqa: F401 - importing registers their lowerings
    elementwise,
    lstm,
    matmul,
    movement,
    reductions,
    resize,
    rows,
    weighted,
)
from neutronkit.compiler.lower.context import LOWERINGS, Context
from neutronkit.compiler.lower.pointwise import Pointwise, is_narrow
from neutronkit.compiler.lower.tables import look_up
from neutronkit.graph import Graph, Links, Tensor


def lower(graph: Graph, reference: str = "litert", *, save_memory: bool = False) -> Network:
    """The layers of one NPU graph, whose operators keep the rules in `targets.rules`.

    `reference` is the runtime to match where runtimes round differently: "litert" or "tflite-2.19".
    `save_memory` spends more layers where that saves memory.
    """
    links, pointwise = Links(graph), Pointwise(graph)
    layers: list[Layer] = []
    for op in graph.ops:
        c = Context(op, links, reference, layers, save_memory)
        if op in pointwise:
            _tabulate(c, pointwise)
        else:
            LOWERINGS[op.kind](c)
    tensors = graph.tensors()
    states = [tensor for tensor in tensors if tensor.is_variable]
    live = _live(layers, {*graph.outputs, *states})
    return Network(live, graph.inputs, graph.outputs, states, frozenset(tensors))


def _tabulate(c: Context, pointwise: Pointwise) -> None:
    y = c.op.output
    pointwise.evaluate(c)
    if c.links.is_output(y) or any(user not in pointwise for user in c.links.users(y)):
        if not is_narrow(y):
            raise c.refusal("a table's result must be quantized", f"{y.dtype} tensor {y.name!r}")
        look_up(c, pointwise.source[y], pointwise.table(y), y)


def _live(layers: list[Layer], needed: set[Tensor]) -> list[Layer]:
    """Drop the layers that nothing reads, such as padding that a convolution took over."""
    live = []
    for layer in reversed(layers):
        if isinstance(layer, Copy):
            reads, writes = [layer.source], [layer.destination]
        else:
            reads, writes = ([o.view for o in side] for side in (layer.inputs, layer.outputs))
        if any(view.tensor in needed for view in writes):
            needed.update(view.tensor for view in reads)
            live.append(layer)
    return live[::-1]
