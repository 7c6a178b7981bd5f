"""Sound files give the inputs that the model's front end gives on the device."""

import numpy as np
import pytest
import soundfile

import neutronkit
from neutronkit import NeutronKitError, Preprocessing
from neutronkit.datasets import Recordings, open_dataset, split_dataset, transposed
from neutronkit.graph import Tensor
from support.float_models import FloatBuilder

RNG = np.random.default_rng(0)


def opened(data, shape, features=None, dtype=np.float32, **options):
    inputs = [Tensor("x", shape, np.dtype(dtype))]
    return open_dataset(data, inputs, Preprocessing(features=features), **options)


def noise(path, seconds, rate=16000):
    path.parent.mkdir(exist_ok=True)
    count = round(seconds * rate)
    soundfile.write(path, RNG.uniform(-0.3, 0.3, count) * np.sin(np.arange(count) / rate * 3), rate)
    return path


@pytest.mark.parametrize(
    ("features", "shape", "rate", "tolerance"),
    [
        ("mlperf-kws", (1, 49, 10, 1), 44100, 0.02),
        ("logmel:convention=librosa,bands=20", (1, 20, 8), 16000, 1e-3),
        ("micro-speech", (1, 1960), 16000, 0.5),
    ],
)
def test_any_stretch_is_as_a_run_from_the_start_gives_it(
    tmp_path, features, shape, rate, tolerance
):
    dataset = opened(path := noise(tmp_path / "a.flac", 13, rate), shape, features)
    expected = list(dataset.front_end.read(path))
    assert len(dataset) == len(expected) > 50
    for index in (len(dataset) - 2, 0, 41):
        np.testing.assert_allclose(
            dataset[index].arrays[0].ravel(), expected[index], atol=tolerance
        )
        assert dataset[index].frame.number == index


def test_a_labelled_clip_is_one_sample_around_its_word(tmp_path):
    word = np.sin(np.arange(4000) / 3) / 2
    for label, before, after in (("0", 0, 1000), ("1", 30_000, 14_000)):
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "a.wav", np.pad(word, (before, after)), 16000)
    short, long = opened(tmp_path, (1, 49, 40), "logmel:hop=20ms,window=30ms")
    loud = [np.flatnonzero(s.arrays[0][0].max(axis=1) > 0).mean() for s in (short, long)]
    assert loud == pytest.approx([6, 24], abs=1.5)
    assert (short.label, long.label) == (0, 1)


def test_a_stored_front_end_resamples_and_a_stream_sees_each_frame_once(tmp_path):
    stored = opened(Recordings(noise(tmp_path / "a.wav", 1)), (1, 3, 40), "microwakeword").front_end
    dataset = opened(Recordings(noise(tmp_path / "b.wav", 1, 8000)), (1, 3, 40), front_end=stored)
    assert (len(dataset), len(dataset[0].sound), dataset.front_end) == (32, 480, stored)


def test_an_input_of_16_bit_integers_takes_pcm(tmp_path):
    soundfile.write(tmp_path / "a.wav", pcm := RNG.integers(-32768, 32768, 128, np.int16), 8000)
    np.testing.assert_array_equal(opened(tmp_path, (1, 128), dtype=np.int16)[0].arrays[0][0], pcm)


@pytest.mark.parametrize(
    ("labels", "quiet", "spoken"), [(None, 0, 1), (["yes", "_silence_", "no"], 1, 2)]
)
def test_time_marks_label_a_recordings_frames(tmp_path, labels, quiet, spoken):
    noise(tmp_path / "a.wav", 1)
    (tmp_path / "a.txt").write_text("0.310000\t0.580000\tno\n")
    dataset = opened(tmp_path, (1, 1600), labels=labels)
    assert dataset.labels == [quiet] * 3 + [spoken] * 3 + [quiet] * 4
    assert not dataset.warnings


def test_a_long_recording_is_opened_in_stretches_and_evaluated_in_order(tmp_path):
    dataset = opened(noise(tmp_path / "a.wav", 120), (1, 64), most=170)
    assert list(map(len, dataset.recordings())) == [1000] * 5
    split = split_dataset(dataset, 20, 100)
    early, late = ([s.frame.number for s in x] for x in (split.calibration, split.evaluation))
    assert max(early) < late[0] and late == list(range(late[0], late[0] + 400))


@pytest.mark.parametrize("shape", [(1, 49, 10, 1), (1, 1, 257), (1, 1, 40)])
def test_raw_sound_is_refused_by_the_inputs_shape(tmp_path, shape):
    with pytest.raises(NeutronKitError, match="--features"):
        opened(noise(tmp_path / "a.wav", 1), shape)


def test_raw_sound_is_refused_by_the_first_layer(tmp_path):
    b = FloatBuilder()
    model = b.model(b.dense(b.input("x", (1, 640)), 4))
    path = noise(tmp_path / "a.wav", 1)
    with pytest.raises(NeutronKitError, match="looks made for features"):
        neutronkit.profile(model, path)
    assert (
        neutronkit.profile(model, path, preprocessing=Preprocessing(features="waveform")).samples
        == 25
    )


def test_the_front_end_follows_a_transposed_input(tmp_path):
    path, shape = noise(tmp_path / "a.wav", 0.2), (1, 2, 5, 33)
    source = opened(path, shape, "stft:window=64,fft=64,hop=32,complex=yes")
    dataset = transposed(source, [shape], [(0, 2, 3, 1)])
    assert dataset[0].arrays[0].shape == (1, 5, 33, 2)
    np.testing.assert_array_equal(next(dataset.front_end.read(path)), dataset[0].arrays[0].ravel())
