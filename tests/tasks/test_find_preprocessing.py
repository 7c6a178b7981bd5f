"""Preprocessing from config files, from the labels and from the model's own answers."""

import json

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import Preprocessing, tasks
from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import TaskOptions
from neutronkit.tasks.config_files import flattened, preprocessing_in
from neutronkit.tflite import read_model
from support import heads
from support.onnx_models import OnnxBuilder

COLOURS = np.array([[200, 60, 40], [60, 190, 70], [40, 70, 200], [60, 60, 60], [190, 190, 190]])
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def nearest_colour(mean, std, order=slice(None), softmax=True):
    """A classifier for pixels that became (p - mean) / std. It is exact, so needs no training."""
    m, centres = OnnxBuilder(), (COLOURS[:, order] - 128) / 32
    weights = np.float32(centres * std / 32)[:, :, None, None]
    bias = np.float32(centres @ (np.ones(3) * (mean - 128) / 32) - (centres**2).sum(1) / 2)
    logits = m.Flatten(m.GlobalAveragePool(m.Conv(m.input((1, 3, 8, 8)), weights, bias)))
    return m.model(m.Softmax(logits) if softmax else m.Relu(logits))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for at in range(60):
        pixels = COLOURS[at % 5] + random.normal(0, 12, 3) + random.normal(0, 9, (8, 8, 3))
        for place in (folder / "labelled" / str(at % 5), folder / "plain"):
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(place / f"{at}.png")
    return folder


def found(model, data, **options):
    return prepare(heads.converted(model), data, TaskOptions(**options))


@pytest.mark.parametrize(
    ("mean", "std", "order", "expected"),
    [
        (0, 255, 1, "RGB, p / 255,"),
        (127.5, 127.5, 1, "RGB, (p - 127.5) / 127.5,"),
        (0, 1, 1, "RGB, p,"),
        (0, 255, -1, "BGR, p / 255,"),
    ],
)
def test_labels_show_the_scale_and_the_colours(photos, mean, std, order, expected):
    job = found(nearest_colour(mean, std, slice(None, None, order)), photos / "labelled")
    assert str(job.task.image).startswith(expected) and not job.task.preprocessing_doubts
    assert job.samples.preprocessing.std == std, "the samples are prepared that way too"


def test_pixels_up_to_255_are_found_without_labels_and_the_recipe_repeats_it(photos, tmp_path):
    model = tmp_path / "m.onnx"
    model.write_bytes(nearest_colour(0, 1).SerializeToString())
    first = neutronkit.build(model, dataset=photos / "plain", output=tmp_path / "a")
    assert str(tasks.read_task(read_model(first.int8_model)).image) == "RGB, p, resized to 8x8"
    (image,) = neutronkit.predict(first.int8_model, photos / "plain/2.png").images
    assert image["classes"][0]["class"] == 2
    assert "std = 1" in (tmp_path / "a/recipe.toml").read_text()
    again = neutronkit.build(tmp_path / "a/recipe.toml", output=tmp_path / "b")
    assert again.int8_model == first.int8_model


def test_without_evidence_the_flags_are_named_and_they_end_the_doubt(photos):
    model = nearest_colour(0, 255, softmax=False)
    doubts = found(model, photos / "plain").task.preprocessing_doubts
    assert doubts[:2] == ("--std 255", "--mean 127.5 --std 127.5")
    told = found(model, photos / "plain", preprocessing=Preprocessing(std=255))
    assert not told.task.preprocessing_doubts


def test_a_lead_on_the_labels_that_is_within_the_noise_is_a_doubt(photos):
    """Each form gets one class right, so their figures tie and their answers differ."""
    m, greys = OnnxBuilder(), np.float32([-0.53, 0.39, 9, 9, 9])[[2, 1, 3, 0, 4]]
    weights = np.repeat(greys[:, None, None, None] * 20 / 3, 3, axis=1)
    logits = m.GlobalAveragePool(m.Conv(m.input((1, 3, 8, 8)), weights, -10 * greys**2))
    task = found(m.model(m.Softmax(m.Flatten(logits))), photos / "labelled").task
    assert len(task.preprocessing_doubts) > 1


