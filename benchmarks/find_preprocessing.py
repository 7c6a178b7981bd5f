"""How often the trial finds a trained model's preprocessing, when nothing states it.

python benchmarks/find_preprocessing.py CORPUS [TIMM_MODEL.onnx ...]

The photos are COCO's, without labels, and what a model states and its family are hidden.
timm's models take ImageNet's mean and deviation.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import neutronkit
from neutronkit import Preprocessing, tasks
from neutronkit.datasets import open_dataset
from neutronkit.tasks.find_preprocessing import as_flags, find_preprocessing
from neutronkit.tasks.image_input import CENTRED, IMAGENET, RAW, UNIT
from neutronkit.tflite import read_model

CORPUS = {
    "tflite/resnet8_float.tflite": RAW,
    "tflite/vww_float.tflite": UNIT,
    "tflite/mobilenet_v1_0.25_128_float.tflite": CENTRED,
    "tflite/selfie_seg_float.tflite": UNIT,
    "tflite/hand_recrop_float.tflite": UNIT,
    "tasks/deeplabv3_257_float.tflite": CENTRED,
    "onnx/mtcnn_rnet.onnx": CENTRED,
    "onnx/ultraface_rfb_320.onnx": CENTRED,
    "onnx/fastestdet.onnx": UNIT,
    "onnx/yunet_n_320.onnx": RAW,
    "tasks/yolov8n_float.tflite": UNIT,
}


def main(corpus: Path, timm_models: list[Path]) -> None:
    cases = {corpus / name: form for name, form in CORPUS.items()}
    outcomes = Counter[str]()
    for path, true in (cases | dict.fromkeys(timm_models, IMAGENET)).items():
        data = path.read_bytes()
        if path.suffix == ".onnx":
            data = neutronkit.convert(path, keep_io_format=False, verify=False).model
        model, nothing = read_model(data), Preprocessing()
        task = tasks.recognise(model)
        task = replace(task, family="", preprocessing=nothing, preprocessing_source="")
        photos = open_dataset(corpus / "tasks/coco128/images", model.main.inputs)
        found = find_preprocessing(model, task, nothing, photos, lambda _: None)
        is_right = (found.preprocessing.mean, found.preprocessing.std) == (true.mean, true.std)
        outcome = f"{'right' if is_right else 'wrong'}, {'unclear' if found.doubts else 'clear'}"
        outcomes[outcome] += 1
        print(f"{path.parent.name}/{path.name}: {outcome}: {as_flags(found.preprocessing)}")
    print(dict(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(word) for word in sys.argv[2:]])
