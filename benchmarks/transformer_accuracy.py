"""Build five trained transformers, and print a table of each in its task's own metric.

    python benchmarks/transformer_accuracy.py FOLDER [NAME ...] --corpus DIR [BUILD FLAG ...]

It needs torch, transformers, timm, scipy and pycocotools, and downloads the models from Hugging
Face. The corpus has the photos, COCO128 and the STS benchmark's development set. The speech is
Debian's pocketsphinx-testdata. No sample that is scored is given to `build`.
"""

import argparse
import json
import sys
from pathlib import Path

from children import Cost, cost_of

MODELS = {
    "minilm": "all-MiniLM-L6-v2, 64 tokens",
    "dinov2": "dinov2-small",
    "vit": "vit-base-patch16-224",
    "whisper": "whisper-tiny, encoder",
    "detr": "detr-resnet-50, at 480",
}
HEADING = """\
| Model | Metric | Float | INT8 | Verdict | More multiplications | NPU graphs, CPU operators \
| Estimated ms | Build: CPU minutes, GiB |
|---|---|--:|--:|---|--:|--:|--:|--:|"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--speech", type=Path, default="/usr/share/pocketsphinx/test/data")
    args, flags = parser.parse_known_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print(HEADING)
    for name in args.names:
        # PyTorch runs in processes of its own, so that it does not count towards the peak.
        cases = [sys.executable, Path(__file__).with_name("transformer_cases.py")]
        cases += [name, args.folder, args.corpus, args.speech]
        stem = args.folder / name
        if not stem.with_suffix(".npz").exists():
            cost_of([*cases, "prepare"])
        build = [sys.executable, "-m", "neutronkit", "build", stem.with_suffix(".onnx")]
        build += ["--dataset", stem.with_suffix(".npz"), "--output", stem, "--no-cache"]
        cost = cost_of([*build, *flags])
        cost_of([*cases, "score"])
        print(row(stem, cost), flush=True)


def row(stem: Path, cost: Cost) -> str:
    record = json.loads((stem / "build.json").read_text())
    forecast, rewrites = record["forecast"], record["quantization"]["transformer"]
    cells = (
        MODELS[stem.name],
        stem.with_suffix(".txt").read_text(),
        record["verdict"],
        f"{rewrites['added_multiplications_percent']:.0f}%" if rewrites else "not rewritten",
        f"{forecast['graphs']}, {len(forecast['cpu_operators'])}",
        f"{forecast['total_ms']:.0f}",
        f"{cost.cpu_seconds / 60:.1f}, {cost.peak_mb / 1073.7:.1f}",
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
