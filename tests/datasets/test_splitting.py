"""Calibration and evaluation each have every class, and share no recording."""

from collections import Counter

import numpy as np
import pytest
import soundfile
from PIL import Image

from neutronkit.datasets import input_ranges, open_dataset, split_dataset
from neutronkit.datasets.selection import pick
from neutronkit.graph import Tensor

ROW = [Tensor("x", (1, 2), np.dtype(np.float32))]
WAVE = [Tensor("x", (1, 100), np.dtype(np.float32))]


def rows(labels, **options):
    return open_dataset(
        {"x": np.arange(2.0 * len(labels)).reshape(-1, 2), "y": labels}, ROW, **options
    )


def names(dataset):
    return [sample.name for sample in dataset]


@pytest.mark.parametrize("labels", [np.arange(1000) % 5, np.arange(1000) // 200])
def test_periodic_and_sorted_classes_keep_their_shares(labels):
    split = split_dataset(rows(labels))
    assert Counter(split.calibration.labels) == dict.fromkeys(range(5), 40)
    assert Counter(split.evaluation.labels) == dict.fromkeys(range(5), 160)
    assert not {*names(split.calibration)} & {*names(split.evaluation)}


def test_half_of_a_small_set_is_held_out_and_the_seed_decides_which():
    dataset = rows([0] * 123 + [1, 1, 2, 2, 2])
    first, again, other = (split_dataset(dataset, seed=seed) for seed in (0, 0, 1))
    assert (len(first.calibration), len(first.evaluation)) == (64, 64)
    assert {*first.calibration.labels} == {*first.evaluation.labels} == {0, 1, 2}
    assert names(first.evaluation) == names(again.evaluation) != names(other.evaluation)


def test_a_rare_class_survives_every_limit():
    labels = np.zeros(20_000, int)
    labels[::250] = 1
    dataset = rows(labels, most=1200)
    split = split_dataset(dataset)
    assert (len(dataset), len(split.calibration), len(split.evaluation)) == (1200, 200, 1000)
    assert sum(split.evaluation.labels) >= 30 <= sum(split.calibration.labels)


def test_pick_gives_exactly_as_many_as_asked():
    rng = np.random.default_rng(0)
    for _ in range(300):
        classes = rng.zipf(rng.uniform(1.1, 3), rng.integers(2, 80)).tolist()
        count = int(rng.integers(1, len(classes)))
        chosen = pick(classes, count, least=int(rng.integers(1, 9)))
        assert len(set(chosen)) == count
        assert len({classes[at] for at in chosen}) == len(set(classes)) or count < len(set(classes))


@pytest.mark.parametrize("files", [1, 4])
def test_a_recordings_frames_stay_together(tmp_path, files):
    rng = np.random.default_rng(0)
    for label in "01":
        (tmp_path / label).mkdir()
        for index in range(files):
            soundfile.write(tmp_path / label / f"{index}.wav", rng.uniform(-1, 1, 1000), 8000)
    split = split_dataset(open_dataset(tmp_path, WAVE))
    parts = split.calibration, split.evaluation
    assert all({*part.labels} == {0, 1} for part in parts)
    first, second = ([name.split("[") for name in names(part)] for part in parts)
    if files == 1:
        assert max(frame for _, frame in first) < min(frame for _, frame in second)
    else:
        assert not {file for file, _ in first} & {file for file, _ in second}


@pytest.mark.parametrize(
    ("folders", "labels", "evaluated"),
    [
        (["bus", "car", "train"], [0, 1, 2], 3),
        (["train/bus", "train/train", "val/car"], [0, 2, 1], 1),
    ],
)
def test_a_class_may_be_called_train(tmp_path, folders, labels, evaluated):
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
        Image.new("L", (4, 4)).save(tmp_path / folder / "a.png")
    inputs = [Tensor("x", (1, 4, 4, 1), np.dtype(np.float32))]
    dataset = open_dataset(tmp_path, inputs, labels=["bus", "car", "train"])
    assert (dataset.labels, len(dataset.for_evaluation())) == (labels, evaluated)


def test_the_input_range_has_a_recordings_one_loud_frame():
    frames = np.full((4, 500, 2), 0.01)
    frames[2, 333] = -1, 1
    (seen,) = input_ranges(open_dataset(frames, ROW), ROW)
    assert (seen.min, seen.max) == (-1, 1)