def test_a_few_classes_without_labels_never_displace_the_default(photos):
    """Photos of one class would favour whichever wrong form scatters them."""
    job = found(nearest_colour(127.5, 127.5), photos / "plain")
    assert job.task.image.mean == (0,) * 3
    assert "--mean 127.5 --std 127.5" in job.task.preprocessing_doubts


SCENES = np.random.default_rng(0).normal(115, 50, (16, 8, 8, 3)).clip(0, 255).astype(np.uint8)
SCENES = SCENES.repeat(8, axis=1).repeat(8, axis=2)


def backbone(m, mean, std, normalized=True, scenes=SCENES):
    """Its layers are as batch normalization leaves them after training on (p - mean) / std."""
    x, values = m.input((1, 3, 64, 64)), (scenes.reshape(-1, 3)[::8] - mean) / std
    for _ in range(4):
        weights = m.random(32, values.shape[1]) / np.sqrt(values.shape[1])
        bias = 0.02 * m.random(32)
        if normalized:
            weights = weights / (values @ weights.T).std(axis=0)[:, None]
            bias = 0.3 * m.random(32) - (values @ weights.T).mean(axis=0)
        values = np.maximum(values @ weights.T + bias, 0)
        x = m.Relu(m.Conv(x, np.float32(weights)[..., None, None], np.float32(bias)))
    return x


@pytest.mark.parametrize(("mean", "std"), [(0, 255), (127.5, 127.5), (114.5, 57.6)])
def test_the_first_layers_show_the_scale_without_labels_or_classes(mean, std):
    m = OnnxBuilder()
    job = found(m.model(m.GlobalMaxPool(backbone(m, mean, std))), SCENES)
    assert np.mean(job.task.image.std) == pytest.approx(std, abs=0.1)
    assert not job.task.preprocessing_doubts
    assert any("add --color bgr" in note for note in job.notes)


def test_a_model_that_took_its_own_datas_statistics_is_not_given_a_usual_form():
    m, dim = OnnxBuilder(), SCENES // 4 + 10
    task = found(m.model(m.GlobalMaxPool(backbone(m, 38.0, 12, scenes=dim))), dim).task
    assert (task.image.mean[0], task.image.std[0]) == pytest.approx((38, 12), abs=1)
    assert task.preprocessing_doubts, "the training's own figures are still to be given"


def test_layers_that_were_never_normalized_show_nothing():
    m = OnnxBuilder()
    job = found(m.model(m.GlobalMaxPool(backbone(m, 114.5, 57.6, normalized=False))), SCENES)
    assert len(job.task.preprocessing_doubts) == 4


@pytest.mark.parametrize(("mean", "std"), [(0, 255), (114.5, 57.6)], ids=["retrained", "usual"])
def test_the_first_layers_confirm_or_overrule_a_family(mean, std):
    m = OnnxBuilder()
    x, outputs = backbone(m, mean, std), []
    for stride in (8, 16):
        cells = m.AveragePool(x, kernel_shape=[stride] * 2, strides=[stride] * 2)
        outputs += [m.Sigmoid(m.conv(cells, 2)), m.conv(cells, 32)]
    assert tasks.recognise(heads.converted(m.model(*outputs))).family == "NanoDet"
    task = found(m.model(*outputs), SCENES).task
    assert np.mean(task.image.std) == pytest.approx(std, abs=0.1) and not task.preprocessing_doubts


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_the_answers_of_many_classes_show_the_order_of_the_colours(order):
    """Its classes are warm colours, so it finds little to tell apart among cold ones."""
    warm = np.sort(np.random.default_rng(0).integers(0, 256, (100, 3)))[:, ::-1]
    m, centres = OnnxBuilder(), (warm if order == "rgb" else warm[:, ::-1]) / 255
    weights, bias = np.float32(100 * centres), np.float32(-50 * (centres**2).sum(1))
    logits = m.GlobalAveragePool(m.Conv(m.input((1, 3, 8, 8)), weights[..., None, None], bias))
    pictures = np.tile(np.uint8(warm)[:, None, None], (1, 8, 8, 1))
    task = found(m.model(m.Softmax(m.Flatten(logits))), pictures).task
    assert (task.image.color, task.image.std) == (order, (255,) * 3)


