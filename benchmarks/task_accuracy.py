"""Each trained model's task metric: in float, from TensorFlow's converter, and from `build`.

    python benchmarks/task_accuracy.py CORPUS --tf219 PYTHON [--models NAME ...]

TensorFlow quantizes the float file that `build` wrote, so a detector's decoding is cut off for it
too. Both calibrate on the same samples, and are judged on the same others.
"""

import argparse
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from quantize_fidelity import tensorflows

import neutronkit
from neutronkit import Preprocessing, tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.datasets import open_dataset, split_dataset
from neutronkit.tasks.scoring import choose_metric, class_count
from neutronkit.tflite import read_model

COCO, COCO_PHOTOS = "tasks/coco128/coco128.yaml", "tasks/coco128/images/train2017"


@dataclass(frozen=True)
class Case:
    model: str
    data: str
    task: str
    options: dict[str, Any] = field(default_factory=dict)


def pixels(mean: float, std: float) -> dict[str, Any]:
    return {"preprocessing": Preprocessing(mean=mean, std=std)}


CASES = {
    "YOLOv5n": Case("tasks/yolov5n_fp16.onnx", COCO, "detect"),
    "YOLOv8n": Case("tasks/yolov8n_float.tflite", COCO, "detect"),
    "FastestDet": Case("onnx/fastestdet.onnx", COCO, "detect"),
    "YuNet": Case("onnx/yunet_n_320.onnx", COCO_PHOTOS, "detect"),
    "UltraFace": Case("onnx/ultraface_rfb_320.onnx", COCO_PHOTOS, "detect"),
    "DeepLabV3": Case(
        "tasks/deeplabv3_257_float.tflite", COCO_PHOTOS, "segment", pixels(127.5, 127.5)
    ),
    "kws": Case("tflite/kws_float.tflite", "data/kws_1000.npz", "classify"),
    "ppocr_cls": Case(
        "onnx/ppocr_cls_mobilenetv3.onnx",
        "data/textdir_800.npz",
        "classify",
        pixels(127.5, 127.5) | {"input_shapes": {"x": (1, 3, 48, 192)}},
    ),
    "resnet8": Case("tflite/resnet8_float.tflite", "data/photos", "classify", pixels(0, 1)),
    "vww": Case("tflite/vww_float.tflite", "data/photos", "classify", pixels(0, 255)),
    "mobilenet_v1_0.25": Case(
        "tflite/mobilenet_v1_0.25_128_float.tflite", "data/photos", "classify", pixels(128, 128)
    ),
}


def row(name: str, corpus: Path, tf219: str) -> str:
    case = CASES[name]
    data = corpus / case.data
    with tempfile.TemporaryDirectory() as folder:
        built = neutronkit.build(
            corpus / case.model, data, task=case.task, output=folder, **case.options
        )
        file = next(Path(folder).glob("*_float.tflite")).read_bytes()
    model, ours = read_model(file), built.task
    task, graph = tasks.read_task(model), model.main
    preprocessing = case.options.get("preprocessing", Preprocessing())
    samples = open_dataset(
        data,
        graph.inputs,
        preprocessing.filled_from(task.preprocessing) if task.preprocessing else None,
        class_count=class_count(task, graph.outputs),
    )
    split = split_dataset(samples)
    calibration = np.concatenate([sample.arrays[0] for sample in split.calibration])
    peer = read_model(tensorflows(tf219, file, calibration))
    metric = choose_metric(task, graph.outputs, split.evaluation, named=case.task)
    theirs = evaluate_graphs(
        model, peer, split.evaluation, name=name, task=task, metric=metric, layers=False
    ).task
    assert (theirs.samples, round(theirs.float, 2)) == (ours.samples, round(ours.float, 2))
    low, high = ours.drop_interval
    return (
        f"| {name} | {ours.metric} | {ours.samples} | {ours.float:.1f} | {theirs.int8:.1f} "
        f"| {ours.int8:.1f} | {ours.drop:.1f} ({low:.1f} to {high:.1f}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--tf219", metavar="PYTHON", required=True)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    print("| Model | Metric | Samples | Float | TensorFlow 2.19 | Ours | Our drop (95% interval) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in args.models:
        print(row(name, args.corpus, args.tf219), flush=True)


if __name__ == "__main__":
    main()
