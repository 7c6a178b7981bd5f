"""A sample's target may be a class, numbers, text or a signal."""

import numpy as np
import pytest
import soundfile
from PIL import Image

from neutronkit.datasets import open_dataset
from neutronkit.graph import Tensor

ROW = [Tensor("x", (1, 3), np.dtype(np.float32))]
PHOTO = [Tensor("x", (1, 4, 5, 3), np.dtype(np.float32))]
X = np.arange(12).reshape(4, 3) / 8
Y = np.array([[0.5, 10], [1.5, 20], [2.5, 40], [3.5, 30]])


def picture(path, value=0, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 10), value, dtype)).save(path)


def test_numbers_in_arrays_and_tuples():
    for data in ({"x": X, "y": Y}, zip(X, Y, strict=True)):
        dataset = open_dataset(data, ROW)
        assert dataset.label_kinds == {"numbers"}
        np.testing.assert_array_equal([sample.numbers for sample in dataset], Y)


@pytest.mark.parametrize("options", [{"target": "numbers"}, {"class_count": 1}])
def test_whole_numbers_are_a_target_too(options):
    dataset = open_dataset({"x": X, "y": [31, 45, 8, 60]}, ROW, **options)
    assert [sample.numbers.item() for sample in dataset] == [31, 45, 8, 60]


@pytest.mark.parametrize(
    ("headings", "order", "target"),
    [
        ("target_1,target_2,a,b,c", [3, 4, 0, 1, 2], "class"),
        ("a,b,c,y1,y2", [0, 1, 2, 3, 4], "class"),
        ("a,b,c,torque,heat", [0, 1, 2, 3, 4], "numbers"),
    ],
)
def test_a_tables_target_columns(tmp_path, headings, order, target):
    table = np.hstack([X, Y])[:, order]
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=headings, comments="")
    dataset = open_dataset(tmp_path / "a.csv", ROW, target=target)
    np.testing.assert_array_equal([sample.arrays[0][0] for sample in dataset], X)
    np.testing.assert_array_equal([sample.numbers for sample in dataset], Y)


@pytest.mark.parametrize("y", [[0, 0, 1, 2], [1, 1, -1, -1], ["good", "good", "crack", "hole"]])
def test_anomalies(y):
    assert open_dataset({"x": X, "y": y}, ROW, target="anomaly").labels == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        '0.png\t007\n1.png\t"A", b; c\n',
        '0.png 007\n1.png "A", b; c\n',
        'text,file\n007,0.png\n"""A"", b; c",1.png\n',
    ],
)
def test_transcripts_stay_as_written(tmp_path, text):
    picture(tmp_path / "0.png"), picture(tmp_path / "1.png")
    (tmp_path / "gt.txt").write_text(text)
    dataset = open_dataset(tmp_path / "gt.txt", PHOTO, target="text")
    assert [sample.text for sample in dataset] == ["007", '"A", b; c']


@pytest.mark.parametrize("target", ["signal", "class"])
@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("images/val/{}.png", "depth/val/{}.png"),
        ("valid_LR_bicubic/X2/080{}x2.png", "valid_HR/080{}.png"),
        ("{}_rgb.png", "{}_depth.png"),
    ],
)
def test_paired_pictures(tmp_path, source, truth, target):
    for index in range(3):
        picture(tmp_path / source.format(index), index)
        picture(tmp_path / truth.format(index), 1000 * index, np.uint16)
    dataset = open_dataset(tmp_path, PHOTO, target=target)
    assert [sample.signal.read()[0, 0].item() for sample in dataset] == [0, 1000, 2000]
    assert [sample.photo.read()[0, 0, 0] for sample in dataset] == [0, 1, 2]


def test_classes_with_the_same_file_names_are_no_pairs(tmp_path):
    for name in ("noisy", "clean", "mask", "face"):
        picture(tmp_path / name / "1.png")
    assert open_dataset(tmp_path, PHOTO, labels=["clean", "face", "mask", "noisy"]).labels == [
        0,
        1,
        2,
        3,
    ]


def test_a_frame_has_its_stretch_of_the_clean_recording(tmp_path):
    wave = np.sin(np.arange(4000) / 9) / 2
    for name, gain in (("noisy_testset_wav", 1), ("clean_testset_wav", -1)):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "p1.wav", gain * wave, 8000)
    dataset = open_dataset(tmp_path, [Tensor("x", (1, 512), np.dtype(np.float32))], target="signal")
    assert len(dataset) == 7
    for sample in dataset:
        np.testing.assert_allclose(sample.signal.read(), -sample.arrays[0][0], atol=1e-4)
