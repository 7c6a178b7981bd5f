"""Everything that decides what the quantized model will be."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from neutronkit.graph import Array, Graph, Op, Tensor
from neutronkit.quantizer.calibrate.ranges import Ranges
from neutronkit.quantizer.calibrate.saturation import narrowed
from neutronkit.quantizer.emit.weights import LayerWeights
from neutronkit.quantizer.float_model import computes_in_float, real
from neutronkit.quantizer.options import FLOAT, Options
from neutronkit.quantizer.precision import Override, Overrides, stranded_moves
from neutronkit.tflite.quant_rules import DType


@dataclass(frozen=True, eq=False)
class Plan:
    """Plans never change: an algorithm returns a new one, which keeps the activation tensors."""

    graph: Graph
    """The float graph."""
    options: Options
    observed: Ranges
    """The range that calibration, or an algorithm, chose for each activation."""
    pinned: Ranges = field(default_factory=dict)
    """Ranges that replace the observed ones and stay fixed, such as those of masks."""
    overrides: Overrides = field(default_factory=dict)
    float_ports: frozenset[Tensor] = frozenset()
    """Model inputs and outputs that stay float although the user did not ask for it."""
    layers: dict[Tensor, LayerWeights] = field(default_factory=dict)
    """Weights and biases that were fitted to data, by their operator's output."""
    gains: dict[Tensor, Array] = field(default_factory=dict)
    """What equalization multiplied each channel of a tensor by."""
    tied: tuple[tuple[Tensor, Tensor], ...] = ()
    """Pairs of tensors that get one scale and zero point, such as a state's input and output."""
    fragile_ports: dict[Tensor, str] = field(default_factory=dict)
    """Model inputs and outputs that one scale would ruin, each with the reason."""

    @cached_property
    def exceptions(self) -> Overrides:
        """`overrides`, and the operators that they make it pointless to quantize."""
        floats = {t for t in self.graph.outputs if self.output_type(t) == FLOAT}
        between = Override(FLOAT, "it only moves data between float operators")
        moves = stranded_moves(self.graph, self._precisions(self.overrides), floats)
        return self.overrides | {op.output: between for op in moves}

    @cached_property
    def precisions(self) -> dict[Tensor, DType]:
        return self._precisions(self.exceptions)

    def _precisions(self, overrides: Overrides) -> dict[Tensor, DType]:
        usual = self.options.scheme.variable_type
        outputs = (op.output for op in self.graph.ops if op.outputs and computes_in_float(op))
        return {t: overrides[t].dtype if t in overrides else usual for t in outputs}

    def precision(self, op: Op) -> DType:
        """FLOAT also stands for an operator that has no float tensors, and is left as it is."""
        return self.precisions.get(op.output, FLOAT) if op.outputs else FLOAT

    @cached_property
    def ranges(self) -> Ranges:
        return narrowed(self.graph, self.observed | self.pinned, self.precisions)

    @property
    def levels(self) -> int:
        return self.options.scheme.levels

    def input_type(self, tensor: Tensor) -> DType:
        return self._port_type(tensor, self.options.input_type)

    def output_type(self, tensor: Tensor) -> DType:
        return self._port_type(tensor, self.options.output_type)

    def _port_type(self, tensor: Tensor, asked: DType | None) -> DType:
        if not real([tensor]) or tensor.size == 0 or tensor in self.float_ports:
            return tensor.dtype
        for pair in self.tied:
            if tensor in pair:  # the types that were asked for apply only if they are the same
                if any(port in self.float_ports or port in self.fragile_ports for port in pair):
                    return FLOAT
                asked = (
                    asked if len({self.options.input_type, self.options.output_type}) == 1 else None
                )
        return self.options.scheme.variable_type if asked is None else asked

    def with_overrides(self, overrides: Overrides, float_ports: set[Tensor]) -> "Plan":
        return replace(
            self, overrides=self.overrides | overrides, float_ports=self.float_ports | float_ports
        )
