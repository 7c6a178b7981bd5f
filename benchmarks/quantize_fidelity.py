"""Output SQNR of six models: TensorFlow's converter, our default, and --refine.

    python benchmarks/quantize_fidelity.py CORPUS [--tf219 PYTHON] [--models NAME ...]

Even samples calibrate, 200 at most, and odd ones score. Everything runs in LiteRT with XNNPACK.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import neutronkit
from neutronkit.datasets import open_dataset
from neutronkit.tflite import read_model

TENSORFLOW = """
import numpy as np, tensorflow as tf
from pathlib import Path
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize import calibrator

model = calibrator.Calibrator(Path("float.tflite").read_bytes())
model = model.calibrate(lambda: ([sample[None]] for sample in np.load("samples.npy")))
Path("peer.tflite").write_bytes(convert.mlir_quantize(
    model, fully_quantize=True, input_data_type=tf.int8, output_data_type=tf.int8))
"""


# Each model's data in the corpus, and the mean and divisor that it wants for pixels.
DATA = {
    "resnet8": ("photos", 0, 1),
    "vww": ("photos", 0, 255),
    "kws": ("kws_1000.npz", None, None),
    "mobilenet_v1_0.25_128": ("photos", 128, 128),
    "hand_recrop": ("photos", 0, 255),
    "ppocr_cls": ("textdir_800.npz", 127.5, 127.5),
}


def load_samples(corpus: Path, name: str, model: bytes) -> np.ndarray:
    where, mean, std = DATA[name]
    path = corpus / "data" / where
    source = sorted(path.glob("*.jpg")) if path.is_dir() else path
    scaling = neutronkit.Preprocessing(mean=mean, std=std) if std else None
    dataset = open_dataset(source, read_model(model).main.inputs, scaling)
    return np.concatenate([sample.arrays[0] for sample in dataset])


def float_model(corpus: Path, name: str) -> bytes:
    if name != "ppocr_cls":
        return (corpus / "tflite" / f"{name}_float.tflite").read_bytes()
    source, shapes = corpus / "onnx/ppocr_cls_mobilenetv3.onnx", {"x": (1, 3, 48, 192)}
    return neutronkit.convert(source, input_shapes=shapes, keep_io_format=False).model


def tensorflows(python: str, model: bytes, samples: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "float.tflite").write_bytes(model)
        np.save(folder / "samples.npy", samples)
        command = [os.path.abspath(shutil.which(python) or python), "-c", TENSORFLOW]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return (folder / "peer.tflite").read_bytes()


def measure(corpus: Path, name: str, tf219: str | None) -> list[float]:
    model = float_model(corpus, name)
    samples = load_samples(corpus, name, model)
    seen, unseen = samples[0::2][:200], samples[1::2]
    profile = neutronkit.profile(model, seen)
    refined = neutronkit.quantize(model, profile, dataset=seen, refine=True)
    assert not refined.exceptions, "every layer must be INT8"
    results = [tensorflows(tf219, model, seen)] if tf219 else []
    results += [neutronkit.quantize(model, profile).model, refined.model]
    return [neutronkit.evaluate(model, each, unseen, layers=False).sqnr_db for each in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--tf219", metavar="PYTHON", help="without it, gains are over our default")
    parser.add_argument("--models", nargs="+", choices=DATA, default=list(DATA))
    args = parser.parse_args()
    columns = ["TensorFlow 2.19"] * bool(args.tf219) + ["Default", "`--refine`", "Gain"]
    print("| Model |", " | ".join(columns), "|")
    print("|---|" + "--:|" * len(columns))
    gains = []
    for name in args.models:
        figures = measure(args.corpus, name, args.tf219)
        gains.append(figures[-1] - figures[0])
        cells = " | ".join(f"{figure:.1f}" for figure in figures)
        print(f"| {name} | {cells} | {gains[-1]:+.1f} |", flush=True)
    print(f"\nMedian gain: {statistics.median(gains):+.1f} dB")


if __name__ == "__main__":
    main()
