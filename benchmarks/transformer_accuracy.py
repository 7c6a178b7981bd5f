"""Build five trained transformers, and measure each in its task's own metric.

    python benchmarks/transformer_accuracy.py FOLDER [NAME ...] --corpus DIR [BUILD FLAG ...]

It needs torch, transformers, timm, scipy and pycocotools, and downloads the models from Hugging
Face. The corpus has the photos, COCO128 and the STS benchmark's development set. The speech is
Debian's pocketsphinx-testdata. No sample that is scored is given to `build`.
"""

import argparse
import json
import sys
from pathlib import Path

from children import cost_of

NAMES = ("minilm", "dinov2", "vit", "whisper", "detr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--speech", type=Path, default="/usr/share/pocketsphinx/test/data")
    args, flags = parser.parse_known_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        # PyTorch runs in processes of its own, so that it does not count towards the peak.
        cases = [sys.executable, Path(__file__).with_name("transformer_cases.py")]
        cases += [name, args.folder, args.corpus, args.speech]
        stem = args.folder / name
        if not stem.with_suffix(".npz").exists():
            cost_of([*cases, "prepare"])
        build = [
            sys.executable,
            "-m",
            "neutronkit",
            "build",
            stem.with_suffix(".onnx"),
            "--no-cache",
        ]
        cost = cost_of([*build, "--dataset", stem.with_suffix(".npz"), "--output", stem, *flags])
        cost_of([*cases, "score"])
        record = json.loads((stem / "build.json").read_text())
        added = record["quantization"]["transformer"]["added_multiplications_percent"]
        forecast = record["forecast"]
        print(
            f"{name}: {stem.with_suffix('.txt').read_text()}\n"
            f"  {added:.1f}% more multiplications; NPU graphs: {forecast['graphs']}; on the CPU: "
            f"{sorted({op['type'] for op in forecast['cpu_operators']})}\n"
            f"  estimated {forecast['total_ms']:.1f} ms; verdict: {record['verdict']}\n"
            f"  build: {cost.cpu_seconds:.0f} s of CPU, {cost.peak_mb / 1073.7:.1f} GiB",
            flush=True,
        )


if __name__ == "__main__":
    main()