@pytest.mark.parametrize("task", [None, "classify"])
def test_labels_are_compared_with_the_head_that_has_their_classes(photos, task):
    m = OnnxBuilder()
    colour = m.GlobalAveragePool(m.input((1, 3, 8, 8)))
    model = m.model(m.Flatten(m.conv(colour, 1)), m.Flatten(m.conv(colour, 5)))
    job = found(model, photos / "labelled", task=task, preprocessing=Preprocessing(std=255))
    assert job.metric.outputs_read == (1,) and not job.samples.warnings


def test_three_axes_of_a_sensor_are_no_picture():
    m = OnnxBuilder()
    model = heads.converted(m.model(m.Relu(m.input((1, 3, 64)))), keep_io_format=True)
    assert tasks.recognise(model).image is None


def test_the_users_flags_stand_against_the_labels(photos):
    job = found(nearest_colour(0, 1), photos / "labelled", preprocessing=Preprocessing(std=255))
    assert job.task.image.std == (255,) * 3


def test_a_family_has_its_own(photos):
    job = prepare(heads.float_model("yolox"), photos / "plain", TaskOptions())
    assert str(job.task.image) == "BGR, p, letterboxed to 96x64 with 114"


def test_prepared_arrays_show_how_predict_must_prepare_photos():
    arrays = np.random.default_rng(0).uniform(-1, 1, (8, 8, 8, 3)).astype(np.float32)
    job = found(nearest_colour(127.5, 127.5), arrays)
    assert job.task.image.mean == (127.5,) * 3
    np.testing.assert_array_equal(job.samples[0].arrays[0][0], arrays[0])


HUB = {"do_resize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {"pretrained_cfg": {**IMAGENET, "crop_pct": 0.95, "interpolation": "bicubic"}},
            {**IMAGENET, "crop": 0.95, "resize": "crop", "interpolation": "bicubic"},
        ),
        (
            {"pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1]}},
            {"mean": (0,) * 3, "std": (255,) * 3},
        ),
        (
            HUB | {"do_center_crop": True, "crop_size": 224, "size": {"shortest_edge": 256}},
            {"mean": (0.5,) * 3, "std": (0.5,) * 3, "crop": 0.875, "resize": "crop"},
        ),
        ({"do_resize": True, "do_flip_channel_order": True}, {"color": "bgr"}),
        (HUB | {"do_normalize": False, "do_rescale": False}, {"std": 1}),
        (
            {"ops": [{"mean": ["1", "2", "3"], "std": "57", "to_rgb": "false"}]},
            {"mean": (1, 2, 3), "std": (57,), "color": "bgr"},
        ),
        ({"learning_rate": 0.1}, None),
        ({"mean": "average", "std": 0}, None),
    ],
)
def test_config_files(config, expected):
    assert preprocessing_in(flattened(config)) == (expected and Preprocessing(**expected))


@pytest.mark.parametrize("inner", [".", "onnx"])
def test_files_beside_the_model_give_its_preprocessing_and_names(tmp_path, inner):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(HUB), "utf-8-sig")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate("abcde"))}))
    (tmp_path / "metadata.yaml").write_text("{ not: [yaml")
    model = heads.converted(nearest_colour(127.5, 127.5))
    task = tasks.recognise(model, path=tmp_path / inner / "model.onnx")
    assert (task.names, task.image.std) == (tuple("abcde"), (127.5,) * 3)
    assert task.preprocessing_source == "preprocessor_config.json"
    (note,) = task.stated.notes
    assert "metadata.yaml" in note


@pytest.mark.parametrize(("classes", "source"), [(5, "config.json"), (1000, "")])
def test_another_classifiers_config_in_the_folder_is_not_used(tmp_path, classes, source):
    config = {"num_classes": classes, "pretrained_cfg": IMAGENET}
    (tmp_path / "config.json").write_text(json.dumps(config))
    task = tasks.recognise(heads.converted(nearest_colour(0, 255)), path=tmp_path / "m.onnx")
    assert (task.preprocessing_source, bool(task.stated.notes)) == (source, not source)
