"""A model as a header for C and C++ firmware, with the symbols that NXP's examples use."""

import zlib
from collections.abc import Iterator, Sequence

from neutronkit.firmware.literals import byte_rows, comment, described
from neutronkit.graph import Graph, Op
from neutronkit.microcode.graph_op import CUSTOM_CODE
from neutronkit.targets.micro import lack_of, planned_bytes, reserved_bytes, resolver_method
from neutronkit.version import __version__

_TEMPLATE = """\
// {name}, written by neutronkit.
// Neutron Converter Version: neutronkit {version}
//
{comments}

#ifndef {guard}
#define {guard}

#include <stdint.h>

#if defined(_MSC_VER)
#define NEUTRONKIT_ALIGNED __declspec(align(16))
#else
#define NEUTRONKIT_ALIGNED __attribute__((aligned(16), unused))
#endif

// Tensors and scratch need {needed} bytes. The rest is an allowance for the interpreter.
#define kTensorArenaSize {arena}

NEUTRONKIT_ALIGNED static const uint8_t model_data[] = {{
{data}
}};
NEUTRONKIT_ALIGNED static const unsigned int model_data_len = {size};

#undef NEUTRONKIT_ALIGNED

#endif  // {guard}
"""


def c_header(name: str, model: bytes, graphs: Sequence[Graph], arena_bytes: int) -> str:
    """`graphs` are those of the file `model`, whose tensors and scratch need `arena_bytes`."""
    return _TEMPLATE.format(
        name=comment(name),
        version=__version__,
        comments="\n".join(f"// {comment(line)}".rstrip() for line in _comments(graphs)),
        guard=f"NEUTRONKIT_MODEL_{zlib.crc32(model):08X}_H",
        needed=arena_bytes,
        arena=arena_bytes + reserved_bytes(graphs) - planned_bytes(graphs),
        data=byte_rows(model),
        size=len(model),
    )


def _comments(graphs: Sequence[Graph]) -> Iterator[str]:
    graph, ops = graphs[0], [op for each in graphs for op in each.ops]
    yield from (f"Input {described(tensor)}" for tensor in graph.inputs)
    yield from (f"Output {described(tensor)}" for tensor in graph.outputs)
    calls = dict.fromkeys(filter(None, map(_resolver_call, ops)))
    yield from ("", f"static tflite::MicroMutableOpResolver<{len(calls)}> resolver;", *calls)
    lacking = {op.type_name: why for op in ops if op.kind != "CUSTOM" and (why := lack_of(op))}
    if lacking:
        yield ""
        yield from (f"TFLite Micro cannot run {kind}: {why}." for kind, why in lacking.items())
        yield "`tflite-optimizer --target` rewrites the INT8 model for it."
    if any(op.custom_code == CUSTOM_CODE for op in graph.ops):
        yield ""
        yield f"{CUSTOM_CODE} holds neutronkit's microcode. NXP's driver cannot run it: register"
        yield "a kernel of your own that passes it to the C API of neutronkit's driver."


def _resolver_call(op: Op) -> str | None:
    if method := resolver_method(op):
        return f"resolver.{method}();"
    return f'resolver.AddCustom("{op.custom_code}", &registration);' if op.custom_code else None
