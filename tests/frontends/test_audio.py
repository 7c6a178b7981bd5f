"""The audio front ends, against the libraries whose conventions they follow."""

import re
import subprocess
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import soundfile

from neutronkit.frontends.audio import AudioFeatures, keywords, parse_features
from neutronkit.frontends.audio.presets import PRESETS
from neutronkit.frontends.base import FrontEnd
from neutronkit.frontends.stored import from_plain, to_plain
from support.sounds import speech_like

SOUND = speech_like(16000)


def check(text, expected, sound=SOUND, tolerance=1e-4):
    """`tolerance` is a share of the features' range."""
    features = parse_features(text).fitted(expected.shape)
    (found,) = features.inputs([sound])
    assert np.unique(expected).size > 100
    np.testing.assert_allclose(
        found, expected.ravel(), 0, tolerance * np.ptp(expected), err_msg=text
    )


def test_tensorflow_conventions_and_its_microfrontend(tf219, tmp_path):
    np.save(tmp_path / "sound.npy", SOUND)
    script = Path(__file__).with_name("audio_in_tensorflow.py")
    subprocess.run([tf219, script, "sound.npy", "found.npz"], cwd=tmp_path, check=True)
    found = np.load(tmp_path / "found.npz")
    assert len(found) == 9
    for text, expected in found.items():
        check(text, expected, tolerance=0 if text.startswith("micro") else 1e-4)


def test_librosa_conventions(monkeypatch):
    librosa, numba = pytest.importorskip("librosa"), pytest.importorskip("numba")
    for compiler in ("jit", "vectorize", "guvectorize"):  # they take many seconds at its import
        monkeypatch.setattr(numba, compiler, lambda *_, **__: lambda function: function)
    mel, db = librosa.feature.melspectrogram, librosa.power_to_db
    check("mfcc:convention=librosa", librosa.feature.mfcc(y=SOUND))
    check("stft:convention=librosa,fft=400,hop=100", abs(librosa.stft(SOUND, n_fft=400)))
    spectra = librosa.stft(SOUND, n_fft=512, win_length=401, hop_length=160, center=False)
    parts = np.stack([spectra.real, spectra.imag], axis=-1)
    check("stft:convention=librosa,fft=512,window=401,hop=160,pad=0,complex=yes", parts)
    bands = mel(y=SOUND, sr=16000, n_fft=512, hop_length=160, n_mels=40, htk=True)
    keys = "rate=16000,fft=512,hop=160,bands=40,mel=htk-hertz,normalize=loudest,top_db=40"
    check(f"logmel:convention=librosa,{keys}", db(bands, ref=np.max, top_db=40))
    bands = mel(y=SOUND, sr=16000, n_fft=1024, hop_length=512)
    check("mlperf-ad", 10 * np.log10(bands.T + np.finfo(float).eps).ravel())


@pytest.mark.parametrize("kind", ["logmel", "mfcc"])
def test_kaldi_conventions(kind):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    options = kaldi.MfccOptions() if kind == "mfcc" else kaldi.FbankOptions()
    options.frame_opts.dither = 0
    online = (kaldi.OnlineMfcc if kind == "mfcc" else kaldi.OnlineFbank)(options)
    online.accept_waveform(16000, (SOUND * 32768).tolist())
    expected = np.array([online.get_frame(at) for at in range(online.num_frames_ready)])
    check(f"{kind}:convention=kaldi", expected)


def test_microwakeword_gets_the_features_of_its_own_package():
    frontend = pytest.importorskip("pymicro_features").MicroFrontend()
    chunks = (SOUND * 32768).astype(np.int16).reshape(-1, 160)
    rows = [frontend.process_samples(chunk.tobytes()).features for chunk in chunks]
    features = parse_features("microWakeWord").fitted((1, 3, 40), is_stateful=True)
    found = np.concatenate(list(features.inputs([SOUND])))
    assert found.size == 32 * 120
    np.testing.assert_array_equal(found, np.float32(np.concatenate(rows))[: found.size])


@pytest.mark.parametrize("text", ["micro-speech", "mlperf-sww", "logmel:pad=half"])
def test_the_size_of_the_blocks_does_not_matter(text):
    features = parse_features(f"{text}:stride=3".replace("half:", "half,")).fitted((1, 10, 40))
    whole, pieces = (list(features.inputs(np.array_split(SOUND, n))) for n in (1, 97))
    assert len(whole) > 5
    np.testing.assert_allclose(pieces, whole, atol=1e-5)


