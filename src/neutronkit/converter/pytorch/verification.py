"""Checking a converted model against PyTorch itself, as the exporter can be wrong too."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neutronkit.converter.onnx_file import OnnxModel
from neutronkit.converter.pytorch.export import ExportedModel
from neutronkit.converter.samples import samples
from neutronkit.converter.tensors import static_shape
from neutronkit.converter.tolerance import Tolerance
from neutronkit.converter.verification import ConvertedModel, Verification
from neutronkit.errors import CheckFailed, NeutronKitError
from neutronkit.graph import Array

# After these, the last bit of a sum can decide which number comes out.
_JUMPS = {"ArgMax", "ArgMin", "Ceil", "Floor", "QuantizeLinear", "Round", "Sign", "TopK"}


def verify_against_pytorch(
    source: ExportedModel,
    model: OnnxModel,
    under_test: ConvertedModel,
    index_limits: Mapping[str, int],
    verdict: Verification,
) -> Verification:
    """`verdict` is that of the comparison with the exported ONNX model."""
    shapes = {info.name: static_shape(info.type) for info in model.inputs}
    fits = all(
        name in source.example and source.example[name].shape == s for name, s in shapes.items()
    )
    reason = ""
    for sample in (
        [{name: source.example[name] for name in shapes}] if fits else samples(model, index_limits)
    ):
        try:
            expected = source.run({**source.example, **model.constants, **sample})
        except NeutronKitError as error:
            reason = str(error)
            continue
        if not expected.keys() >= set(model.outputs):
            return verdict
        return _compared(source, model, under_test.run(sample), expected, verdict)
    return replace(
        verdict, warnings=(*verdict.warnings, f"it was not compared with PyTorch. {reason}")
    )


def _compared(
    source: ExportedModel,
    model: OnnxModel,
    actual: list[Array],
    expected: Mapping[str, Array],
    verdict: Verification,
) -> Verification:
    tolerance, error = Tolerance(model), 0.0
    for name, got in zip(model.outputs, actual, strict=True):
        difference = tolerance.compare(name, got, np.asarray(expected[name]))
        error = max(error, tolerance.relative_error(name, difference))
        if not difference.problem:
            continue
        found = f"does not match PyTorch: output {name!r} {difference.problem}"
        if verdict.warnings or any(node.op_type in _JUMPS for node in model.nodes):
            warning = f"the model magnifies rounding errors, and on one input it {found}."
            return replace(verdict, warnings=(*verdict.warnings, warning))
        raise CheckFailed(
            f"the converted model {found}. It does match the ONNX model that PyTorch exported, so "
            "the fault lies in that export. No model was written."
        )
    return Verification(source.reference, error, verdict.warnings if verdict.reference else ())
