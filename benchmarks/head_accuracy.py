"""What INT8 costs each family of detectors, on trained weights, with `build`'s defaults.

    python benchmarks/head_accuracy.py CORPUS MODELS [--only NAME ...]

MODELS holds the files named below, and `hands/` with photos of hands. docs/results.md says where
they come from. COCO has no labels for faces or palms, so those are model-labelled: by a larger
detector, in float. No photo is both calibrated on and judged.
"""

import argparse
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import neutronkit
from neutronkit import tasks
from neutronkit.tflite import read_model, write_model

YOLO_FACE_ANCHORS = (51, 64, 59, 82, 79, 100, 29, 51, 36, 43, 41, 54, 15, 21, 22, 29, 28, 36)
CROWD = 20
SCRFD = "scrfd_2.5g_kps.onnx"


@dataclass(frozen=True)
class Case:
    model: str
    photos: str
    """coco, close-ups or hands."""
    labeller: str = ""
    anchors: tuple[int, ...] | None = None


CASES = {
    "NanoDet": Case("nanodet.onnx", "coco"),
    "PicoDet": Case("picodet_s_320_coco.onnx", "coco"),
    "SCRFD": Case("scrfd_500m_kps.onnx", "coco", SCRFD),
    "RetinaFace": Case("FaceDetector.onnx", "coco", SCRFD),
    "BlazeFace": Case(
        "face_detection_short_range.tflite", "close-ups", "face_detection_full_range_sparse.tflite"
    ),
    "palm": Case("palm_detection_lite.tflite", "hands", "palm_detection_full.tflite"),
    "Darknet": Case("yolo_face_float.tflite", "close-ups", SCRFD, YOLO_FACE_ANCHORS),
    "FOMO": Case("fomo_face_float.tflite", "close-ups", SCRFD),
}


@cache
def with_task(path: Path) -> bytes:
    model = read_model(neutronkit.convert(path).model if path.suffix == ".onnx" else path)
    return write_model(tasks.attach(model, tasks.recognise(model)))


def detect(model: Path, photos: list[Image.Image]) -> list[np.ndarray]:
    arrays = [np.asarray(photo) for photo in photos]
    results = neutronkit.predict(with_task(model), arrays, confidence=0.5).results
    return [found.boxes for found in results]


def close_ups(photos: list[Image.Image], model: Path) -> list[Image.Image]:
    """Three crops around each face of 24 pixels or more, in which it fills a quarter to a half."""
    random, crops = np.random.default_rng(0), []
    for photo, boxes in zip(photos, detect(model, photos), strict=True):
        for box in np.repeat(boxes[boxes[:, 3] - boxes[:, 1] >= 24], 3, axis=0):
            half = (box[3] - box[1]) * random.uniform(1, 2)
            centre = (box[:2] + box[2:]) / 2 + random.uniform(-0.4, 0.4, 2) * half
            crops.append(photo.crop((*(centre - half), *(centre + half))).resize((192, 192)))
    return crops


def data_set(case: Case, corpus: Path, models: Path, folder: Path) -> Path:
    if not case.labeller:
        return corpus / "tasks/coco128/coco128.yaml"
    source = models / "hands" if case.photos == "hands" else corpus / "tasks/coco128/images"
    files = sorted(file for file in source.rglob("*") if file.is_file())
    for part, chosen in (("train", files[::4]), ("val", sorted(set(files) - set(files[::4])))):
        photos = [Image.open(file).convert("RGB") for file in chosen]
        photos = close_ups(photos, models / SCRFD) if case.photos == "close-ups" else photos
        for kind in ("images", "labels"):
            (folder / kind / part).mkdir(parents=True)
        for at, boxes in enumerate(detect(models / case.labeller, photos)):
            if len(boxes) > CROWD:  # its labels are incomplete, and would outweigh all the others
                continue
            photos[at].save(folder / f"images/{part}/{at}.jpg", quality=95)
            first, second = boxes[:, :2] / photos[at].size, boxes[:, 2:] / photos[at].size
            rows = np.column_stack([np.zeros(len(boxes)), (first + second) / 2, second - first])
            np.savetxt(folder / f"labels/{part}/{at}.txt", rows, "%g")
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [object]\n")
    return folder / "data.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    for name in args.only:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            data = data_set(case, args.corpus, args.models, Path(folder))
            try:
                built = neutronkit.build(args.models / case.model, data, anchors=case.anchors)
            except neutronkit.CheckFailed as failure:
                built = failure.result
        task, (low, high) = built.task, built.task.drop_interval
        figures = f"{task.float:.1f} | {task.int8:.1f} | {task.drop:.1f} ({low:.1f} to {high:.1f})"
        ends = f"{built.forecast.graphs} | {built.verdict}"
        print(f"| {name} | {task.metric} | {task.samples} | {figures} | {ends} |", flush=True)


if __name__ == "__main__":
    main()
