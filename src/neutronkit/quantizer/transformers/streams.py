"""Finding residual streams: the sums that normalizations read, and what connects them."""

import math
from dataclasses import dataclass, field

from neutronkit.graph import Graph, Links, Op, Tensor, kinds
from neutronkit.quantizer.float_model import computed
from neutronkit.quantizer.patterns.norms import Norm

SELECTIONS = ("SLICE", "STRIDED_SLICE", "GATHER", "TRANSPOSE")
_COMBINATIONS = ("CONCATENATION", "MEAN", "TILE", "BROADCAST_TO")


@dataclass(eq=False)
class Stream:
    """A pre-norm model has one long stream. A post-norm model has a short one for each norm."""

    width: int
    norms: list[Norm] = field(default_factory=list)
    sums: list[Tensor] = field(default_factory=list)
    """The tensors that are stored: what norms read, and what the stream branches at."""
    is_closed: bool = True
    """Whether only norms read it, which see neither a token's size nor, most often, its mean."""
    is_chain: bool = True
    """Whether each sum only adds to the one before, token for token."""


def find_streams(graph: Graph, norms: list[Norm]) -> list[Stream]:
    links = Links(graph)
    owners = _stream_of_each_tensor(links, norms)
    inside_norms = {op for norm in norms for op in norm.ops}
    read = {norm.input for norm in norms}
    carried: set[Tensor] = set()  # what depends on a stored sum, within its stream
    for tensor in (t for t in graph.tensors() if t in owners):
        stream, op = owners[tensor], links.producer(tensor)
        parts = [t for t in _parts(links, tensor, stream.width) if t in carried]
        if op and parts:
            carried.add(tensor)
            stream.is_chain &= op.kind not in _COMBINATIONS and len(parts) == 1
        users = [user for user in links.users(tensor) if user not in inside_norms]
        leaves = links.is_output(tensor) or any(
            stream not in map(owners.get, user.outputs) for user in users
        )
        if tensor in read or (parts and leaves and tensor.shape[-1] == stream.width):
            carried.add(tensor)
            stream.sums.append(tensor)
        stream.is_closed &= not (leaves and tensor in carried)
    return list(dict.fromkeys(owners[norm.input] for norm in norms))


def _stream_of_each_tensor(links: Links, norms: list[Norm]) -> dict[Tensor, Stream]:
    """Walk back from each norm through sums and moves. Walks that meet are in one stream."""
    owners: dict[Tensor, Stream] = {}
    for norm in norms:
        stream, pending = Stream(norm.input.shape[-1], [norm]), [norm.input]
        while pending:
            tensor = pending.pop()
            if tensor not in owners:
                owners[tensor] = stream
                pending += _parts(links, tensor, stream.width)
            elif (other := owners[tensor]) is not stream and other.width == stream.width:
                other.norms += stream.norms
                owners |= {t: other for t, owner in owners.items() if owner is stream}
                stream = other
            elif tensor is norm.input:
                owners[tensor] = stream  # a norm of another width had only passed through it
    return owners


def _parts(links: Links, tensor: Tensor, width: int) -> list[Tensor]:
    op = links.producer(tensor)
    return computed(op.inputs) if op and (is_sum(op, width) or moves_tokens(op, width)) else []


def is_sum(op: Op, width: int) -> bool:
    if op.kind != "ADD" or op.activation != "NONE" or op.output.shape[-1] != width:
        return False
    return all(tensor.is_constant or tensor.shape == op.output.shape for tensor in op.inputs)


def moves_tokens(op: Op, width: int) -> bool:
    """Whether it moves or averages whole tokens, so that it commutes with a change of basis."""
    if op.kind in kinds.RESHAPES:
        return True
    if op.kind not in (*SELECTIONS, *_COMBINATIONS) or op.activation != "NONE":
        return False
    if not all(tensor.is_constant or tensor.is_float for tensor in op.inputs):
        return False  # a look-up
    if op.kind == "STRIDED_SLICE" and min(op.inputs[3].ints()) < 0:
        return False
    return op.output.size % width == 0 and _keeps(op, width)


def _keeps(op: Op, width: int) -> bool:
    """Whether the last axes that the operator leaves alone hold whole tokens."""
    x, y = op.inputs[0], op.output
    touched = [-1]
    if op.kind == "TRANSPOSE":
        touched += [at for at, axis in enumerate(op.inputs[1].ints()) if at != axis]
    elif op.kind in ("GATHER", "CONCATENATION"):
        touched.append(op.options["axis"] % x.rank)
    elif op.kind == "MEAN":
        touched += [axis % x.rank for axis in op.inputs[1].ints()]
    else:
        pairs = zip(range(x.rank - 1, -1, -1), reversed(y.shape), strict=False)
        touched += [axis for axis, size in pairs if x.shape[axis] != size]
    return math.prod(x.shape[max(touched) + 1 :]) % width == 0
