"""Models with version 1 of the task and states metadata, and what their release made of them."""

import json
from pathlib import Path

import numpy as np
import pytest

import neutronkit
from neutronkit import tasks
from neutronkit.graph.states import State, states_of
from neutronkit.tflite import read_model, write_model
from support import heads

RELEASE = Path(__file__).with_name("1d57588")
PREDICTED = json.loads((RELEASE / "predictions.json").read_text())


def numbers(image):
    if "detections" in image:
        return image["detections"][0]["box"]
    if entries := image.get("classes") or image.get("segments"):
        return [entry.get("score") or entry["share"] for entry in entries]
    return image.get("embedding") or image["outputs"][0][0]


@pytest.mark.parametrize("name", PREDICTED)
def test_a_task_gives_the_answers_that_it_gave(name):
    found, then = neutronkit.predict(RELEASE / f"{name}.tflite", heads.photos()[0]), PREDICTED[name]
    assert (found.task, found.results[0].describe(found.names)) == (then["task"], then["summary"])
    np.testing.assert_allclose(numbers(found.images[0]), then["numbers"], rtol=0.01, atol=0.002)


@pytest.mark.parametrize("name", PREDICTED)
def test_a_task_is_whole_when_it_is_stored_again(name):
    model = read_model((RELEASE / f"{name}.tflite").read_bytes())
    task = tasks.read_task(model)
    assert tasks.read_task(read_model(write_model(tasks.attach(model, task)))) == task


def test_a_folded_preprocessing_is_kept():
    task = tasks.read_task(read_model((RELEASE / "classify.tflite").read_bytes()))
    assert (task.folded.mean, task.folded.std, task.folded.color) == ((9, 99, 200), 60, "bgr")
    assert str(task.image) == "RGB, p, cropped to 96x64"


def test_states():
    assert states_of(read_model((RELEASE / "states.tflite").read_bytes())) == (
        State(input=1, output=1),
    )
