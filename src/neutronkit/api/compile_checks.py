"""Checks before and after compiling."""

import numpy as np

from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.files import Loaded
from neutronkit.graph import Array, Model
from neutronkit.microcode.graph_op import CUSTOM_CODE
from neutronkit.runtime.nxp_files import is_nxp_graph
from neutronkit.targets.rules import load_problems
from neutronkit.tflite import Session

_ORIGINAL = "Give the quantized model that it came from."


def admit(model: Model, name: str) -> None:
    """Refuse a model that cannot be compiled to any good."""
    ops = [op for graph in model.graphs for op in graph.ops]
    if any(op.custom_code == CUSTOM_CODE for op in ops):
        raise NeutronKitError(f"{name}: this model is already compiled by neutronkit. {_ORIGINAL}")
    if any(map(is_nxp_graph, ops)):
        raise NeutronKitError(
            f"{name}: this model is already compiled, by NXP's compiler, and only NXP's runtime "
            f"can run its NeutronGraph operators. {_ORIGINAL}"
        )
    problems = [problem for graph in model.graphs for problem in load_problems(graph).items()]
    if problems:
        op, (reason, *_) = problems[0]
        others = f" (the first of {len(problems)} such operators)" * (len(problems) > 1)
        raise NeutronKitError(
            f"{name}: TFLite will not load this model, here or on a board. "
            f"{op.type_name} {op.name!r}{others}: {reason}. {reason.fix}"
        )


def run_imported(source: Loaded, model: Model) -> str:
    admit(model, source.name)  # its messages say more than the interpreter's
    _run(Session(source.data, name=source.name))
    return "the input model ran on a random sample."


def run_generated(source: Loaded, compiled: bytes, reference: str) -> str:
    from neutronkit.runtime.sessions import STALE_BYTE, DelegatedSession

    session = DelegatedSession(Loaded("the compiled model", compiled), fill_memory=STALE_BYTE)
    outputs = _run(session)
    if reference != "litert":
        return f"the compiled model ran, but was not compared: LiteRT rounds unlike {reference}."
    expected = _run(Session(source.data, name=source.name))
    for tensor, ours, theirs in zip(session.outputs, outputs, expected, strict=True):
        if not np.array_equal(ours, theirs, equal_nan=tensor.is_float):
            raise CheckFailed(
                f"{source.name}: the compiled model's output {tensor.name!r} differs from the "
                "reference kernels' on a random sample. Report this as a fault in neutronkit."
            )
    return "the compiled model ran on a random sample, and was bit-exact."


def _run(session: Session) -> list[Array]:
    from neutronkit.datasets import random_dataset

    return session.run(random_dataset(session.inputs, 1)[0].arrays)
