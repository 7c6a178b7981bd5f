"""A stand-in for NXP's compiler, as a program or as its Python package.

It takes the flags of NXP's article, and writes the outline that its published outputs have: a
NeutronGraph for each run of operators, no real microcode, and the version in the description.
"""

import argparse
import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import numpy as np

from neutronkit.graph import Graph, Model, Op, Tensor
from neutronkit.graph.partition import partition
from neutronkit.tflite import read_model, write_model
from neutronkit.vendor.halving import part_of

VERSION = "3.1.3+0X1e788118"


def convert(
    data,
    target,
    *,
    cpu=(),
    excluded=(),
    crash=(),
    hang=(),
    refuse=(),
    version=VERSION,
    runnable=False,
):
    """`cpu` lists the types that it leaves alone, and the others those that it fails on.

    A `runnable` model carries its operators as its weights, for the stand-in in nxp_runtime.py.
    """
    model = read_model(data)
    source = model.main
    on_npu = {op for op in source.ops if op.kind not in (*cpu, *excluded) and op.output.quant}
    taken = {op.kind for op in on_npu}
    if taken & set(crash):
        os.kill(os.getpid(), signal.SIGSEGV)
    if taken & set(hang):
        time.sleep(600)
    if taken & set(refuse):
        sys.exit("ERROR: Tensor data type invalid!")
    phases = partition(source.ops, on_npu)
    ops = [
        op for p in phases for op in ([_graph_op(p.ops, source, runnable)] if p.on_npu else p.ops)
    ]
    stamp = f"\nConverted with eIQ neutron-converter\nVersion: {version}\nTarget: {target}\n"
    graph = Graph(source.inputs, source.outputs, ops)
    return write_model(Model([graph], model.description + stamp, signatures=model.signatures))


def _graph_op(ops, source, runnable):
    made = [tensor for op in ops for tensor in op.outputs]
    read = dict.fromkeys(t for op in ops for t in op.inputs if not t.is_constant)
    needed = {*source.outputs, *(t for op in source.ops if op not in ops for t in op.inputs)}
    byte = np.dtype(np.uint8)
    blobs = [
        Tensor(f"Neutron{part}", (16,), byte, data=np.zeros(16, byte))
        for part in ("Microcode", "Weights", "Kernels")
    ]
    if runnable:
        carried = write_model(part_of(Model([source]), ops))
        blobs[1].data, blobs[1].shape = np.frombuffer(carried, byte), (len(carried),)
    inputs = [*(tensor for tensor in read if tensor not in made), *blobs]
    outputs = [*(t for t in made if t in needed), Tensor("NeutronScratch", (64,), byte)]
    return Op("CUSTOM", inputs, outputs, custom_code="NeutronGraph")


def write_program(path, **behaviour):
    """An executable that behaves as `convert` does with these arguments."""
    version = behaviour.get("version", VERSION)
    command = shlex.join([sys.executable, "-P", __file__, json.dumps(behaviour)])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = --version ] && echo "eIQ neutron-converter version {version}" && exit\n'
        f'exec {command} "$@"\n'
    )
    path.chmod(0o755)
    return path


def write_package(folder, package="eiq_neutron_sdk", module="neutron_compiler", **behaviour):
    """A package with the calls that NXP's ExecuTorch backend makes, of SDK 3.2.1 if it is new."""
    function = "compileModel" if module == "neutron_compiler" else "convertModel"
    (folder / package).mkdir(parents=True)
    (folder / package / "__init__.py").touch()
    (folder / package / f"{module}.py").write_text(
        "import runpy\n"
        "class Options: fetchConstantsToSRAM, minNumOpsPerGraph = False, 3\n"
        "class CompilationContext: targetOpts, compilationOpts = None, Options()\n"
        "def getNeutronTarget(name): return {'name': name}\n"
        f"def {function}(model, context):\n"
        "    assert type(model) is list\n"
        "    print(vars(context.compilationOpts))\n"
        f"    convert = runpy.run_path({__file__!r})['convert']\n"
        f"    return list(convert(bytes(model), context.targetOpts['name'], **{behaviour!r}))\n"
    )
    (record := folder / f"{package}-3.2.1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 3.2.1\n")
    return folder


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("behaviour", type=json.loads)
    parser.add_argument("--input", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--target", default="mcxn94x")
    parser.add_argument("--exclude-operator-types", default="")
    parser.add_argument("--use-sequencer", action="store_true")
    args = parser.parse_args()
    print("sequencer" * args.use_sequencer, args.exclude_operator_types)
    excluded = args.exclude_operator_types.split(",")
    data = convert(args.input.read_bytes(), args.target, excluded=excluded, **args.behaviour)
    args.output.write_bytes(data)


if __name__ == "__main__":
    main()
