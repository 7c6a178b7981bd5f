"""The settings that a model's library saved beside it: Hugging Face, timm, Paddle and others."""

import importlib.util
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.datasets.text_files import read_json, read_lines, read_yaml
from neutronkit.errors import NeutronKitError
from neutronkit.options import numbers
from neutronkit.preprocessing import Preprocessing

Settings = dict[str, Any]
"""A file's keys, however deep they lie. Of two with one name, the outer counts."""

_FILES = (
    *("preprocessor_config.json", "config.json", "1_Pooling/config.json"),  # Hugging Face, timm
    *("inference.yml", "infer_cfg.yml"),  # Paddle
    "metadata.yaml",  # Ultralytics
    "pipeline.json",  # MMDeploy
)
_BICUBIC = ("3", "bicubic")  # Pillow's number for it


def config_files(model: Path) -> tuple[dict[str, Settings], tuple[str, ...]]:
    """By name, and a note on each that cannot be read: some other program's may have its name.

    `model` is the model's file or folder. The hub keeps ONNX files one folder down.
    """
    folder = model if model.is_dir() else model.parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    files, notes = {}, []
    for name in _FILES:
        if path := next((each / name for each in folders if (each / name).is_file()), None):
            try:
                files[name] = flattened((read_json if path.suffix == ".json" else read_yaml)(path))
            except NeutronKitError as error:
                notes.append(f"a config file beside the model is not used. {error}")
    return files, tuple(notes)


def is_for_another_model(settings: Settings, sides: Collection[int]) -> bool:
    """Whether they describe a classifier whose scores or features no output's side could be."""
    architectures = str(settings.get("architectures"))
    if "pretrained_cfg" not in settings and "ForImageClassification" not in architectures:
        return False
    widths = [settings.get(key) for key in ("num_classes", "num_features", "hidden_size")]
    widths += [len(x) for x in [settings.get("id2label")] if isinstance(x, Mapping)]
    widths += [x[-1] for x in [settings.get("hidden_sizes")] if isinstance(x, list) and x]
    return any(widths) and not any(width == side for width in widths for side in sides)


def flattened(tree: object) -> Settings:
    settings: Settings = {}
    branches, seen = [tree], set()
    for branch in branches:
        if isinstance(branch, Mapping | list) and id(branch) not in seen:  # YAML has aliases
            seen.add(id(branch))
            for key, value in branch.items() if isinstance(branch, Mapping) else ():
                settings.setdefault(key, value)
            branches += branch.values() if isinstance(branch, Mapping) else branch
    return settings


def preprocessing_in(settings: Settings) -> Preprocessing | None:
    """None if they state no scale of the pixels, or one that makes no sense."""
    try:
        scale = _scale(settings)
        return Preprocessing(**scale, **_color(settings), **_geometry(settings)) if scale else None
    except (NeutronKitError, ValueError, TypeError, LookupError, ArithmeticError):
        return None


def _scale(settings: Settings) -> Settings:
    mean, std = (settings.get(f"image_{key}", settings.get(key)) for key in ("mean", "std"))
    is_hugging_face = not settings.keys().isdisjoint(("image_mean", "do_resize", "do_rescale"))
    if _is(settings, "do_normalize", False) or (is_hugging_face and std is None):
        mean, std = 0, 1
    if mean is None or std is None:
        return {}
    mean, std = np.array(numbers(mean)), np.array(numbers(std))
    if is_hugging_face:
        is_rescaled = not _is(settings, "do_rescale", False)
        white = 1 / float(settings.get("rescale_factor", 1 / 255)) if is_rescaled else 1
    else:
        is_rescaled = "pretrained_cfg" in settings or _is(settings, "is_scale", True)
        white = 255 if is_rescaled or std.max() < 1 else 1
    if std.max() >= 1 or round(white) != 255:  # else they are as --mean and --std take them
        mean, std = mean * white, std * white
    return {"mean": mean.round(6), "std": std.round(6)}


def _color(settings: Settings) -> Settings:
    is_bgr = _is(settings, "do_flip_channel_order", True) or _is(settings, "to_rgb", False)
    return {"color": "bgr"} if is_bgr or _is(settings, "img_mode", "bgr") else {}


def _geometry(settings: Settings) -> Settings:
    method = str(settings.get("interpolation", settings.get("resample"))).lower()
    geometry: Settings = {"interpolation": "bicubic"} if method in _BICUBIC else {}
    share = settings.get("crop_pct")
    if _is(settings, "do_center_crop", True):
        share = _side(settings["crop_size"]) / _side(settings["size"])
    elif "resize_short" in settings:
        share = _side(settings["size"]) / _side(settings["resize_short"])
    if share:
        is_squashed = _is(settings, "crop_mode", "squash")
        geometry |= {"crop": min(float(share), 1), "resize": "stretch" if is_squashed else "crop"}
    return geometry


def _side(size: Any) -> float:
    return float(min(size.values()) if isinstance(size, Mapping) else size)


def _is(settings: Settings, key: str, value: object) -> bool:
    """YAML's scalars come as text."""
    return str(settings.get(key)).lower() == str(value).lower()


def timm_names(settings: Settings) -> tuple[str, ...]:
    """timm's config names no ImageNet classes. Its package does, if that is installed."""
    is_imagenet = "pretrained_cfg" in settings and settings.get("num_classes") == 1000
    if not (is_imagenet and (timm := importlib.util.find_spec("timm")) and timm.origin):
        return ()
    synsets, lemmas = (
        [line for _, line in read_lines(Path(timm.origin).parent / f"data/_info/imagenet_{name}")]
        for name in ("synsets.txt", "synset_to_lemma.txt")
    )
    by_synset = {line.split()[0]: " ".join(line.split()) for line in lemmas}
    return tuple(by_synset[synset] for synset in synsets)
