"""Our mAP beside that of Ultralytics' `val`, on one set of predictions. It needs `ultralytics`.

python benchmarks/ultralytics_map.py MODEL.tflite DATA.yaml
"""

import argparse
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from ultralytics.engine.validator import BaseValidator
from ultralytics.utils.metrics import ap_per_class, box_iou

from neutronkit import tasks
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.probe import fast_session
from neutronkit.tasks.scoring.detections import BoxAP, Instances
from neutronkit.tflite import read_model


def their_map(pairs: list[tuple[Instances, Instances]]) -> tuple[float, float]:
    validator, rows = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10)), []
    for found, true in pairs:
        hits = np.zeros((len(found), 10), bool)
        if len(found) and len(true):
            iou = box_iou(torch.tensor(true.boxes), torch.tensor(found.boxes))
            classes = torch.tensor(found.classes), torch.tensor(true.classes)
            hits = BaseValidator.match_predictions(validator, *classes, iou).numpy()
        rows.append((hits, found.scores, found.classes, true.classes))
    table = ap_per_class(*map(np.concatenate, zip(*rows, strict=True)))[5]
    return 100 * table.mean(), 100 * table[:, 0].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="a float detector")
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    model, session = read_model(args.model.read_bytes()), fast_session(args.model.read_bytes())
    task = tasks.recognise(model, "detect")
    pairs = []
    for sample in open_dataset(args.data, model.main.inputs, task.preprocessing).for_evaluation():
        size = sample.photo.width, sample.photo.height
        found = task.decode(session.run(sample.arrays), size, thresholds=tasks.FOR_MAP)
        pairs.append((Instances.detected(found), Instances.labelled(sample.objects)))
    metric = BoxAP(task)
    records = [metric.matches(*pair) for pair in pairs]
    ours = metric.summary(records)(np.ones(len(records))), *metric.other_figures(records).values()
    for name, (average, at_half) in {"ours": ours, "Ultralytics": their_map(pairs)}.items():
        print(f"{name}: mAP {average:.2f}, mAP50 {at_half:.2f}, on {len(pairs)} photos")


if __name__ == "__main__":
    main()
