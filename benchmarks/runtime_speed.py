"""Time compiled models in our delegate, beside the same models in XNNPACK.

    python benchmarks/runtime_speed.py FOLDER [NAME ...]

FOLDER holds NAME.tflite for each model. Our outputs are first compared with LiteRT's reference
kernels. The runtimes then take turns, and each one's best time counts. NEUTRONKIT_KERNELS holds
ours, but not XNNPACK, to another set of kernels.
"""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import neutronkit
from neutronkit.datasets import random_dataset
from neutronkit.runtime.sessions import DelegatedSession
from neutronkit.tflite import Session
from neutronkit.wording import counted

MODELS = (
    "mobilenet_v2_1.0_224_int8",
    "mobilenet_v1_1.0_224_features_uint8",
    "selfie_seg_int8",
    "yolo_face_int8",
    "vww_int8",
    "resnet8_int8",
)
TURN_SECONDS = 0.05


def beside_xnnpack(
    path: Path, threads: int = 1, target: str = "imx95", turns: int = 20
) -> tuple[float, float]:
    """Our delegate's best milliseconds, and XNNPACK's. Exits if ours is not bit-exact."""
    model = path.read_bytes()
    compiled = neutronkit.compile(path, target=target).model
    # When timed, operators that stay on the CPU get the peer's kernels on both sides.
    ours = DelegatedSession(compiled, "xnnpack", threads=threads)
    peer = Session(model, "xnnpack", threads=threads)
    reference = Session(model, "reference")
    inputs = random_dataset(reference.inputs, 1)[0].arrays
    ours.run(inputs)
    peer.run(inputs)
    checked = DelegatedSession(compiled, threads=threads)
    if not all(map(np.array_equal, checked.run(inputs), reference.run(inputs))):
        raise SystemExit(f"{path.name}: our delegate is not bit-exact")
    times = [(best_ms(ours), best_ms(peer)) for _ in range(turns)]
    return min(first for first, _ in times), min(second for _, second in times)


def best_ms(session: Session) -> float:
    # Not a CPU clock: in a virtual machine those can skip, which would give a false best time.
    clock = time.perf_counter
    invoke, best = session.interpreter.invoke, float("inf")
    deadline = clock() + TURN_SECONDS
    while (start := clock()) < deadline:
        invoke()
        best = min(best, clock() - start)
    time.sleep(0.02)  # lets this session's threads stop spinning
    return best * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--target", default="imx95")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()

    headings = [f"{counted(count, 'thread')}: ours / XNNPACK, ms | Ratio" for count in args.threads]
    print(f"| Model | {' | '.join(headings)} |\n|---|{'--:|' * 2 * len(headings)}")
    ratios = []
    for name in args.names:
        path = args.folder / f"{name}.tflite"
        times = [beside_xnnpack(path, count, args.target, args.turns) for count in args.threads]
        ratios.append([ours / peer for ours, peer in times])
        cells = (f"{ours:.3g} / {peer:.3g} | {ours / peer:.2f}" for ours, peer in times)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | {' | '.join(f'| **{mean:.2f}**' for mean in means)} |")


if __name__ == "__main__":
    main()
