"""A .tflite file as the runtime sees it: its NPU graphs, and the operators between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, Source, read_source
from neutronkit.graph import Model, Op, Tensor
from neutronkit.microcode import Program, decode
from neutronkit.microcode.graph_op import CUSTOM_CODE, METADATA_KEY, LayerMap, decode_layer_maps
from neutronkit.runtime import driver
from neutronkit.runtime.nxp_files import NxpStamp, is_nxp_graph, read_stamp
from neutronkit.tflite import read_indexed


def is_npu_graph(op: Op) -> bool:
    """Ours or NXP's."""
    return op.custom_code == CUSTOM_CODE or is_nxp_graph(op)


@dataclass(frozen=True)
class NpuGraph:
    """One NeutronKitGraph operator."""

    op: Op

    @property
    def name(self) -> str:
        return self.op.inputs[-1].name

    @property
    def code(self) -> bytes:
        return self.op.inputs[-1].value.tobytes()


@dataclass(frozen=True)
class ModelFile:
    file: Loaded
    model: Model
    indices: dict[Tensor, int]
    """Where the interpreter keeps each tensor."""

    @classmethod
    def written_from(cls, model: Model, file: Loaded) -> "ModelFile":
        """Without parsing `file`, which holds `write_model(model)`."""
        return cls(file, model, {tensor: at for at, tensor in enumerate(model.main.tensors())})

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def data(self) -> bytes:
        return self.file.data

    @property
    def stem(self) -> str:
        named = self.file.path or self.name.endswith(".tflite")
        return Path(self.name).stem if named else "model"

    @cached_property
    def graphs(self) -> tuple[NpuGraph, ...]:
        ops = [op for op in self.model.main.ops if op.custom_code == CUSTOM_CODE]
        if not all(op.inputs and op.inputs[-1].is_constant for op in ops):
            raise NeutronKitError(
                f"{self.name}: a {CUSTOM_CODE} operator has no program. Compile the model again."
            )
        return tuple(map(NpuGraph, ops))

    @cached_property
    def cpu_ops(self) -> tuple[Op, ...]:
        return tuple(op for op in self.model.main.ops if not is_npu_graph(op))

    @cached_property
    def nxp(self) -> NxpStamp | None:
        """Set if NXP's compiler made this file."""
        return read_stamp(self.model)

    @property
    def has_nxp_graphs(self) -> bool:
        return any(map(is_nxp_graph, self.model.main.ops))

    @property
    def graph_count(self) -> int:
        """How many NPU graphs it has, ours or NXP's."""
        return len(self.model.main.ops) - len(self.cpu_ops)

    @property
    def has_state(self) -> bool:
        main = self.model.main
        resources = any(op.kind == "ASSIGN_VARIABLE" for op in main.ops)
        return resources or any(tensor.is_variable for tensor in main.tensors())

    def layer_map(self, graph: NpuGraph) -> LayerMap:
        return self._layer_maps.get(graph.name, LayerMap(()))

    def program(self, graph: NpuGraph) -> Program:
        with self._blaming(graph):
            return decode(graph.code)

    def validate(self) -> list[driver.Validated]:
        """Have the driver check every program."""
        results = []
        for graph in self.graphs:
            with self._blaming(graph):
                results.append(driver.validate(graph.code))
        return results

    def wants_profile(self, forced: bool) -> bool:
        """Whether a run should time each job, as --use-profiling asks."""
        if forced and not self.graphs:
            raise NeutronKitError(
                f"{self.name}: there is no NPU graph of ours to trace. Compile the model first."
            )
        return forced or any(self.layer_map(graph).profiling != "off" for graph in self.graphs)

    def refuse_if_nxp(self) -> None:
        if self.has_nxp_graphs:
            sdk = f" (SDK {self.nxp.sdk})" if self.nxp and self.nxp.sdk else ""
            raise NeutronKitError(
                f"{self.name}: NXP's compiler{sdk} made this model. Its NeutronGraph operators "
                "hold NXP's unpublished microcode, which neutronkit cannot execute. Run it on a "
                "board, with `neutron-runner --board HOST` or `benchmark_model --board HOST`. "
                "Here, run the INT8 model that it came from."
            )

    @cached_property
    def _layer_maps(self) -> dict[str, LayerMap]:
        stored = self.model.metadata.get(METADATA_KEY)
        try:
            return decode_layer_maps(stored) if stored else {}
        except NeutronKitError as error:
            raise NeutronKitError(f"{self.name}: {error}") from error

    @contextmanager
    def _blaming(self, graph: NpuGraph) -> Iterator[None]:
        try:
            yield
        except NeutronKitError as error:
            raise NeutronKitError(f"{self.name}: NPU graph {graph.name!r}: {error}") from error


def open_model(source: Source) -> ModelFile:
    file = read_source(source)
    return ModelFile(file, *read_indexed(file))
