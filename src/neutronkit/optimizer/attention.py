"""Attention with fewer operators and transposes."""

from dataclasses import dataclass

import numpy as np

from neutronkit.graph import Array, Editor, Op, Replacement, Skip, Tensor, rewrites
from neutronkit.optimizer.affine import parameters
from neutronkit.optimizer.matching import like, plain_producer, rebuild, reshaped, scalar
from neutronkit.optimizer.moves import chains_to
from neutronkit.optimizer.shuffle import Shuffle


@dataclass(frozen=True)
class _Projection:
    """A float FULLY_CONNECTED layer whose result is only moved, and then used once."""

    layer: Op
    weights: Array
    bias: Array
    shuffle: Shuffle

    @property
    def strength(self) -> float:
        """The largest output to expect from inputs of unit variance."""
        return float((3 * np.linalg.norm(self.weights, axis=1) + np.abs(self.bias)).max())


def _projection(editor: Editor, tensor: Tensor) -> _Projection | None:
    start, shuffle = tensor, Shuffle.of([tensor.size], [0])
    for chain in chains_to(editor, tensor):
        if not editor.only_user(start):
            return None
        start, shuffle = chain.start, chain.shuffle
    layer = plain_producer(editor, start, "FULLY_CONNECTED")
    found = parameters(layer) if layer else None
    return _Projection(layer, *found, shuffle) if layer and found else None


@rewrites("MUL")
def scale_before_matmul(editor: Editor, op: Op) -> Replacement:
    """(q k) * s is (q * s) k, where the factor goes on into the weights that make q."""
    product, factor = plain_producer(editor, op.inputs[0], "BATCH_MATMUL"), op.inputs[1]
    if product is None or factor.size != 1 or not scalar(factor) or op.activation != "NONE":
        return Skip("not a product times a number")
    if product.output.shape != op.output.shape or product.inputs[0] is product.inputs[1]:
        return Skip("the factor cannot go to one side")
    for index, operand in enumerate(product.inputs):
        if _projection(editor, operand):
            inputs = list(product.inputs)
            inputs[index] = editor.op("MUL", [operand, reshaped(editor, factor, ())])
            return rebuild(editor, product, inputs)
    return Skip("no weights to take the factor")


@rewrites("BATCH_MATMUL")
def project_queries_with_keys(editor: Editor, op: Op) -> Replacement:
    """Make queries and keys in one layer, and bring the heads of both forward in one TRANSPOSE."""
    queries, keys = (_projection(editor, tensor) for tensor in op.inputs)
    if not queries or not keys or queries.layer is keys.layer or op.options["adj_x"]:
        return Skip("not a product of two projections")
    x = queries.layer.inputs[0]
    if keys.layer.inputs[0] is not x or queries.weights.shape != keys.weights.shape:
        return Skip("not self-attention")
    tokens, depth = op.inputs[0].shape[-2:]
    heads, rows = len(keys.bias) // depth, keys.layer.output.size // len(keys.bias)
    split = (rows // tokens, tokens, heads, depth)
    key_order = (0, 2, 1, 3) if op.options["adj_y"] else (0, 2, 3, 1)
    if (
        (queries.shuffle, keys.shuffle)
        != (Shuffle.of(split, (0, 2, 1, 3)), Shuffle.of(split, key_order))
        or not queries.shuffle.moves_data
        or op.output.shape[-2:] != (tokens, tokens)
        or op.inputs[0].shape[:-2] != op.inputs[1].shape[:-2]
    ):
        return Skip("the projections are not split into heads")

    # They will share a quantization scale, so give them one size. Their product stays the same.
    sized = queries.strength > 0 and keys.strength > 0
    factor = (keys.strength / queries.strength) ** 0.5 if sized else 1.0
    weights = np.concatenate([queries.weights * factor, keys.weights / factor])
    bias = np.concatenate([queries.bias * factor, keys.bias / factor])
    layer = queries.layer
    constants = [like(editor, layer.inputs[1], weights), like(editor, layer.input(2), bias)]
    both = editor.reshape(rebuild(editor, layer, [x, *constants]), (*split[:2], 2 * heads, depth))
    halves = editor.multi_op(
        "SPLIT", [editor.ints(1), editor.transpose(both, (0, 2, 1, 3))], num_splits=2
    )
    return editor.reshape(rebuild(editor, op, halves, adj_y=True), op.output.shape)


def _swapped(editor: Editor, x: Tensor, axis: int) -> Tensor:
    """With this axis and the last exchanged."""
    order = list(range(x.rank))
    order[axis], order[-1] = order[-1], order[axis]
    return editor.transpose(x, order)


@rewrites("BATCH_MATMUL")
def put_probabilities_first(editor: Editor, op: Op) -> Replacement:
    """v p' is (p v')'. Attention in convolutional networks, such as YOLO11, is written so."""
    values, probabilities = op.inputs
    if not op.options["adj_y"] or not editor.made_by(
        editor.before_reshapes(probabilities), "SOFTMAX"
    ):
        return Skip("the second operand is not transposed probabilities")
    if editor.made_by(editor.before_reshapes(values), "SOFTMAX"):
        return Skip("both operands are probabilities")
    flags = {"adj_x": False, "adj_y": not op.options["adj_x"]}
    return _swapped(editor, rebuild(editor, op, [probabilities, values], **flags), -2)


@rewrites("BATCH_MATMUL")
def join_columns(editor: Editor, op: Op) -> Replacement:
    """onnx2tf may leave a matrix as a batch of single columns, which all meet the same matrix."""
    a, b = op.inputs
    if a.rank != b.rank or b.shape[-1] != 1 or op.options["adj_y"]:
        return Skip("not a batch of columns")
    axes = [axis for axis in range(b.rank - 2) if a.shape[axis] == 1 < b.shape[axis]]
    if not axes:
        return Skip("each column has a matrix of its own")
    return _swapped(editor, rebuild(editor, op, [a, _swapped(editor, b, axes[0])]), axes[0])
