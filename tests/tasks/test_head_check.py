"""A head with no decoding in its graph is read only as the data bears out."""

import numpy as np
import pytest

from neutronkit import Preprocessing, tasks
from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import TaskOptions
from neutronkit.datasets import Dataset, Objects, Photo, Sample
from neutronkit.tasks.heads.check import check_head
from support import heads
from support.onnx_models import OnnxBuilder

SIDE, STRIDES, SHAPE = 64, (8, 16), (1, 64, 64, 3)
CHANNELS = 33  # a score, and 8 bins for each side


def gfl_that_copies_its_input(gain=1, bias=0):
    """Each cell's outputs are the first values of its own pixels, so a test can write them."""
    m = OnnxBuilder()
    image, outputs = m.input((1, 3, SIDE, SIDE)), []
    for stride in STRIDES:
        weights = np.zeros((CHANNELS, stride, stride, 3), np.float32)
        for channel in range(CHANNELS):
            weights[(channel, *place_of(channel, stride))] = gain
        x = m.Conv(
            image,
            weights.transpose(0, 3, 1, 2).copy(),
            np.full(CHANNELS, bias, np.float32),
            strides=[stride] * 2,
        )
        outputs += [m.Sigmoid(m.Slice(x, [0], [1], [1])), m.Slice(x, [1], [CHANNELS], [1])]
    return heads.converted(m.model(*outputs))


def place_of(channel, stride):
    """The levels use different colours."""
    return channel // 8, channel % 8, STRIDES.index(stride)


def scene(seed, inset, labelled, sides=None):
    """One object. The cells near its centre give its sides, as measured from `inset`."""
    random = np.random.default_rng(seed)
    centre, half = random.uniform(26, 38, 2), random.uniform(16, 22, 2)
    box, image = np.concatenate([centre - half, centre + half]), np.zeros(SHAPE, np.float32)
    for stride in STRIDES:
        for row, column in np.ndindex(SIDE // stride, SIDE // stride):
            origin = (np.array([column, row]) + inset) * stride
            wanted = sides or np.concatenate([origin - box[:2], box[2:] - origin]) / stride
            shares = np.maximum(1 - np.abs(np.arange(8) - np.reshape(wanted, (4, 1))), 1e-6)
            is_near = np.abs((np.array([column, row]) + 0.5) * stride - centre).max() < 9
            for channel, value in enumerate([3 if is_near else -6, *np.log(shares).ravel()]):
                y, x, colour = place_of(channel, stride)
                image[0, row * stride + y, column * stride + x, colour] = value
    if not labelled:
        return Sample("", (image,))
    photo = Photo(None, SIDE, SIDE, (SIDE, SIDE), (1, 1), (0, 0), lambda: None)
    objects = Objects(box[None], np.zeros(1, int), np.zeros(1, bool), np.ones(1))
    return Sample("", (image,), photo=photo, objects=objects)


@pytest.fixture(scope="module")
def model():
    return gfl_that_copies_its_input()


def checked(model, samples):
    return check_head(model, tasks.recognise(model), Dataset([lambda s=s: s for s in samples]))


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("inset", "family"), [(0.5, "NanoDet"), (0.0, "NanoDet-Plus")])
def test_the_data_chooses_among_readings(model, inset, family, labelled):
    task = checked(model, [scene(seed, inset, labelled) for seed in range(8)])
    assert task.family == family and task.is_sure and not task.is_unconfirmed
    assert ("match the labels" if labelled else "cells agree") in task.notes[0]
    sample, cut = scene(99, inset, labelled=True), tasks.cut(model, task)
    found = heads.decoded(cut.model, cut.task, sample.arrays[0])
    np.testing.assert_allclose(found.boxes, sample.objects.boxes, atol=0.01)


def test_a_reading_that_the_data_refutes_is_dropped(model):
    """The numbers are not distances from the cell, so each cell would see the object elsewhere."""
    task = checked(model, [scene(seed, 0.5, False, sides=[2, 2, 2, 2]) for seed in range(8)])
    assert not task.is_decoded and not task.is_sure and "disagree" in task.notes[0]


def test_samples_without_objects_confirm_nothing(model):
    task = checked(model, [Sample("", (np.full(SHAPE, -6, np.float32),))] * 4)
    assert task.is_decoded and task.is_unconfirmed


def test_a_softmax_that_fires_everywhere_is_not_fomo():
    model = heads.float_model("fomo")
    assert not checked(model, [Sample("", (heads.samples(),))]).is_decoded


def test_a_head_that_its_graph_decodes_needs_no_data():
    model = heads.float_model("yolov8")
    assert checked(model, [None]) == tasks.recognise(model)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_data_tells_simccs_x_from_its_y(order):
    """Each colour is a key point. Its bins are the sums of the columns, or of the rows."""
    m = OnnxBuilder()
    image = m.Conv(m.input((1, 3, SIDE, SIDE)), np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))
    sums = [m.ReduceSum(image, [axis], keepdims=0) for axis in (2, 3)]
    bins = [m.MatMul(sums[at], 2 * np.eye(SIDE, dtype=np.float32)) for at in order]
    model, points = heads.converted(m.model(*bins)), np.array([[10, 40], [30, 5], [50, 22]])
    picture = np.zeros(SHAPE, np.float32)
    picture[0, points[:, 1], points[:, 0], range(3)] = 1
    task = checked(model, [Sample("", (picture,))])
    np.testing.assert_array_equal(heads.decoded(model, task, picture).keypoints[0, :, :2], points)
    assert not task.is_unconfirmed
    assert checked(model, [Sample("", (0 * picture,))]).is_unconfirmed


def test_a_familys_preprocessing_that_nothing_confirms_is_a_doubt():
    """This head takes p / 255, where its family takes ImageNet's values."""
    values = np.concatenate([scene(seed, 0.5, labelled=False).arrays[0] for seed in range(20)])
    photos = np.rint((values + 14) / 20 * 255).astype(np.uint8)
    model = gfl_that_copies_its_input(gain=20, bias=-14)
    order = -1 if tasks.recognise(model).image.color == "bgr" else 1
    task = prepare(model, photos[..., ::order], TaskOptions()).task
    right = Preprocessing(mean=0, std=255)
    assert any(flags.startswith("--std 255") for flags in task.preprocessing_doubts)
    task = prepare(model, photos[..., ::order], TaskOptions(preprocessing=right)).task
    assert task.image.std == (255,) * 3 and task.is_sure and not task.preprocessing_doubts
