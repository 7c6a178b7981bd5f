"""Ultralytics' RT-DETR. Its boxes are refined layer by layer, so its metadata names the head."""

import re
from dataclasses import replace

from neutronkit.datasets import Preprocessing
from neutronkit.graph import Graph
from neutronkit.tasks.exporter_metadata import Stated
from neutronkit.tasks.heads.decoded import decoded_level, in_one_output
from neutronkit.tasks.heads.tail import tail_of
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import Detector, Scoring
from neutronkit.tasks.portable.results import Size

NAME = "RT-DETR"
PREPROCESSING = Preprocessing(resize="stretch")


def rtdetr_reader(graph: Graph, size: Size, stated: Stated) -> Detector | None:
    """Each row has a box in 0..1, and then every class's score, or else a score and its class."""
    # Older exports have no `head`, and describe the architecture.
    is_rtdetr = re.search("rt-?detr", stated.head or stated.description, re.IGNORECASE)
    if not (stated.is_ultralytics and is_rtdetr and (tail := tail_of(graph))):
        return None
    columns = {"box": 4, "scores": graph.outputs[0].shape[-1] - 4}
    if "TOPK_V2" in tail.graph.type_counts():
        columns = {"box": 4, "scores": 1, "label": 1}
    for rows, fields in in_one_output(graph.outputs[:1], columns):
        level = decoded_level(rows, size, fields)
        reader = Detector((level,), BoxCoding("centre"), Scoring(), needs_nms=False)
        return replace(reader, label_count=len(stated.names) or None)
    return None
