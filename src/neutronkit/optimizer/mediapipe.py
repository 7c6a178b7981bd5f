"""MediaPipe's own operators, as the builtin ones that every TFLite runtime has."""

import struct

from neutronkit.graph import Editor, Graph, Op, Replacement, Skip, rewrite, rewrites

_TRANSPOSED_CONVOLUTION = "Convolution2DTransposeBias"
_OPTIONS = struct.Struct("<3i")  # TfLiteTransposeConvParams: padding, and the two strides
_PADDINGS = {1: "SAME", 2: "VALID"}


def use_builtin_operators(graph: Graph) -> bool:
    """Rewrite `graph` in place, and return whether that changed it."""
    has_any = any(op.custom_code == _TRANSPOSED_CONVOLUTION for op in graph.ops)
    return has_any and bool(rewrite(graph, [use_builtin_transposed_convolution], shapes=False))


@rewrites("CUSTOM")
def use_builtin_transposed_convolution(editor: Editor, op: Op) -> Replacement:
    """MediaPipe's is from before TRANSPOSE_CONV took a bias. The arithmetic is the same."""
    if op.custom_code != _TRANSPOSED_CONVOLUTION:
        return Skip("another custom operator")
    ranks = [tensor.rank for tensor in (*op.inputs, *op.outputs)]
    if ranks != [4, 4, 1, 4] or len(op.custom_options) < _OPTIONS.size or not op.output.is_float:
        return Skip("its operands are not those that MediaPipe's kernel takes")
    padding, stride_w, stride_h = _OPTIONS.unpack_from(op.custom_options)
    if padding not in _PADDINGS or min(stride_w, stride_h) < 1:
        return Skip("its options are not those that MediaPipe's kernel takes")
    x, weights, bias = op.inputs
    return editor.op(
        "TRANSPOSE_CONV",
        [editor.ints(op.output.shape), weights, x, bias],
        padding=_PADDINGS[padding],
        stride_w=stride_w,
        stride_h=stride_h,
    )
