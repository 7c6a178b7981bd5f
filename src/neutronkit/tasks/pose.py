"""Key points. This recognises a model of one subject: several come from a detector."""

from dataclasses import replace

from neutronkit.evaluation.metric import Metric
from neutronkit.graph import Graph
from neutronkit.tasks.heads import simcc
from neutronkit.tasks.portable.decoders import SinglePose
from neutronkit.tasks.registry import Case, Kind, heeded_if
from neutronkit.tasks.scoring.detections import KeypointAP
from neutronkit.tasks.segment import planes_of
from neutronkit.tasks.task import Task


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    if not (blank.size and blank.preprocessing):
        return None
    if bins := simcc.find_simcc(graph, blank.size):
        usual = blank.preprocessing.filled_from(simcc.PREPROCESSING)
        task = replace(blank, name="pose", family=simcc.NAME, preprocessing=usual, decoder=bins)
        return replace(task, assumptions=("the outputs are read as SimCC's bins along x and y.",))
    if len(graph.outputs) != 1:
        return None
    (output,) = graph.outputs
    if output.shape == (1, 1, 17, 3):  # as MoveNet gives COCO's points
        decoder = SinglePose(0, "points")
    elif is_wanted and (planes := planes_of(output, blank.size)):
        decoder = SinglePose(0, "heatmaps", planes.channels_first)
    else:
        return None
    return replace(blank, name="pose", is_guess=not is_wanted, decoder=decoder)


def metric(case: Case) -> Metric:
    is_trusted = case.is_trusted or "boxes" in case.samples.label_kinds
    return heeded_if(is_trusted, KeypointAP(case.task, case.reference))


KIND = Kind(recognise, metric)
