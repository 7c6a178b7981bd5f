"""Sound for tests."""

import numpy as np


def speech_like(samples, seed=0, rate=16000):
    """A gliding buzz that comes and goes over quiet noise, on the grid of 16-bit samples."""
    rng, time = np.random.default_rng(seed), np.arange(samples) / rate
    phase = 2 * np.pi * np.cumsum(rng.uniform(110, 220) + 40 * np.sin(5 * time)) / rate
    buzz = sum(np.sin(k * phase + rng.uniform(0, 6)) / k for k in range(1, 25))
    loudness = np.maximum(np.sin(rng.uniform(7, 12) * time + 0.5), 0) ** 2
    sound = 0.25 * buzz * loudness + 0.002 * rng.standard_normal(samples) + 0.01
    return (np.rint(sound * 32768) / 32768).astype(np.float32)
