"""Samples and their labels, from files or arrays, read one at a time."""

from neutronkit.datasets.annotations import IGNORED, ClassMask, Objects, Photo, Signal
from neutronkit.datasets.class_names import Labels, class_count_of, read_class_names
from neutronkit.datasets.dataset import Dataset, Frame, Sample, Target
from neutronkit.datasets.known_classes import COCO_CLASSES, COCO_IDS, VOC_CLASSES
from neutronkit.datasets.random_data import random_dataset
from neutronkit.datasets.ranges import InputRange, input_ranges
from neutronkit.datasets.sources import Data, Recordings, open_dataset
from neutronkit.datasets.splitting import Split, split_dataset
from neutronkit.datasets.transposing import transposed
from neutronkit.preprocessing import Preprocessing

__all__ = [
    "COCO_CLASSES",
    "COCO_IDS",
    "IGNORED",
    "VOC_CLASSES",
    "ClassMask",
    "Data",
    "Dataset",
    "Frame",
    "InputRange",
    "Labels",
    "Objects",
    "Photo",
    "Preprocessing",
    "Recordings",
    "Sample",
    "Signal",
    "Split",
    "Target",
    "class_count_of",
    "input_ranges",
    "open_dataset",
    "random_dataset",
    "read_class_names",
    "split_dataset",
    "transposed",
]
