"""Quantize every float model at hand, run the result in each runtime, and give its SQNR.

    python benchmarks/quantize_models.py CORPUS [--exported FOLDER] [--tf219 PYTHON] [--refine]

FOLDER holds what export_models.py wrote; those nine take several minutes. Even samples calibrate
and odd ones score. Image models see photos. The others see the corpus's speech features or seeded
noise, so their figures show only that nothing collapses.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import neutronkit
from neutronkit.datasets import Preprocessing, open_dataset
from neutronkit.evaluation.sqnr import stored_values
from neutronkit.tflite import Session, read_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.board_reference import run_in_tflite_219

IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CENTRED = Preprocessing(mean=(127.5,), std=(127.5,))
PREPROCESSING = {
    **dict.fromkeys(("resnet8_float", "yunet_n_320"), Preprocessing(std=(1,))),
    **dict.fromkeys(("vww_float", "selfie_seg_float", "hand_recrop_float"), Preprocessing()),
    **dict.fromkeys(("mobilenet_v1_0.25_128_float", "ultraface_rfb_320", "mtcnn_rnet"), CENTRED),
    "ppocr_cls_mobilenetv3": CENTRED,
    "fastestdet": Preprocessing(color="bgr"),
}
SHAPES = {"ppocr_cls_mobilenetv3": (1, 3, 48, 192), "ppocr_v3_det": (1, 3, 320, 320)}


def float_model(path: Path) -> bytes:
    if path.suffix == ".tflite":
        return path.read_bytes()
    shapes = {"x": SHAPES[path.stem]} if path.stem in SHAPES else None
    return neutronkit.convert(path, input_shapes=shapes, keep_io_format=False, verify=False).model


def samples_for(name: str, model: bytes, corpus: Path, count: int):
    inputs = read_model(model).main.inputs
    if inputs[0].rank == 4 and inputs[0].shape[-1] == 3:
        photos = open_dataset(corpus / "data/photos", inputs, PREPROCESSING.get(name, IMAGENET))
        return photos.split(count)[1]
    if inputs[0].shape == (1, 49, 10, 1):
        return open_dataset(np.load(corpus / "data/kws_1000.npz")["x"][:count], inputs)
    rng = np.random.default_rng(0)
    return open_dataset([made_up(inputs, rng) for _ in range(count)], inputs)


def made_up(inputs, rng) -> list[np.ndarray]:
    """Noise, or a sentence of random words with its padding mask."""
    length = rng.integers(8, inputs[0].size + 1)

    def draw(tensor):
        if tensor.is_float:
            return rng.uniform(0, 1, tensor.shape)
        inside = np.arange(tensor.size).reshape(tensor.shape) < length
        if "mask" in tensor.name:
            return inside
        words = rng.integers(2000, 12000, tensor.shape)
        words.flat[[0, length - 1]] = 101, 102  # BERT's marks for the start and the end
        return inside * words * ("type" not in tensor.name)

    return [draw(tensor).astype(tensor.dtype) for tensor in inputs]


def runs_everywhere(model: bytes, sample, tf219: str | None) -> str:
    for kernels in ("builtin", "xnnpack"):
        session = Session(model, kernels)
        arrays = stored_values(session.inputs, sample.arrays)
        session.run(arrays)
    if not tf219:
        return "LiteRT"
    (outputs,) = run_in_tflite_219(tf219, [(model, [arrays])], "BUILTIN")
    return "LiteRT, TFLite 2.19" if outputs else "LiteRT; NOT TFLite 2.19"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--exported", type=Path)
    parser.add_argument("--tf219", metavar="PYTHON")
    parser.add_argument("--refine", action="store_true", help="also measure --refine")
    parser.add_argument("--samples", type=int, default=48)
    parser.add_argument("--models", nargs="+", metavar="NAME")
    args = parser.parse_args()
    paths = [*args.corpus.glob("tflite/*_float.*"), *args.corpus.glob("tflite/*_hybrid.*")]
    paths += [path for path in args.corpus.glob("onnx/*.onnx") if "_kws_q" not in path.stem]
    paths += args.exported.glob("*.onnx") if args.exported else []
    levels = ["Default, dB", "`--refine`, dB"][: 1 + args.refine]
    print("| Model | Operators | Not INT8 |", " | ".join(levels), "| Runs in |")
    print("|---|--:|--:|" + "--:|" * len(levels) + "---|")
    for path in sorted(paths):
        if args.models and path.stem not in args.models:
            continue
        model = float_model(path)
        samples = samples_for(path.stem, model, args.corpus, args.samples)
        seen, unseen = (samples.subset(range(first, len(samples), 2)) for first in (0, 1))
        profile, figures = neutronkit.profile(model, seen), [0.0] * len(levels)
        for refine in (True, False) if args.refine else (False,):
            result = neutronkit.quantize(model, profile, dataset=seen, refine=refine)
            figures[refine] = neutronkit.evaluate(model, result.model, unseen, layers=False).sqnr_db
            runs = runs_everywhere(result.model, unseen[0], args.tf219)
        others = len(result.exceptions)
        cells = [path.stem, result.quantized_operators + others, others]
        cells += [f"{figure:.1f}" for figure in figures]
        print("|", " | ".join(map(str, [*cells, runs])), "|", flush=True)


if __name__ == "__main__":
    main()
