"""Going from integers to integers directly, where the emitted graph would pass through float."""

from neutronkit.graph import Editor, Graph, Op, Quant, Replacement, Skip, Tensor, rewrite, rewrites
from neutronkit.tflite.quant_rules import INT8, INT16, UINT8


def skip_float_detours(graph: Graph) -> None:
    converted = {op.output for op in graph.ops if op.kind in ("DEQUANTIZE", "CAST")}
    if any(op.kind == "QUANTIZE" and op.inputs[0] in converted for op in graph.ops):
        rewrite(graph, [_requantize, _cast_to_integers], shapes=False)


@rewrites("QUANTIZE")
def _requantize(editor: Editor, op: Op) -> Replacement:
    before = editor.made_by(op.inputs[0], "DEQUANTIZE")
    if before is None or before.inputs[0].quant is None or before.inputs[0].quant.per_channel:
        return Skip("its input was not quantized with one scale")
    return _converted(editor, before.inputs[0], op.output)


@rewrites("QUANTIZE")
def _cast_to_integers(editor: Editor, op: Op) -> Replacement:
    cast, result = editor.made_by(op.inputs[0], "CAST"), op.output
    if cast is None or not cast.output.is_float or result.quant is None or result.dtype == UINT8:
        return Skip("not a cast to float, and then to a signed type")
    if cast.inputs[0].dtype != bool:
        return Skip("a cast of integers would wrap around, where QUANTIZE saturates")
    editor.source = cast.name
    integers = editor.op("CAST", cast.inputs, dtype=INT8, quant=Quant.of(1.0))
    return _converted(editor, integers, result)


def _converted(editor: Editor, source: Tensor, like: Tensor) -> Replacement:
    if (source.dtype, source.quant) == (like.dtype, like.quant):
        return source
    if {source.dtype, like.dtype} == {INT16, UINT8}:
        return Skip("no kernel goes straight between these types")
    return editor.op("QUANTIZE", [source], dtype=like.dtype, quant=like.quant)
