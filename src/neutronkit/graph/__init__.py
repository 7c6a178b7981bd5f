"""The intermediate representation, and the tools to build, check and rewrite it."""

from neutronkit.graph import kinds
from neutronkit.graph.builder import Builder
from neutronkit.graph.ir import (
    ABSENT,
    OTHER,
    Array,
    Graph,
    Model,
    Op,
    Quant,
    Shape,
    Signature,
    Tensor,
)
from neutronkit.graph.links import Links, remove_dead_ops
from neutronkit.graph.port import Port
from neutronkit.graph.rewrite import Editor, Replacement, Rule, Skip, rewrite, rewrites
from neutronkit.graph.shapes import ShapeError, inverse, output_shapes, strided_slices
from neutronkit.graph.verify import InvalidGraph, shape_problem, verify
from neutronkit.graph.windows import Window, windows

__all__ = [
    "ABSENT",
    "OTHER",
    "Array",
    "Builder",
    "Editor",
    "Graph",
    "InvalidGraph",
    "Links",
    "Model",
    "Op",
    "Port",
    "Quant",
    "Replacement",
    "Rule",
    "Shape",
    "ShapeError",
    "Signature",
    "Skip",
    "Tensor",
    "Window",
    "inverse",
    "kinds",
    "output_shapes",
    "remove_dead_ops",
    "rewrite",
    "rewrites",
    "shape_problem",
    "strided_slices",
    "verify",
    "windows",
]
