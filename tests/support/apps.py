"""Running a generated app in a Python that has nothing of neutronkit."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from neutronkit import tasks
from neutronkit.tflite import write_model
from support.heads import converted, write_app

BARE_PYTHON = """
import runpy, sys
sys.modules.update(dict.fromkeys(["neutronkit", "PIL", "onnx", "onnxruntime", "rich"]))
sys.argv, sys.path[0] = sys.argv[1:], "app"
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def command(words, python=sys.executable, prelude=""):
    start = [python, "-c", prelude + BARE_PYTHON, "app/app.py"]
    return [*start, *map(str, words), "--json", "found.json"]


def run_app(model, *words, vendor_model=None, **how):
    """In the current folder. What it returns also has the JSON's `images` and `samples`."""
    write_app(Path("app"), model, vendor_model)
    found = Path("found.json")
    found.unlink(missing_ok=True)
    done = subprocess.run(command(words, **how), capture_output=True, text=True, timeout=120)
    written = json.loads(found.read_text()) if found.exists() else {}
    done.images, done.samples = written.get("images"), written.get("samples")
    return done


def with_task(onnx_model, name, decoder, states=None, **fields):
    """The converted model's bytes, with a task that is given and not recognised."""
    model = converted(onnx_model, states=states)
    task = replace(tasks.recognise(model, "none"), name=name, decoder=decoder, **fields)
    return write_model(tasks.attach(model, task))
