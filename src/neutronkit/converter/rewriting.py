"""The rewrites that follow the lowering."""

from neutronkit.converter.options import ConvertOptions
from neutronkit.converter.qdq import fold_qdq, has_qdq
from neutronkit.graph import Graph
from neutronkit.optimizer import optimize
from neutronkit.optimizer.old_tflite import fit_old_tflite


def rewrite_converted(graph: Graph, options: ConvertOptions) -> list[str]:
    """Rewrite `graph` in place, and return notes for the user."""
    if options.qdq_aware and has_qdq(graph):
        notes = fold_qdq(graph, options.will_calibrate)
        fit_old_tflite(graph, exact=False)
        return notes
    optimize(graph, exact=False)
    return []
