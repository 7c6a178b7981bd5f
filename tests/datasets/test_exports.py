"""Data sets as Ultralytics, Roboflow, CVAT and Label Studio write them."""

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from neutronkit import NeutronKitError
from neutronkit.datasets import COCO_CLASSES, IGNORED, open_dataset
from neutronkit.graph import Tensor

INPUTS = [Tensor("images", (1, 8, 8, 3), np.dtype(np.float32))]
DOG = "1 0.2 0.3 0.2 0.4\n"
BOX = [[8, 4, 24, 20]]


def make(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            Image.fromarray(np.zeros((40, 80), np.uint8) if content is None else content).save(path)
    return root


def cvat(shape):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("cat", "dog"))
    image = f'<image id="0" name="a.jpg" subset="default" width="80" height="40">{shape}</image>'
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    return {
        "images/default/a.jpg": None,
        "annotations.xml": f"<annotations>{meta}{image}</annotations>",
    }


def label_studio(kind, value):
    result = {"type": kind, "original_width": 80, "original_height": 40, "value": value}
    annotations = [{"result": [result]}, {"result": [], "was_cancelled": True}]
    task = {"annotations": annotations, "data": {"image": "/data/upload/1/0a1b2c3d-my%20a.jpg"}}
    return {"images/my a.jpg": None, "project-1.json": json.dumps([task])}


CVAT_BOX = '<box label="dog" xtl="8" ytl="4" xbr="24" ybr="20"/>'
STUDIO_BOX = {"x": 10, "y": 10, "width": 20, "height": 40, "rectanglelabels": ["dog"]}
EXPORTS = {
    "Roboflow Darknet": {
        "valid/a.jpg": None,
        "valid/a.txt": DOG,
        "valid/_darknet.labels": "cat\ndog",
    },
    "CVAT YOLO": {
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": DOG,
        "obj.names": "cat\ndog",
    },
    "CVAT Ultralytics": {
        "images/train/a.jpg": None,
        "labels/train/a.txt": DOG,
        "train.txt": "data/images/train/a.jpg",
        "data.yaml": "names: {0: cat, 1: dog}\npath: .\ntrain: train.txt",
    },
    "CVAT": cvat(CVAT_BOX),
    "Label Studio YOLO": {"images/a.jpg": None, "labels/a.txt": DOG, "classes.txt": "cat\ndog"},
    "Label Studio": label_studio("rectanglelabels", STUDIO_BOX),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_export_gives_the_box_and_its_class(tmp_path, tool):
    dataset = open_dataset(make(tmp_path, EXPORTS[tool]), INPUTS, labels=["dog", "fox", "cat"])
    (sample,) = dataset
    np.testing.assert_allclose(sample.objects.boxes, BOX)
    assert (sample.objects.classes.tolist(), sample.objects.corners) == ([0], None)
    assert not dataset.warnings


@pytest.mark.parametrize(
    "files",
    [
        {"images/a.jpg": None, "labels/a.txt": "0 .3 .1 .3 .5 .1 .5 .1 .1"},
        cvat(CVAT_BOX.replace("/>", ' rotation="90"/>')),
        label_studio("rectanglelabels", STUDIO_BOX | {"x": 30, "rotation": 90}),
    ],
)
def test_rotated_boxes(tmp_path, files):
    objects = open_dataset(make(tmp_path, files), INPUTS)[0].objects
    np.testing.assert_allclose(objects.corners, [[[24, 4], [24, 20], [8, 20], [8, 4]]])
    np.testing.assert_allclose(objects.boxes, BOX)


@pytest.mark.parametrize(
    "files",
    [
        cvat('<tag label="dog"/>'),
        label_studio("choices", {"choices": ["dog"]}),
        {"photos/a.jpg": None, "index.csv": "file,label\na.jpg,dog"},
    ],
)
def test_classes_of_whole_photos(tmp_path, files):
    assert open_dataset(make(tmp_path, files), INPUTS, labels=["cat", "dog"]).labels == [1]


def test_validation_is_a_name_for_val(tmp_path):
    files = {f"images/{name}/{name}.jpg": None for name in "abc"}
    files["d.yaml"] = "train: images/a\nvalidation: images/b\ntest: images/c\nnc: 2"
    (sample,) = open_dataset(make(tmp_path, files), INPUTS).for_evaluation()
    assert sample.photo.path.name == "b.jpg"


def test_a_pose_has_ultralytics_area_and_sigmas(tmp_path):
    settings = "val: images\nnc: 2\nkpt_shape: [2, 2]\nkpt_oks_sigmas: [0.1, 0.25]"
    make(
        tmp_path,
        {"images/a.jpg": None, "labels/a.txt": f"{DOG[:-1]} .2 .2 .2 .3", "d.yaml": settings},
    )
    objects = open_dataset(tmp_path, INPUTS)[0].objects
    assert objects.areas == pytest.approx([0.53 * 16 * 16])
    assert objects.keypoint_sigmas.tolist() == [0.1, 0.25]
    make(tmp_path, {"d.yaml": settings.replace(", 0.25", "")})
    with pytest.raises(NeutronKitError, match=r"d\.yaml: `kpt_oks_sigmas`"):
        open_dataset(tmp_path, INPUTS)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(None, [IGNORED, 0, 1, 2]), (["sky", "road", "car"], [IGNORED, 1, 2, 0])],
)
def test_semantic_masks_are_mapped(tmp_path, labels, expected):
    settings = "val: images/val\nnames: [road, car, sky]\nmasks_dir: ann\nlabel_mapping:\n"
    settings += "  -1: ignore_label\n  0: ignore_label\n  7: 0\n  26: 1\n"
    mask = np.tile(np.uint8([0, 7, 26, 2]), (40, 20))
    make(tmp_path, {"images/val/a.jpg": None, "ann/val/a.png": mask, "d.yaml": settings})
    dataset = open_dataset(tmp_path, INPUTS, class_count=3, labels=labels)
    assert dataset[0].mask.read()[0, :4].tolist() == expected
    assert dataset.class_names == tuple(labels or ("road", "car", "sky"))


