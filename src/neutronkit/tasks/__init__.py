"""What a model is for: recognising that, cutting its decoding out, and decoding on the host."""

from neutronkit.tasks.app.folder import OPTIONAL_APP_FILES, app_files
from neutronkit.tasks.camera import take_camera_bytes
from neutronkit.tasks.cutting import Cut, cut
from neutronkit.tasks.drawing import draw
from neutronkit.tasks.metadata import attach, read_task
from neutronkit.tasks.names import with_names
from neutronkit.tasks.onnx_nms import outputs_before_nms
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.results import (
    Classes,
    ClassMap,
    Detections,
    Embedding,
    Outputs,
    Result,
)
from neutronkit.tasks.recognition import recognise
from neutronkit.tasks.task import FOR_MAP, Task

__all__ = [
    "FOR_MAP",
    "OPTIONAL_APP_FILES",
    "ClassMap",
    "Classes",
    "Cut",
    "Detections",
    "Embedding",
    "Outputs",
    "Result",
    "Task",
    "Thresholds",
    "app_files",
    "attach",
    "cut",
    "draw",
    "outputs_before_nms",
    "read_task",
    "recognise",
    "take_camera_bytes",
    "with_names",
]
