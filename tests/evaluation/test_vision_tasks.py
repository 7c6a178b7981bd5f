"""`evaluate` on detectors and segmenters, from photos and label files."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import CheckFailed, Preprocessing, tasks
from neutronkit.api.judging import evaluate_graphs
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.tasks.portable.decoders import Undecoded
from neutronkit.tasks.scoring import choose_metric
from neutronkit.tflite import read_model, write_model
from support import heads
from support.float_models import FloatBuilder

PHOTOS = heads.photos(16, seed=5)


def save_photos(folder):
    folder.mkdir(parents=True)
    for at, pixels in enumerate(PHOTOS):
        Image.fromarray(pixels).save(folder / f"{at:02}.png")
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return save_photos(tmp_path_factory.mktemp("unlabelled") / "photos")


def whole(name):
    return write_model(heads.float_model(name))


def judge(reference, model, data, layers=False, **options):
    return neutronkit.evaluate(reference, model, data, layers=layers, **options)


@pytest.mark.parametrize(
    ("name", "metric"),
    [("yolov8", "mAP"), ("yolov8 segment", "mask mAP"), ("yolov8 pose", "key point AP")],
)
def test_a_cut_model_is_judged_against_the_whole_one(photos, name, metric):
    exact = judge(whole(name), heads.finished(name, quantize=False), photos)
    assert exact.task.metric == f"{metric} against float"
    assert exact.task.int8 == pytest.approx(100, abs=0.1)
    assert (exact.verdict, exact.outputs) == ("good", ())
    assert exact.task.agreement["boxes_kept"] > 100


def test_a_cut_int8_model_has_its_layers_ranked(photos):
    result = judge(whole("yolov8"), heads.finished("yolov8"), photos, layers=True)
    assert 0 < result.task.agreement["boxes_lost"] < 100
    assert result.layers[0].share > 0.05
    assert "--task" not in result.next_step


def test_an_unknown_head_is_judged_through_its_float_tail(photos):
    original = write_model(heads.converted(heads.unknown().onnx))
    result = judge(original, heads.finished("unknown"), photos)
    assert result.task.int8 > 80
    unread = read_model(heads.finished("unknown"))
    task = replace(tasks.recognise(unread), decoder=Undecoded())
    result = judge(original, write_model(tasks.attach(unread, task)), photos)
    assert 20 < result.sqnr_db < 100


def test_a_detector_that_finds_nothing_is_broken_whatever_its_decibels(photos):
    collapsed = write_model(heads.quantized(heads.float_model("yolov5"), output_type="INT8"))
    with pytest.raises(CheckFailed, match="broken") as failure:
        judge(whole("yolov5"), collapsed, photos, min_sqnr=20)
    result = failure.value.result
    assert result.sqnr_db > 20 and result.outputs[0].top1_agreement is None
    assert "--task detect" in result.next_step


def test_boxes_are_scored_against_label_files(tmp_path):
    """The labels are the float model's own best boxes."""
    save_photos(tmp_path / "images")
    (tmp_path / "labels").mkdir()
    model = heads.float_model("yolov8")
    task = tasks.recognise(model)
    for at, pixels in enumerate(PHOTOS):
        found = heads.decoded(model, task, pixels[None] / np.float32(255), confidence=0.6)
        boxes = found.boxes.clip(0, np.tile(heads.SIZE, 2)) / np.tile(heads.SIZE, 2)
        rows = np.c_[found.classes, (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
        np.savetxt(tmp_path / "labels" / f"{at:02}.txt", rows, "%d %f %f %f %f")
    (tmp_path / "data.yaml").write_text("val: images\nnames: [a, b, c]\n")
    task = judge(whole("yolov8"), whole("yolov8"), tmp_path / "data.yaml").task
    assert (task.metric, task.labelled, task.drop) == ("mAP", True, 0)
    assert task.float > 60


def test_the_original_is_fed_what_a_camera_model_has_folded_in(photos):
    model = heads.float_model("yolov8")
    usual = Preprocessing(mean=100, std=200, color="bgr")
    task = tasks.recognise(model)
    camera = tasks.take_camera_bytes(model, replace(task, preprocessing=usual))
    assert judge(whole("yolov8"), write_model(tasks.attach(*camera)), photos).sqnr_db > 80


def test_refinement_sees_only_the_errors_near_detections(photos):
    model = read_model(heads.finished("yolov8", quantize=False))
    task, samples = tasks.recognise(model), open_dataset(photos, model.main.inputs).at_most(4)
    metric = choose_metric(task, model.main.outputs, samples)
    outputs = heads.stored_outputs(model, samples[0].arrays[0])[0]
    weights = metric.sensitivity.importance(outputs, samples[0])

    def noise(where):
        changed = [x + 0.1 * where(w) for x, w in zip(outputs, weights, strict=True)]
        return metric.sensitivity.distortion(
            *(metric.answer(x, samples[0]) for x in (outputs, changed))
        )[1]

    assert noise(lambda w: w == 0) == 0 < noise(lambda w: w > 0)
    # One value that is far off must not outweigh a smaller loss in all the others.
    assert noise(lambda w: 1e4 * (w == w.max()) * (w > 0)) < noise(lambda w: 20 * (w > 0))
    judge = Judge(model, samples, metric)
    rounded = judge.score(read_model(heads.finished("yolov8")).main)
    assert judge.score(model.main).gain_over(rounded).low > 0


@pytest.mark.parametrize(
    ("doubt", "step"),
    [({"is_unconfirmed": True}, "predict"), ({"preprocessing_doubts": ("--std 1",)}, "`--std 1`")],
)
def test_a_doubt_about_the_float_model_keeps_an_exact_copy_from_being_good(photos, doubt, step):
    model = read_model(heads.finished("yolov8", quantize=False))
    task, samples = (
        replace(tasks.recognise(model), **doubt),
        open_dataset(photos, model.main.inputs),
    )
    result = evaluate_graphs(model, model, samples.at_most(2), name="", task=task, layers=False)
    assert result.verdict == "unknown" and step in result.next_step


def segmenter(shift):
    """A pixel's class is its brightest channel."""
    b = FloatBuilder()
    x = b.input("image", (1, heads.HEIGHT, heads.WIDTH, 3))
    return b.model(b.op("SOFTMAX", [b.apply("ADD", x, [shift, 0, 0])]))


def test_miou_is_over_all_labelled_pixels(tmp_path):
    save_photos(tmp_path / "images")
    (tmp_path / "masks").mkdir()
    truth = PHOTOS.argmax(-1).astype(np.uint8)
    truth[:, :5] = 255
    for at, classes in enumerate(truth):
        Image.fromarray(classes).save(tmp_path / "masks" / f"{at:02}.png")
    found = (PHOTOS + np.array([25.5, 0, 0])).argmax(-1)[:, 5:]
    ious = [
        ((found == c) & (truth[:, 5:] == c)).sum() / ((found == c) | (truth[:, 5:] == c)).sum()
        for c in range(3)
    ]
    result = judge(segmenter(0), segmenter(0.1), tmp_path)
    assert (result.task.metric, result.verdict) == ("mIoU", "degraded")
    assert result.task.int8 == pytest.approx(100 * np.mean(ious), abs=0.01)
    assert result.outputs[0].top1_agreement is None
