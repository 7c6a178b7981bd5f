"""Every command, as it is run on a case, with the float passes that it needs."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cases import Case

NOT_TIMED = "`deploy`, and any command with `--board` or `--vendor-compiler`"


@dataclass(frozen=True)
class Job:
    name: str
    words: list[str]
    passes: int = 0


def job(name: str, line: str, passes: int = 0) -> Job:
    return Job(name, shlex.split(line), passes)


def quoted(text: object) -> str:
    return shlex.quote(str(text))


def build_job(case: Case, model: Path, data: str) -> Job:
    flags = f"{case.sample_flags} {case.shape_flags} {case.build_flags} --target {case.target}"
    return job(
        "build", f"build {quoted(model)} --dataset {data} --task {case.task} {flags} -o built", 1
    )


def jobs_on_samples(case: Case, model: Path, data: str, arrays: list[str]) -> Iterator[Job]:
    """They run in a folder that holds the build's models under plain names.

    Args:
        arrays: For each input, onnx2quant's `INPUT;DIR`.
    """
    again = build_job(case, model, data).words[:-1]
    yield Job("build, another gate", [*again, "rebuilt", "--max-drop", "1000"], 1)
    samples, task = f"--dataset {data} {case.sample_flags}", f"--task {case.task}"
    yield job("profile", f"profile --input float.tflite {samples} -o out.csv", 1)
    yield job("evaluate", f"evaluate float.tflite int8.tflite {samples} {task}", 2)
    if case.task != "denoise":  # `run` does not carry states from frame to frame
        yield job("run", f"run --input compiled.tflite --dataset {data} --output-results out", 1)
    inputs = data + {"denoise": "/noisy", "segment": "/images"}.get(case.task, "")
    yield job("predict", f"predict int8.tflite {inputs}", 1)
    if case.has_photos:
        yield job("Predictor", f"Predictor int8.tflite {inputs}", 1)
        yield job("serialize", f"serialize {inputs} -o serialized --model float.tflite", 1)
    if model.suffix == ".onnx":
        flags = f"{case.shape_flags} {' '.join(f'-c {quoted(x)}' for x in arrays)}"
        yield job("onnx2quant", f"onnx2quant {quoted(model)} {flags} -o out.onnx", 1)


def jobs_on_the_model(case: Case, model: Path) -> Iterator[Job]:
    target = f"--target {case.target}"
    if model.suffix == ".onnx":
        yield job("convert", f"convert {quoted(model)} {case.shape_flags} -o out.tflite")
    yield job("forecast", f"forecast {quoted(model)} {case.shape_flags} {target}")
    yield job("quantize", "quantize --input float.tflite --profile profile.csv -o out.tflite")
    yield job("optimize", f"optimize --input int8.tflite {target} -o out.tflite")
    yield job("compile", f"compile --input int8.tflite {target} -o out.tflite")
    yield job("benchmark", "benchmark --graph compiled.tflite --num_runs 1 --min_secs 0")
    for command in ("inspect", "disassemble", "doctor"):
        yield job(command, f"{command} compiled.tflite")
    yield job("delegate-path", "delegate-path")
