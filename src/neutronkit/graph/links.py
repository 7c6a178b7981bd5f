"""Who writes and who reads each tensor."""

from collections import defaultdict
from collections.abc import Sequence

from neutronkit.graph.ir import Graph, Op, Tensor
from neutronkit.graph.kinds import RESHAPES, has_side_effects


class Links:
    """An index of a graph as it was when this was made. `link` and `unlink` keep it current."""

    def __init__(self, graph: Graph) -> None:
        self._outputs = set(graph.outputs)
        self._producer: dict[Tensor, Op] = {}
        self._users: dict[Tensor, dict[Op, None]] = defaultdict(dict)  # ordered sets
        for op in graph.ops:
            self.link(op)

    def producer(self, tensor: Tensor) -> Op | None:
        return self._producer.get(tensor)

    def made_by(self, tensor: Tensor, *kinds: str) -> Op | None:
        """The tensor's producer, if it is of one of these kinds."""
        op = self._producer.get(tensor)
        return op if op is not None and op.kind in kinds else None

    def before_reshapes(self, tensor: Tensor) -> Tensor:
        """The tensor that this one is only reshaped from, or else itself."""
        while reshape := self.made_by(tensor, *RESHAPES):
            tensor = reshape.inputs[0]
        return tensor

    def users(self, tensor: Tensor) -> list[Op]:
        return list(self._users.get(tensor, ()))

    def only_user(self, tensor: Tensor) -> Op | None:
        """The one operator that reads the tensor, if nothing else does, not even the caller."""
        users = self._users.get(tensor, ())
        return next(iter(users)) if len(users) == 1 and tensor not in self._outputs else None

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def is_used(self, tensor: Tensor) -> bool:
        return bool(self._users.get(tensor)) or tensor in self._outputs

    def link(self, op: Op) -> None:
        for tensor in op.inputs:
            self._users[tensor][op] = None
        for tensor in op.outputs:
            self._producer[tensor] = op

    def unlink(self, op: Op) -> None:
        for tensor in set(op.inputs):
            del self._users[tensor][op]
            if not self._users[tensor]:
                del self._users[tensor]  # lets replaced weights be freed
        for tensor in op.outputs:
            if self._producer.get(tensor) is op:
                del self._producer[tensor]


def remove_dead_ops(graph: Graph) -> None:
    """Drop the operators that no output depends on."""
    needed, live = set(graph.outputs), []
    for op in reversed(graph.ops):
        if has_side_effects(op) or not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            live.append(op)
    graph.ops = live[::-1]


def subgraph(ops: Sequence[Op], links: Links) -> Graph:
    """Some operators of a graph. What they need becomes inputs, and what others need outputs."""
    members = set(ops)
    read = dict.fromkeys(t for op in ops for t in op.inputs if not (t.is_constant or t.is_variable))
    outputs = [
        tensor
        for op in ops
        for tensor in op.outputs
        if links.is_output(tensor) or not members.issuperset(links.users(tensor))
    ]
    # An operator that only updates its state still needs somewhere to write.
    inputs = [tensor for tensor in read if links.producer(tensor) not in members]
    return Graph(inputs, outputs or list(ops[-1].outputs), list(ops))