def test_a_short_clip_is_filled_with_silence():
    features = parse_features("mlperf-kws").fitted((1, 49, 10, 1))
    (short,), (filled,) = (features.inputs([np.pad(SOUND[:5000], (0, n))]) for n in (0, 11000))
    np.testing.assert_array_equal(short, filled)
    assert np.isfinite(list(features.inputs([np.zeros(10)]))).all()


def test_the_models_shape_sets_the_order():
    features = parse_features("logmel")
    (by_time,), (by_band,) = (
        features.fitted(shape).inputs([SOUND]) for shape in [(1, 98, 40, 1), (1, 1, 40, 98)]
    )
    np.testing.assert_array_equal(by_time.reshape(98, 40).T, by_band.reshape(40, 98))
    with pytest.raises(ValueError, match=r"has 40 values.*\[1, 80, 49\].*bands="):
        features.fitted((1, 80, 49))


def test_other_rates_and_channels_are_converted(tmp_path):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)

    soundfile.write(tmp_path / "a.wav", np.stack([1.5 * tone(44100), tone(44100) / 2], 1), 44100)
    features = parse_features("waveform").fitted((1, 8000))
    found = np.concatenate(list(features.read(tmp_path / "a.wav")))
    np.testing.assert_allclose(found[200:-200], tone(16000)[200:-200], atol=1e-3)
    (tmp_path / "b.wav").write_text("no sound")
    with pytest.raises(ValueError, match="cannot read the sound"):
        list(features.read(tmp_path / "b.wav"))


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("stft:window=512,hop=256,taper=sqrt-hann,complex=yes,pad=half", (1, 257, 1, 2)),
        ("waveform:gain=32768", (1, 400)),
        ("stft:window=512,hop=128,taper=none,pad=384", (1, 1, 257)),
        ("stft:convention=librosa,fft=320,window=300,hop=100,log=db", (1, 161, 4)),
    ],
)
def test_the_inverse_gives_the_sound_back(text, shape):
    features = parse_features(text).fitted(shape, is_stateful=True)
    inputs = list(features.inputs([SOUND]))
    is_mask = features.features == "stft" and not features.complex
    halved = [np.full_like(x, 0.5) if is_mask else x / 2 for x in inputs]
    found = features.restore(SOUND, halved)
    assert found.shape == SOUND.shape
    np.testing.assert_allclose(found[100:-600], SOUND[100:-600] / 2, atol=1e-5)


def test_it_is_stored_whole():
    features = parse_features("mlperf-sww").fitted((1, 30, 1, 40))
    assert from_plain(to_plain(features), FrontEnd, "front end") == features


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mel", "no front end 'mel'.*logmel"),
        ("stft:bands=3", "stft has no key 'bands'"),
        ("mfcc:convention=htk", "convention must be tensorflow"),
        ("mfcc:hop", "hop must be a whole number"),
        ("mfcc:hop=-1", "hop must be from 1"),
        ("mfcc:std=nan", "std must be finite"),
        ("mfcc:rate=4000", "fmin and fmax must rise, from 0 to 2000"),
        ("mfcc:fft=256", "window must be from 2 to fft"),
        ("logmel:window=1e9ms", "window must be from 1 to"),
        ("logmel:taper=blackman", "taper must be hann"),
    ],
)
def test_bad_settings_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_features(text)


def test_a_keyword_fires_once_and_a_blip_or_silence_never():
    features = parse_features("mlperf-kws").fitted((1, 49, 10))  # 3 runs, then 10 of deafness
    best = [0] * 5 + [1] * 2 + [0] * 3 + [1] * 18 + [0] * 5 + [2] * 3
    found = keywords.detect(features, np.eye(3)[best], ["_silence_", "yes", "no"])
    assert found == [(12, 1), (35, 2)]


def test_the_manual_has_every_key_and_its_examples_parse():
    page = (Path(__file__).parents[2] / "docs/reference/audio-features.md").read_text()
    keys = {field.name for field in fields(AudioFeatures)} - {"features", "origin", "frames"}
    assert {name for name in [*keys, *PRESETS] if f"`{name}`" not in page} == set()
    examples = re.findall(r"`([\w-]+:\w+=\S+)`", page)
    assert len([parse_features(text) for text in examples]) > 5
