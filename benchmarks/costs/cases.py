"""A trained model for each task, and its samples. Cheap models were chosen."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

IMAGENET = "--mean 0.485 0.456 0.406 --std 0.229 0.224 0.225"


@dataclass(frozen=True)
class Case:
    model: str
    """In the zoo's downloads, or with `exports/` one that export_models.py writes."""
    data: str
    """One of the zoo's data sets. Only its held-out part is used."""
    sizes: tuple[int, ...]
    """In photos, rows or recordings."""
    task: str
    target: str = "imx95"
    sample_flags: str = ""
    shape_flags: str = ""
    build_flags: str = ""
    has_photos: bool = True


CASES = {
    "anomaly": Case("ad01_fp32.tflite", "toycar", (12, 96), "anomaly", "mcxn94x", has_photos=False),
    "denoise": Case(
        "model_1.onnx",
        "noisy_speech",
        (2, 12),
        "denoise",
        "imxrt700",
        "--features stft:window=512,hop=128,taper=none,pad=384 --state input_3:tf_op_layer_stack_2",
        has_photos=False,
    ),
    "classify": Case(
        "pretrainedResnet_large_float.tflite", "cifar10", (30, 240), "classify", "imxrt700"
    ),
    "detect": Case("yunet_s_320_320.onnx", "groups", (12, 96), "detect", "imxrt700"),
    "segment": Case(
        "selfie_segmentation_landscape.tflite",
        "silhouettes",
        (8, 64),
        "segment",
        "imx95",
        "--std 255",
    ),
    "pose": Case("deploy.onnx", "poses", (8, 64), "pose", "imx95", IMAGENET),
    "embed": Case(
        "embedding_model.onnx", "mel_frames", (20, 160), "embed", "imxrt700", has_photos=False
    ),
    "depth": Case("pydnet.tflite", "photos", (4, 16), "depth", "imx95", "--std 255"),
    "restore": Case("super_resolution.onnx", "mosaics", (4, 24), "restore"),
    "ocr": Case(
        "ch_PP-OCRv4_rec_infer.onnx", "lines", (8, 48), "ocr", shape_flags="-m x:(1,3,48,160)"
    ),
    "regress": Case(
        "face-quality-assessment.onnx",
        "faces",
        (12, 96),
        "regress",
        "imxrt700",
        "--mean 127.5 --std 127.5",
    ),
    # For the jobs whose cost depends on the model's size. Refining it would take minutes.
    "large-model": Case(
        "exports/resnet50.onnx",
        "photos",
        (4,),
        "classify",
        sample_flags=IMAGENET,
        build_flags="--no-refine --no-mixed-precision",
    ),
}


def write_samples(zoo: Path, name: str, count: int, home: Path) -> Path:
    """Copy `count` held-out samples with their labels. This imports NumPy, so run it apart."""
    import numpy as np
    from samples import MAKERS

    if not (made := zoo / "samples" / name).exists():
        make, needs = MAKERS[name]
        make(made.with_suffix(".part"), *(zoo / "downloads" / need for need in needs))
        made.with_suffix(".part").rename(made)
    if (arrays := made / "heldout.npz").exists():
        np.savez(home / "samples.npz", **{key: x[:count] for key, x in np.load(arrays).items()})
        return home / "samples.npz"
    files_of = defaultdict(list)
    for file in sorted((made / "heldout").rglob("*.*")):
        if file.suffix != ".json":  # a COCO file describes the whole part
            is_paired = file.parent.name in ("noisy", "clean", "images", "masks")
            files_of[file.stem if is_paired else str(file.with_suffix(""))].append(file)
    for stem in np.random.default_rng(0).choice(sorted(files_of), count, replace=False):
        for file in files_of[stem]:
            copy = home / "samples" / file.relative_to(made / "heldout")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    return home / "samples"
