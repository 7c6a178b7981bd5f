"""Time decoding and NMS on the host, beside a detector's own head in TFLite's CPU kernels.

    python benchmarks/decode_speed.py MODEL.tflite PHOTOS [--count N]

MODEL still has its head, and is float or quantized. Every contender gets the last layers' outputs
for the same photos. They take turns on one thread, and each photo's best time counts. The head
runs no NMS, and the decoders do.
"""

import argparse
import ctypes
import shutil
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from neutronkit import tasks
from neutronkit.frontends.base import Input
from neutronkit.graph import Graph, Model, remove_dead_ops
from neutronkit.tasks.heads.tail import tail_of
from neutronkit.tflite import Session, read_model, write_model

TURNS, RUNS = 3, 5
CALLER = """
#include "model.h"
int detect(const void *const *outputs) {
    static nk_detection found[1024];
    return nk_detect(&nk_model, outputs, 0.25f, 0.45f, found, 1024);
}
"""


def split(model: Model) -> tuple[bytes, bytes]:
    """The layers, and the head with the types that it has in the model."""
    graph = model.main
    body = Graph(graph.inputs, tail_of(graph).cut, list(graph.ops))
    remove_dead_ops(body)
    head = Graph(body.outputs, graph.outputs, [op for op in graph.ops if op not in body.ops])
    return write_model(Model([body])), write_model(Model([head]))


def c_decoder(cut: tasks.Cut, folder: Path) -> Callable[..., int] | None:
    if not shutil.which("cc"):
        return None
    for name, data in tasks.app_files(write_model(tasks.attach(cut.model, cut.task))).items():
        if name.startswith("c/"):
            (folder / name[2:]).write_bytes(data)
    (folder / "caller.c").write_text(CALLER)
    command = "cc -std=c99 -O3 -shared -fPIC caller.c decode.c -lm -o decode.so"
    subprocess.run(command.split(), cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "decode.so")).detect


def best_times(contenders: dict[str, Callable[[], object]]) -> dict[str, float]:
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(TURNS):
        for name, run in contenders.items():
            best[name] = min(best[name], *timeit.repeat(run, number=1, repeat=RUNS))
    return best


def measure(model: Model, photos: list[Path], folder: Path) -> list[dict[str, float]]:
    cut = tasks.cut(model, tasks.recognise(model))
    body, head = split(model)
    layers, shortened = Session(body, "xnnpack"), Session(write_model(cut.model), "xnnpack")
    heads = {f"head, {k}": Session(head, k) for k in ("builtin", "xnnpack")}
    port, *quant = (
        t.quant and (t.quant.scale, t.quant.zero_point) for t in layers.inputs + shortened.outputs
    )
    inputs = [Input("", layers.inputs[0].shape, layers.inputs[0].dtype, port)]
    in_c = c_decoder(cut, folder)

    def one_photo(path: Path) -> dict[str, float]:
        photo = Image.open(path).convert("RGB")
        (array,) = cut.task.image.prepare(np.asarray(photo), inputs)
        outputs, middle = shortened.run([array]), layers.run([array])
        for session in heads.values():
            session.feed(middle)
        contenders = {name: session.invoke for name, session in heads.items()}
        contenders["Python"] = lambda: cut.task.decode(outputs, photo.size, quant)
        if in_c:
            pointers = (ctypes.c_void_p * len(outputs))(*(x.ctypes.data for x in outputs))
            contenders["C"] = lambda: in_c(pointers)
        return best_times(contenders)

    return [one_photo(path) for path in photos]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=32)
    args = parser.parse_args()
    photos = sorted(args.photos.rglob("*.jpg"))[: args.count]
    with tempfile.TemporaryDirectory() as folder:
        times = measure(read_model(args.model), photos, Path(folder))
    means = {name: statistics.mean(photo[name] for photo in times) for name in times[0]}
    print(f"{'':14} {'mean ms':>8} {'worst ms':>9} {'of builtin':>11} {'of xnnpack':>11}")
    for name, mean in means.items():
        worst = max(photo[name] for photo in times)
        shares = (f"{mean / means[f'head, {k}']:11.1%}" for k in ("builtin", "xnnpack"))
        print(f"{name:14} {1000 * mean:8.3f} {1000 * worst:9.3f}", *shares)


if __name__ == "__main__":
    main()
