"""Run by TensorFlow's Python: the features that its own functions give for a sound."""

import functools
import sys

import numpy as np
import tensorflow as tf
from tensorflow.lite.experimental.microfrontend.python.ops import audio_microfrontend_op

sound = np.load(sys.argv[1])


def mel(spectra, bands, low, high):
    return spectra @ tf.signal.linear_to_mel_weight_matrix(
        bands, spectra.shape[1], 16000, low, high
    )


def log_mel(x, window, hop, bands, low, high):
    return tf.math.log(mel(tf.abs(tf.signal.stft(x, window, hop)), bands, low, high) + 1e-6)


def wake_word_energies():
    emphasized = sound - (1 - 2**-5) * np.pad(sound, (1, 0))[:-1]
    taper = functools.partial(tf.signal.hamming_window, periodic=False)
    power = tf.abs(tf.signal.stft(emphasized, 1024, 512, window_fn=taper)) ** 2 / 1024
    return np.clip((10 * np.log10(mel(power, 40, 0, 8000)) + 52) / 64, 0, 1)


def micro(x=sound, **settings):
    samples = np.clip(x * 32768, -32768, 32767).astype(np.int16)
    return audio_microfrontend_op.audio_microfrontend(tf.constant(samples), **settings)


power = tf.raw_ops.AudioSpectrogram(
    input=sound[:, None], window_size=640, stride=320, magnitude_squared=True
)
cepstra = tf.signal.mfccs_from_log_mel_spectrograms
found = {
    "stft:window=255,hop=128": tf.abs(tf.signal.stft(sound, 255, 128)),
    "logmel:window=25ms,bands=64,fmin=125,fmax=7500": log_mel(sound, 400, 160, 64, 125, 7500),
    "mlperf-kws": cepstra(log_mel(sound / sound.max(), 480, 320, 40, 20, 4000))[:, :10],
    "mlperf-sww": wake_word_energies(),
    "mfcc:convention=speech-commands,window=40ms,hop=20ms,coefficients=10": tf.raw_ops.Mfcc(
        spectrogram=power, sample_rate=16000, dct_coefficient_count=10
    )[0],
    # At 30 ms, this build rounds one value of the taper otherwise than TFLite Micro's does.
    "micro_speech:std=1,window=25ms": micro(window_size=25, window_step=20, num_channels=40),
    "microfrontend:std=1,gain=40,window=25ms": micro(40 * sound, num_channels=40),
    "microfrontend:std=1,window=16ms,bands=24,pcan=no": micro(
        window_size=16, num_channels=24, enable_pcan=False
    ),
    "microfrontend:std=1,window=64ms,bands=80,fmin=60": micro(
        window_size=64, num_channels=80, lower_band_limit=60.0
    ),
}
np.savez(sys.argv[2], **{text: np.asarray(values) for text, values in found.items()})
