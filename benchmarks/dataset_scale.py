"""A build's CPU time and peak memory with a tiny model, as its data set grows tenfold.

Both sizes have more samples than a build uses. Run: python benchmarks/dataset_scale.py [KIND...]
"""

import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import soundfile
from children import cost_of
from onnx import helper, numpy_helper
from PIL import Image

PHOTO = (1, 3, 16, 16)
RNG = np.random.default_rng(0)


def tiny_model(path: Path, shape: tuple[int, ...]) -> None:
    """One convolution, averaged into four scores."""
    weights = RNG.normal(size=(4, shape[1], *[3] * (len(shape) - 2))).astype(np.float32)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("GlobalMaxPool", ["c"], ["p"]),
        helper.make_node("Flatten", ["p"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, size)
        for name, size in (("x", shape), ("y", (1, 4)))
    )
    graph = helper.make_graph(nodes, "tiny", [x], [y], [numpy_helper.from_array(weights, "w")])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def photos(folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    for index in range(count):
        Image.fromarray(RNG.integers(0, 256, (24, 32, 3), np.uint8)).save(folder / f"{index}.jpg")


def class_folders(home: Path, scale: int) -> Path:
    for label in range(4):
        photos(home / str(label), 1250 * scale)
    return home


def coco(home: Path, scale: int) -> Path:
    """With seven objects in a photo and 24 points in an outline, as COCO has."""
    photos(home / "images", count := 5000 * scale)
    outline = [RNG.uniform(0, 24, 48).round(2).tolist()]
    each = {"category_id": 1, "bbox": [1, 2, 9, 9], "area": 50, "segmentation": outline}
    description = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(count)],
        "annotations": [{"image_id": i // 7, **each} for i in range(7 * count)],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(1, 5)],
    }
    with (path := home / "instances.json").open("w") as file:
        json.dump(description, file)
    return path


def recording(home: Path, scale: int) -> Path:
    home.mkdir()
    with soundfile.SoundFile(path := home / "long.wav", "w", 16000, 1) as file:
        for _ in range(20 * scale):
            file.write(RNG.uniform(-0.5, 0.5, 60 * 16000))
    return path


def log(home: Path, scale: int) -> Path:
    home.mkdir()
    rows = np.column_stack([np.arange(count := 100_000 * scale), RNG.normal(size=(count, 3))])
    np.savetxt(path := home / "log.csv", rows, "%.4f", ",", header="time,x,y,z", comments="")
    return path


def table(home: Path, scale: int) -> Path:
    home.mkdir()
    rows = np.column_stack([np.arange(count := 5000 * scale) % 4, RNG.normal(size=(count, 192))])
    headings = ",".join(["label", *(f"value{at}" for at in range(192))])
    np.savetxt(path := home / "table.csv", rows, "%.3g", ",", header=headings, comments="")
    return path


def arrays(home: Path, scale: int) -> Path:
    home.mkdir()
    pixels = RNG.integers(0, 256, (count := 5000 * scale, *PHOTO[1:]), np.uint8)
    np.savez(path := home / "samples.npz", x=np.float32(pixels) / 255, y=np.arange(count) % 4)
    return path


def compressed_arrays(home: Path, scale: int) -> Path:
    np.savez_compressed(path := home / "compressed.npz", **np.load(arrays(home, scale)))
    return path


KINDS: dict[str, tuple[str, Callable[[Path, int], Path], tuple[int, ...]]] = {
    "folder": ("5,000 photos in class folders", class_folders, PHOTO),
    "coco": ("a COCO file of 5,000 photos", coco, PHOTO),
    "recording": ("a WAV file of 20 minutes", recording, (1, 1, 512)),
    "log": ("a CSV log of 100,000 rows", log, (1, 3, 64)),
    "table": ("a CSV table of 5,000 rows of 192 values", table, (1, 3, 64)),
    "npz": ("an NPZ file of 5,000 samples", arrays, PHOTO),
    "compressed": ("the same, compressed", compressed_arrays, PHOTO),
}


def measure(kind: str, scale: int) -> str:
    _, write, shape = KINDS[kind]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        tiny_model(model := Path(folder, "tiny.onnx"), shape)
        data = writer.submit(write, Path(folder, "data"), scale).result()
        build = [sys.executable, "-m", "neutronkit", "build", model, "--no-cache"]
        cost = cost_of([*build, "--dataset", data], cwd=folder)
    return f"{cost.cpu_seconds:.1f} s, {cost.peak_mb:.0f} MB"


if __name__ == "__main__":
    print("| Data | Build | Ten times the data |\n|---|---|---|")
    for name in sys.argv[1:] or KINDS:
        print(f"| {KINDS[name][0]} | {measure(name, 1)} | {measure(name, 10)} |", flush=True)