def test_polygons_are_a_semantic_models_masks(tmp_path):
    lines = "1 .1 .1 .2 .1 .2 .3 .1 .3\n0 0 0 .5 0 .5 1 0 1"
    make(tmp_path, {"images/a.jpg": None, "labels/a.txt": lines, "classes.txt": "cat\ndog"})
    mask = open_dataset(tmp_path, INPUTS, labels=["cat", "dog", "background"])[0].mask.read()
    assert mask[8, [2, 12, 60]].tolist() == [0, 1, 2]


def test_depth_is_in_metres(tmp_path):
    settings = "val: images\nnc: 1\ndepth_scale: 256\nmax_depth: 80"
    depth = np.tile(np.uint16([512, 90 * 256]), (40, 40))
    make(tmp_path, {"images/a.jpg": None, "depth/a.png": depth, "d.yaml": settings})
    signal = open_dataset(tmp_path, INPUTS, target="signal")[0].signal
    assert signal.read()[0, :2, 0].tolist() == [2, 0]


def test_cocos_classes_sorted_by_name_keep_the_models_order(tmp_path):
    names = sorted(COCO_CLASSES)
    make(tmp_path, {"images/a.jpg": None, "labels/a.txt": DOG, "classes.txt": "\n".join(names)})
    dataset = open_dataset(tmp_path, INPUTS, class_count=80)
    assert dataset[0].objects.classes.tolist() == [COCO_CLASSES.index(names[1])]


def test_a_large_coco_file_is_streamed_and_only_what_is_used_is_kept(tmp_path):
    make(tmp_path, {"a.png": None})
    outline = [[8.5, 4.5, 24.5, 4.5, 24.5, 20.5] * 200]
    description = {
        "images": [{"id": i, "file_name": "a.png"} for i in range(1000)],
        "annotations": [
            {"image_id": i, "category_id": 1, "bbox": [i, 0, 1, 1], "segmentation": outline}
            for i in range(1000)
        ],
        "categories": [{"id": 1, "name": "thing"}],
    }
    size = (tmp_path / "a.json").write_text(json.dumps(description), "utf-8-sig")
    open_dataset(tmp_path / "a.json", INPUTS, most=1)  # imports
    tracemalloc.start()
    dataset = open_dataset(tmp_path / "a.json", INPUTS, most=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [sample.objects.boxes[0, 0] // 100 for sample in dataset] == list(range(10))
    assert peak < 2 * size  # parsed whole, it takes over five times its size
