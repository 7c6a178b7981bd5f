"""Everything that decides what the quantized model will be."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from neutronkit.graph import Array, Graph, Op, Tensor
from neutronkit.quantizer.calibrate.histogram import Histogram
from neutronkit.quantizer.calibrate.ranges import Ranges, calibrated, extremes
from neutronkit.quantizer.calibrate.saturation import narrowed
from neutronkit.quantizer.emit.weights import Layer
from neutronkit.quantizer.float_model import computes_in_float, real
from neutronkit.quantizer.options import FLOAT, Options
from neutronkit.quantizer.patterns.masks import bound_masks
from neutronkit.quantizer.precision import Override, Overrides, float_operators, stranded_moves
from neutronkit.tflite.quant_rules import DType


@dataclass(frozen=True, eq=False)
class Plan:
    """Refining a model means making a new plan from an old one. All share their activations."""

    graph: Graph
    """In float."""
    options: Options
    observed: Ranges
    """What calibration chose."""
    pinned: Ranges = field(default_factory=dict)
    """What takes the place of that, in tensors that carry a mask."""
    overrides: Overrides = field(default_factory=dict)
    float_ports: frozenset[Tensor] = frozenset()
    """Model inputs and outputs that stay float although the user did not ask for it."""
    layers: dict[Tensor, Layer] = field(default_factory=dict)
    """Weights and biases that were fitted to data, by their operator's output."""
    gains: dict[Tensor, Array] = field(default_factory=dict)
    """What equalization multiplied each channel of a tensor by."""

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
        return self.options.scheme.variable_type if asked is None else asked

    def with_overrides(self, overrides: Overrides, float_ports: set[Tensor]) -> "Plan":
        return replace(
            self, overrides=self.overrides | overrides, float_ports=self.float_ports | float_ports
        )


def make_plan(graph: Graph, histograms: dict[Tensor, Histogram], options: Options) -> Plan:
    seen = extremes(histograms)
    graph, pinned = bound_masks(graph, seen)
    overrides = float_operators(graph, narrowed(graph, seen | pinned, {}), options)
    return Plan(graph, options, calibrated(histograms, options), pinned, overrides)
