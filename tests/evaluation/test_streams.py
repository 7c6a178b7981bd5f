"""Models that listen without a break, on recordings whose right figures are known."""

import numpy as np
import pytest
import soundfile

import neutronkit
from support.float_models import FloatBuilder

RATE = 8000
WAVEFORM = neutronkit.Preprocessing(features=f"waveform:rate={RATE}")
STFT = neutronkit.Preprocessing(features=f"stft:rate={RATE},window=64,hop=16")


def save(path, sound):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, sound, RATE, "FLOAT")


def judge(reference, model, data, preprocessing, **options):
    return neutronkit.evaluate(
        reference, model, data, preprocessing=preprocessing, layers=False, **options
    )


def listener(level):
    """It hears a word wherever a tenth of a second is louder than `level`."""
    b = FloatBuilder()
    x = b.op("ABS", [b.input("x", (1, RATE // 10))])
    weights = np.outer([0, 400], np.full(RATE // 10, 10 / RATE))
    return b.model(b.op("SOFTMAX", [b.layer("FULLY_CONNECTED", x, weights, [0, -400 * level])]))


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    """60 seconds: 15 words, of which every third is quiet, and 15 quieter noises."""
    folder, sound = tmp_path_factory.mktemp("spoken"), np.zeros((15, 4 * RATE))
    sound[:, : RATE // 2] = np.where(np.arange(15) % 3, 0.8, 0.5)[:, None]
    sound[:, 2 * RATE : 2 * RATE + RATE // 2] = 0.2
    save(folder / "a.wav", sound.ravel() + np.random.default_rng(0).normal(0, 1e-3, sound.size))
    (folder / "a.txt").write_text("".join(f"{4 * i}\t{4 * i + 0.5}\tgo\n" for i in range(15)))
    return folder


@pytest.mark.parametrize(
    ("level", "missed", "per_hour", "verdict"),
    [(0.351, 0, 0, "good"), (0.65, 100 / 3, 0, "degraded"), (0.1, 0, 900, "degraded")],
)
@pytest.mark.parametrize("marks", [True, False])
def test_keywords_are_counted_as_the_firmware_fires(
    spoken, marks, level, missed, per_hour, verdict
):
    data = spoken if marks else [spoken / "a.wav"]
    result = judge(listener(0.35), listener(level), data, WAVEFORM, labels=["_silence_", "go"])
    assert (result.task.float, result.task.int8) == pytest.approx((0, missed))
    assert result.task.other_metrics["false accepts per hour"] == pytest.approx((0, per_hour))
    assert result.verdict in ((verdict,) if verdict == "good" else ("degraded", "broken"))


def test_a_voice_detector_gets_the_auc_of_its_frames(spoken):
    task = judge(listener(0.35), listener(-1), spoken, WAVEFORM).task
    assert (task.metric, task.labelled, task.float, task.int8) == ("AUC", True, 100, 50)


def low_pass(leak):
    b = FloatBuilder()
    zero = b.apply("MUL", b.input("x", (1, 33)), 1e-5)
    return b.model(b.apply("ADD", zero, np.where(np.arange(33) < 16, 1, leak)))


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """A low tone, under a high one that is as loud."""
    folder, time = tmp_path_factory.mktemp("pairs"), np.arange(RATE) / RATE
    for pitch in (300, 500):
        clean = 0.3 * np.sin(2 * np.pi * pitch * time) * np.hanning(RATE)
        save(folder / "clean" / f"{pitch}.wav", clean)
        noise = 0.3 * np.sin(2 * np.pi * 3000 * time) * np.hanning(RATE)
        save(folder / "noisy" / f"{pitch}.wav", clean + noise)
    return folder


def test_si_snr_is_that_of_the_restored_sound(pairs):
    result = judge(low_pass(0.1), low_pass(0.2), pairs, STFT, task="denoise")
    assert (result.task.float, result.task.int8) == pytest.approx((20, 13.98), abs=0.1)
    assert (result.task.metric, result.verdict) == ("SI-SNR", "degraded")


def test_without_clean_sound_or_a_task_it_is_set_against_float(pairs):
    result = judge(low_pass(0), low_pass(0.1), pairs / "noisy", STFT)
    assert result.task.int8 == pytest.approx(20, abs=0.1)
    assert result.verdict == "unknown" and "SI-SNR against float is" in result.verdict_reasons[0]
