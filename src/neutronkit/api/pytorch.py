"""Letting every command that takes ONNX take PyTorch and hub models too."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from neutronkit.errors import NeutronKitError
from neutronkit.files import Source, name_of, read_source
from neutronkit.model_kind import is_hub_model, model_kind


class PyTorchModel(Protocol):
    """A `torch.nn.Module` or a `torch.export.ExportedProgram`."""

    def named_parameters(self) -> Any: ...


def exported_if_pytorch(
    model: Source | PyTorchModel,
    example_inputs: object = None,
    dimensions: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Source:
    """A PyTorch or hub model as ONNX in memory. Any other model comes back as it is."""
    given: Any = model
    torch = sys.modules.get("torch")  # if nothing has imported it, this is none of its objects
    if torch and isinstance(given, torch.nn.Module | torch.export.ExportedProgram):
        from neutronkit.converter.pytorch.export import export_object

        return export_object(given, example_inputs)
    source: Source = given
    if example_inputs is not None:
        raise NeutronKitError(f"{name_of(source)}: example_inputs are for a PyTorch module.")
    if is_hub_model(source):
        from neutronkit.api.hub import hub_model

        return hub_model(given, dimensions or {}, input_shapes or {})
    kind = model_kind(source)
    if kind == "torch_pickle":
        from neutronkit.converter.pytorch.pickles import refusal_of_pickle

        raise refusal_of_pickle(read_source(source))
    if kind == "torch_export":
        from neutronkit.converter.pytorch.export import export_file

        return export_file(read_source(source))
    return source
