"""Telling the user, in one message, about the file and every node that cannot be converted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from neutronkit.advice import has_flag, if_flag
from neutronkit.converter.node import Node, Unsupported
from neutronkit.converter.options import spell_flag
from neutronkit.converter.registry import CLASSICAL
from neutronkit.errors import NeutronKitError
from neutronkit.wording import counted, shell_words

_DATA_DEPENDENT = "the size of its result depends on the data, and the NPU needs static shapes"
_RANDOM = Unsupported("it draws random numbers", "Make the noise an input of the model.")
_NO_LOWERING = {
    "NonMaxSuppression": Unsupported(
        _DATA_DEPENDENT, "`neutronkit build --task detect` cuts before it, and does it on the host."
    ),
    **dict.fromkeys(
        ("NonZero", "Unique", "Compress"),
        Unsupported(
            _DATA_DEPENDENT, "Use Where with a mask or TopK in its place, or cut before it."
        ),
    ),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "Bernoulli"), _RANDOM),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike", "Multinomial"), _RANDOM),
}


@dataclass(frozen=True)
class Problem:
    node: str
    refusal: Unsupported


def no_lowering(node: Node) -> Unsupported:
    if node.domain == "com.microsoft.nchwc":
        return Unsupported(
            "ONNX Runtime arranged its data for one processor",
            "Give the original model, or optimize it at ORT_ENABLE_EXTENDED or below.",
        )
    if node.kind.startswith((CLASSICAL + "Tree", CLASSICAL + "SVM")):
        return Unsupported(
            "it is no neural network, and has nothing for the NPU to do",
            "Run it on the CPU with ONNX Runtime, or train a network such as MLPClassifier.",
        )
    if node.domain and not node.kind.startswith(CLASSICAL):
        return Unsupported(
            f"it is from the domain {node.domain!r}, not from standard ONNX",
            "Export the model without custom or fused operators, or cut before it with "
            f"{spell_flag('--outputs')}.",
        )
    return _NO_LOWERING.get(node.kind) or Unsupported("there is no conversion for this operator")


def refusal_of(problems: Sequence[Problem], cut: Sequence[str]) -> NeutronKitError:
    """`cut` names the last tensors that could be converted."""
    lines = [f"{counted(len(problems), 'node')} cannot be converted:"]
    after = if_flag("--inputs", " or after it with --inputs")
    general = f"Cut before it with {spell_flag('--outputs')}{after}, or replace it."
    for problem in problems:
        way_out = problem.refusal.way_out or general
        lines.append(f"  {problem.node}: {problem.refusal.reason}. {way_out}")
    if cut and has_flag("--outputs"):
        lines.append(f"To convert everything before that, add: --outputs {shell_words(*cut)}")
    return NeutronKitError("\n".join(lines))


@contextmanager
def naming(file_name: str) -> Iterator[None]:
    """Put the file's name in front of any error."""
    try:
        yield
    except NeutronKitError as error:
        error.args = (f"{file_name}: {error}",)
        raise
    except MemoryError:
        raise NeutronKitError(
            f"{file_name}: there is not enough memory for its tensors. Use a smaller input shape."
        ) from None
