"""DTLN's first stage in closed loop, on real speech with noise, as a program on a board runs it.

    python benchmarks/streaming.py dtln_1_lstm.onnx /usr/share/pocketsphinx/test/data

The speech is Debian's pocketsphinx-testdata. Every fourth recording is held out. The INT8 model's
state goes back as the bytes that came out, and ONNX Runtime runs the original.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import soundfile

import neutronkit
from neutronkit.evaluation.sqnr import decibels, energy, real_values, stored_values
from neutronkit.graph import Array
from neutronkit.tflite import Session

FRAME, HOP = 512, 128
STATES = {"input_3": "tf_op_layer_stack_2"}
BUILDS: dict[str, dict[str, Any]] = {
    "default": {},
    "first layer in float": {"input_type": "FLOAT32", "keep_float": ["lstm_4/fully_connected_1"]},
}


def spectra(wave: Array) -> Array:
    return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(wave, FRAME)[::HOP])[:, None, None]


def recordings(folder: Path) -> Iterator[tuple[bool, Array, Array]]:
    """Whether it is held out, and the clean and noisy spectra, at 0 and at 10 dB."""
    rng = np.random.default_rng(0)
    for at, path in enumerate(sorted(folder.rglob("*.wav"))):
        speech, rate = soundfile.read(path)
        for level in (0, 10) if rate == 16_000 else ():
            noise = np.convolve(rng.normal(size=len(speech)), np.ones(rng.choice([1, 5])), "same")
            noise *= speech.std() / noise.std() * 10 ** (-level / 20)
            yield at % 4 == 1, spectra(speech), spectra(speech + noise)


def float_masks(model: onnxruntime.InferenceSession, frames: Array) -> Iterator[Array]:
    state = np.zeros((1, 2, 128, 2), np.float32)
    for frame in frames:
        mask, state = model.run(None, {"input_2": frame, "input_3": state})
        yield mask


def int8_masks(model: Session, frames: Array) -> Iterator[Array]:
    (state,) = stored_values(model.inputs[1:], [np.zeros(model.inputs[1].shape, np.float32)])
    for frame in frames:
        mask, state = model.run([*stored_values(model.inputs[:1], [frame]), state])
        yield real_values(model.outputs[0], mask)


def sqnr(expected: Array, found: Array) -> float:
    return decibels(energy(np.abs(expected)), energy(np.abs(found - expected)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("speech", type=Path)
    args = parser.parse_args()
    found = list(recordings(args.speech))
    calibration = [np.float32(np.abs(noisy)) for held_out, _, noisy in found if not held_out]
    clean, noisy = zip(*(pair for held_out, *pair in found if held_out), strict=True)
    unseen = [np.float32(np.abs(frames)) for frames in noisy]
    speech, mixture = np.concatenate(clean), np.concatenate(noisy)
    original = onnxruntime.InferenceSession(args.model)
    expected = np.stack([mask for frames in unseen for mask in float_masks(original, frames)])
    print(f"{len(mixture):,} frames. Speech over noise: {sqnr(speech, mixture):.1f} dB as given,")
    print(f"{sqnr(speech, mixture * expected):.1f} dB after the float model")
    for name, options in BUILDS.items():
        result = neutronkit.build(args.model, calibration, states=STATES, **options)
        session = Session(result.int8_model, "builtin")
        masks = np.stack([mask for frames in unseen for mask in int8_masks(session, frames)])
        print(
            f"{name}: {sqnr(speech, mixture * masks):.1f} dB; its masks have an SQNR of "
            f"{sqnr(expected, masks):.1f} dB. Verdict {result.verdict}, "
            f"{result.forecast.graphs} NPU graphs"
        )


if __name__ == "__main__":
    main()
