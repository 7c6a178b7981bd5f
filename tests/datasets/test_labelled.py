"""The same objects in each format must give the same labels."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from neutronkit import NeutronKitError, Preprocessing
from neutronkit.datasets import IGNORED, open_dataset, split_dataset
from neutronkit.graph import Tensor

INPUTS = [Tensor("images", (1, 32, 32, 3), np.dtype(np.float32))]
BOXES = [[8, 4, 24, 20], [40, 10, 64, 30]]
LINES = "0 0.2 0.3 0.2 0.4\n1 0.65 0.5 0.3 0.5\n"


def photo(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (40, 80, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path)


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def ultralytics(root, lines=LINES, more="", encoding="utf-8"):
    photo(root / "images/val/a.png")
    write(root / "labels/val/a.txt", lines, encoding)
    text = f"path: ../elsewhere\nval: images/val\nnames: [cat, dog]\n{more}"
    return write(root / "data.yaml", text, encoding)


def coco(root, changes=({}, {}), categories=((17, "cat"), (18, "dog"))):
    photo(root / "val2017/a.png")
    annotations = [
        {"id": i + 1, "image_id": 7, "category_id": categories[i - 2][0]}
        | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
        | changes[i]
        for i, (x1, y1, x2, y2) in enumerate(BOXES)
    ]
    description = {
        "images": [{"id": 7, "file_name": "a.png", "width": 80, "height": 40}],
        "annotations": annotations,
        "categories": [{"id": i, "name": n, "supercategory": "pets"} for i, n in categories],
    }
    return write(root / "annotations/instances_val2017.json", json.dumps(description))


def voc(root):
    photo(root / "JPEGImages/a.png")
    objects = "".join(
        f"<object><name>{name}</name><difficult>{int(name == 'dog')}</difficult>"
        "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>"
        for name, (x1, y1, x2, y2) in zip(("cat", "dog"), BOXES, strict=True)
    )
    write(root / "Annotations/a.xml", f"<annotation>{objects}</annotation>")
    return root


@pytest.mark.parametrize("make", [ultralytics, coco, voc])
def test_each_format_gives_the_models_classes_in_the_photos_pixels(tmp_path, make):
    for data in (make(tmp_path), tmp_path):
        dataset = open_dataset(data, INPUTS, labels=["Dog", "bird", "cat"])
        (sample,) = dataset
        np.testing.assert_allclose(sample.objects.boxes, BOXES)
        np.testing.assert_allclose(sample.objects.areas, [256, 480])
        assert sample.objects.classes.tolist() == [2, 0]
        assert sample.objects.crowd.tolist() == [False, make is voc]
        assert (dataset.label_kinds, dataset.warnings) == ({"boxes"}, ())


@pytest.mark.parametrize("make", [ultralytics, coco, voc])
@pytest.mark.parametrize(("count", "cat"), [(80, 15), (81, 16), (90, 16), (91, 17), (21, 8)])
def test_public_classes_follow_the_models_class_count(tmp_path, make, count, cat):
    dataset = open_dataset(make(tmp_path), INPUTS, class_count=count)
    assert dataset[0].objects.classes[0] == cat
    assert dataset.class_names[cat] == "cat"


def test_classes_that_cannot_be_matched_are_not_guessed(tmp_path):
    dataset = open_dataset(ultralytics(tmp_path), INPUTS, class_count=3)
    assert dataset[0].objects is None
    assert "--labels" in dataset.warnings[0]
    with pytest.raises(NeutronKitError, match="background"):
        open_dataset(tmp_path, INPUTS, labels=["cat", "dog"], class_count=3)


def test_a_projects_own_category_is_no_class(tmp_path):
    data = coco(tmp_path, categories=((0, "pets"), (1, "tabby"), (2, "pug")))
    dataset = open_dataset(data, INPUTS)
    assert (dataset.class_names, dataset[0].objects.classes.tolist()) == (("tabby", "pug"), [0, 1])


@pytest.mark.parametrize(
    ("lines", "encoding"),
    [
        (LINES.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        (LINES.replace(" ", "\t"), "utf-16"),
        (LINES.replace(".", ","), "cp1252"),
        (LINES.replace(" ", ",") * 2, "utf-8"),
    ],
)
def test_label_files_as_other_programs_save_them(tmp_path, lines, encoding):
    (sample,) = open_dataset(ultralytics(tmp_path, lines, encoding=encoding), INPUTS)
    np.testing.assert_allclose(sample.objects.boxes, BOXES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "class is 2"),
        ("0 16 12 16 16", "coordinate 16"),
        ("cat 0.5 0.5 0.1 0.1", "not a class's index"),
        ("0 0.5 0.5 0.1", "4 numbers"),
    ],
)
def test_a_bad_label_names_its_line(tmp_path, line, message):
    with pytest.raises(NeutronKitError, match=f"a.txt, line 3: .*{message}"):
        open_dataset(ultralytics(tmp_path, LINES + line), INPUTS)


def test_ultralytics_polygons_and_key_points(tmp_path):
    (sample,) = open_dataset(ultralytics(tmp_path, "1 .1 .1 .3 .1 .3 .5 .1 .5"), INPUTS)
    expected = np.zeros((40, 80), bool)
    expected[4:20, 8:24] = True
    np.testing.assert_array_equal(sample.objects.mask(0), expected)
    np.testing.assert_allclose(sample.objects.boxes, BOXES[:1])

    data = ultralytics(tmp_path, "0 .2 .3 .2 .4 .25 .5 2 0 0 0", "kpt_shape: [2, 3]")
    keypoints = open_dataset(data, INPUTS)[0].objects.keypoints
    np.testing.assert_allclose(keypoints, [[[20, 20, 2], [0, 0, 0]]])


@pytest.mark.parametrize("compressed", [False, True])
def test_coco_masks_are_those_of_pycocotools(tmp_path, compressed):
    runs = {"size": [40, 80], "counts": [900, 45, 3, 700, 52, 1, 1499]}
    if compressed:
        runs["counts"] = coco_masks.frPyObjects(runs, 40, 80)["counts"].decode()
    polygons = [[8.3, 4.1, 30.7, 9.2, 17.5, 33.3], [50, 5, 70.5, 5, 61, 21.9]]
    changes = ({"segmentation": polygons, "area": 9.5}, {"segmentation": runs, "iscrowd": 1})
    objects = open_dataset(data := coco(tmp_path, changes), INPUTS)[0].objects
    reference = COCO(data)
    for index in (0, 1):
        expected = reference.annToMask(reference.anns[index + 1])
        np.testing.assert_array_equal(objects.mask(index), expected)
    assert (objects.crowd.tolist(), objects.areas.tolist()) == ([False, True], [9.5, 746])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"segmentation": {"size": [40, 80], "counts": [5, 9999]}}, "do not cover"),
        ({"category_id": 99}, "category 99"),
        ({"bbox": [1, 2, None, 4]}, "not finite"),
        ({"bbox": []}, "'bbox' is missing"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, change, message):
    with pytest.raises(NeutronKitError, match=f"annotation 2: .*{message}"):
        open_dataset(coco(tmp_path, ({}, change)), INPUTS)


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_a_photos_transform_leads_to_where_its_pixels_went(tmp_path, resize):
    pixels = np.zeros((200, 330), np.uint8)
    pixels[60:120, 120:200] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (sample,) = open_dataset(tmp_path, INPUTS, Preprocessing(resize=resize, crop=0.8))
    light = sample.arrays[0][0, ..., 0]
    centre = [(light * (axis + 0.5)).sum() / light.sum() for axis in np.indices((32, 32))[::-1]]
    np.testing.assert_allclose(sample.photo.to_photo(np.array(centre)), [160, 90], atol=0.3)
    np.testing.assert_array_equal(sample.photo.read()[..., 2], pixels)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "binary"])
def test_mask_images(tmp_path, mode):
    classes = np.zeros((40, 80), np.uint8)
    classes[:9], classes[9:20, 30:], classes[-1] = 1, 15, 255
    expected = np.where(classes == 255, IGNORED, classes.astype(int))
    palette = np.zeros((256, 3), np.uint8)
    palette[[1, 15, 255]] = [(128, 0, 0), (192, 128, 128), (224, 224, 192)]
    mask = Image.fromarray(classes)
    if mode == "binary":
        mask, expected = Image.fromarray((classes == 1) * np.uint8(255)), classes == 1
    elif mode != "L":
        mask.putpalette(palette.tobytes())
        mask = mask.convert(mode)
    photo(tmp_path / "images/a.jpg")
    (tmp_path / "masks").mkdir()
    mask.save(tmp_path / "masks/a_mask.png")
    (sample,) = open_dataset(tmp_path, INPUTS, class_count=1 if mode == "binary" else 21)
    np.testing.assert_array_equal(sample.mask.read(), expected)
    assert open_dataset(tmp_path, INPUTS, class_count=5)[0].mask is None


@pytest.mark.parametrize(("val", "sizes"), [("train", (3, 3)), ("copy", (3, 3)), ("val", (5, 2))])
def test_train_and_val_never_share_a_photo(tmp_path, val, sizes):
    for folder, seeds in {"train": range(6), "copy": range(6), "val": (5, 6)}.items():
        for seed in seeds:
            photo(tmp_path / f"images/{folder}/{seed}.png", seed)
            write(tmp_path / f"labels/{folder}/{seed}.txt", LINES)
    data = write(tmp_path / "d.yaml", f"train: images/train\nval: images/{val}\nnc: 2")
    split = split_dataset(open_dataset(data, INPUTS))
    first, second = ({s.photo.path.name for s in x} for x in (split.calibration, split.evaluation))
    assert (len(first), len(second)) == sizes
    assert not first & second


@pytest.mark.parametrize(
    ("photos", "masks", "count"),
    [
        ("frames", "masks", 1),
        (".", "masks", 1),
        ("a_images", "a_masks", 1),
        ("no_masks", "masks", 2),
    ],
)
def test_masks_are_not_samples_unless_they_are_a_class(tmp_path, photos, masks, count):
    photo(tmp_path / photos / "a.png")
    (tmp_path / masks).mkdir()
    Image.new("L", (80, 40), 1).save(tmp_path / masks / "a.png")
    dataset = open_dataset(tmp_path, INPUTS)
    assert (len(dataset), "class_mask" in dataset.label_kinds) == (count, count == 1)
