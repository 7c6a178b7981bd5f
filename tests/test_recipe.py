"""recipe.toml repeats a build, and advice names only flags that exist."""

import inspect
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neutronkit
from neutronkit import NeutronKitError, Preprocessing
from neutronkit.api.recipe import Recipe
from neutronkit.api.recipe_file import write_recipe
from support.advice import unknown_flags
from support.flow_b import small_cnn

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 12, 12, 3), np.uint8)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my prøject" / "photos").mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    Path("net.onnx").write_bytes(small_cnn().SerializeToString())
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder.parent


def products(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_recipe_repeats_its_build_after_the_project_has_moved(cli, project, monkeypatch):
    flags = ("--mean", "1,2,3", "--std", "60", "--target", "imxrt700", "--output-type", "float32")
    assert cli("neutronkit", "build", project / "net.onnx", "--dataset", "photos", *flags).code == 0
    first = products("net_build")
    stated = tomllib.loads(first["recipe.toml"].decode())
    assert (stated["format"], stated["model"], stated["mean"]) == (1, "../net.onnx", [1, 2, 3])
    assert "sdk_version" not in stated  # it was only assumed, and the user's SDK must decide

    monkeypatch.chdir(project.parent)
    shutil.move(project, "moved")
    for path in Path("moved/net_build").glob("*.tflite"):
        path.unlink()
    done = cli("neutronkit", "build", "moved/net_build/recipe.toml")

    assert done.code == 0, done.err
    again = products("moved/net_build")
    assert set(again) == set(first)
    assert {name for name in first if first[name] != again[name]} <= {"build.json", "report.html"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_flags_override_a_recipe_key_by_key(project, encoding):
    lines = 'model = "net.onnx"\r\ndataset = "photos"\r\nmean = 127\r\nstd = 64\r\nrefine = false'
    Path("mine.toml").write_bytes(lines.encode(encoding))
    given = {"model": "mine.toml", "preprocessing": Preprocessing(std=2), "refine": True}
    recipe = Recipe.from_arguments(given)
    assert (recipe.preprocessing.mean, recipe.preprocessing.std, recipe.refine) == (127, 2, True)
    assert recipe.dataset == "photos"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "net.onnx"\nmax_dorp = 1', "'max_dorp' is not a key.*max_drop"),
        ('model = "net.onnx"\nrefine = "no"', "true or false"),
        ('model = "net.onnx"\nmax_drop = nan', "needs a number"),
        ('model = "net.onnx"\nmetric = "f1"', "only from Python"),
        ("model = 3", "a path in quotes"),
        ('format = 2\nmodel = "net.onnx"', "Update it"),
        ('dataset = "photos"', "names no model"),
        ('model = "C:\\models\\net.onnx"', "single quotes"),
    ],
)
def test_a_bad_recipe_is_refused_by_its_cause(project, text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(NeutronKitError, match=f"bad.toml: .*{message}"):
        neutronkit.build("bad.toml")


def test_a_recipe_says_what_only_python_could_give(project):
    neutronkit.build("net.onnx", PIXELS, output="out", refine=False)
    text = Path("out/recipe.toml").read_text()
    assert "give them again: dataset." in text
    assert "dataset" not in tomllib.loads(text)


def test_a_recipe_of_format_1_opens_whole():
    sample = Path(__file__).with_name("released") / "recipe_format_1.toml"
    recipe = Recipe.from_arguments({"model": sample})
    stated = tomllib.loads(sample.read_text())
    assert tomllib.loads(write_recipe(recipe, sample.parent)).items() >= stated.items()
    assert Path(recipe.model) == sample.parents[1] / "net.onnx"


def test_a_recipe_keeps_a_hub_models_name(tmp_path):
    recipe = Recipe("hf:timm/resnet18.a1_in1k@main")
    (path := tmp_path / "recipe.toml").write_text(write_recipe(recipe, tmp_path))
    assert Recipe.from_arguments({"model": path}).model == recipe.model
    assert recipe.stem == "resnet18.a1_in1k"


def test_the_functions_show_their_options():
    assert inspect.signature(neutronkit.build).parameters["calibration_samples"].default == 200
    assert "max_drop: the most" in neutronkit.quantize.__doc__
    with pytest.raises(TypeError, match="max_dorp"):
        neutronkit.evaluate("a", "b", "c", max_dorp=1)


def test_the_check_of_advice_that_every_command_in_the_tests_gets():
    line = ["neutronkit", "build"]
    assert unknown_flags(line, "Raise --min-num-ops-per-graph.") == {"--min-num-ops-per-graph"}
    assert unknown_flags(line, "See `neutron-compiler --max-drop 1`.") == {"--max-drop"}
    assert not unknown_flags(line, "Add --max-drop, or run `onnx2tflite --inputs x`.")
