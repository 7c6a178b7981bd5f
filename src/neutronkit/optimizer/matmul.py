"""Matrix products: constant ones become FULLY_CONNECTED, and none needs moves around it."""

from neutronkit.graph import ABSENT, Editor, Op, Replacement, Skip, rewrites
from neutronkit.optimizer.matching import (
    MAX_NPU_RANK,
    is_float32,
    like,
    order_of,
    rebuild,
    sole_producer,
)
from neutronkit.optimizer.old_tflite import needs_two_axes


@rewrites("BATCH_MATMUL")
def multiply_by_weights(editor: Editor, op: Op) -> Replacement:
    x, matrix = op.inputs
    if matrix.data is None or not is_float32(x, matrix) or op.options["adj_x"]:
        return Skip("not a float value times a constant")
    if any(size != 1 for size in matrix.shape[:-2]):
        return Skip("each batch has a matrix of its own")
    data = matrix.data.reshape(matrix.shape[-2:])
    weights = like(editor, matrix, data if op.options["adj_y"] else data.T)
    product = editor.op("FULLY_CONNECTED", [x, weights, ABSENT], keep_num_dims=x.rank != 2)
    return editor.reshape(product, op.output.shape)


@rewrites("BATCH_MATMUL")
def fold_transpose_into_matmul(editor: Editor, op: Op) -> Replacement:
    for index, flag in enumerate(("adj_x", "adj_y")):
        transpose = editor.made_by(op.inputs[index], "TRANSPOSE")
        if transpose and _swaps_last_axes(transpose):
            inputs = list(op.inputs)
            inputs[index] = transpose.inputs[0]
            return rebuild(editor, op, inputs, **{flag: not op.options[flag]})
    return Skip("no operand is transposed")


@rewrites("TRANSPOSE")
def swap_matmul_operands(editor: Editor, op: Op) -> Replacement:
    """The transpose of a b is the product of the transposes of b and a."""
    product = sole_producer(editor, op.inputs[0], "BATCH_MATMUL")
    if product is None or not _swaps_last_axes(op) or any(t.is_constant for t in product.inputs):
        return Skip("not the transpose of a product of two values")
    flags = {"adj_x": not product.options["adj_y"], "adj_y": not product.options["adj_x"]}
    return rebuild(editor, product, product.inputs[::-1], **flags)


def _swaps_last_axes(transpose: Op) -> bool:
    rank = transpose.output.rank
    return order_of(transpose) == [*range(rank - 2), rank - 1, rank - 2]


@rewrites("FULLY_CONNECTED")
def drop_reshape_before_dense(editor: Editor, op: Op) -> Replacement:
    """FULLY_CONNECTED takes any number of leading axes."""
    reshape = editor.made_by(op.inputs[0], "RESHAPE")
    if reshape is None:
        return Skip("does not follow a RESHAPE")
    x = reshape.inputs[0]
    if x.shape[-1:] != op.inputs[1].shape[1:] or not 2 <= x.rank <= MAX_NPU_RANK:
        return Skip("the RESHAPE changes the rows")
    if op.output.rank == 2:
        return rebuild(editor, op, [x, *op.inputs[1:]], keep_num_dims=False)
    if not editor.only_user(reshape.output):
        return Skip("the RESHAPE would stay")
    if needs_two_axes(op):
        return Skip("old versions of TFLite need it")
    product = rebuild(editor, op, [x, *op.inputs[1:]], keep_num_dims=x.rank != 2)
    editor.source = reshape.name
    return editor.reshape(product, op.output.shape)


@rewrites("RESHAPE")
def drop_reshape_after_dense(editor: Editor, op: Op) -> Replacement:
    dense = sole_producer(editor, op.inputs[0], "FULLY_CONNECTED")
    if dense is None or op.output.rank > MAX_NPU_RANK:
        return Skip("does not follow FULLY_CONNECTED")
    x, (units, depth) = dense.inputs[0], dense.inputs[1].shape
    if op.output.shape == (x.size // depth, units):
        return rebuild(editor, dense, dense.inputs, keep_num_dims=False)
    if (
        op.output.shape == (*x.shape[:-1], units)
        and x.shape[-1] == depth
        and not needs_two_axes(dense)
    ):
        return rebuild(editor, dense, dense.inputs, keep_num_dims=True)
    return Skip("FULLY_CONNECTED cannot give this shape")


EXACT_RULES = [drop_reshape_before_dense, drop_reshape_after_dense, fold_transpose_into_matmul]
RULES = [multiply_by_weights, swap_matmul_operands]
