"""Cutting sounds into one input's waveforms or features, as the model's front end does."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from neutronkit.datasets.input_types import as_input
from neutronkit.datasets.listing import Label, Listing
from neutronkit.datasets.media.audio import Sound
from neutronkit.datasets.media.spool import Spool
from neutronkit.datasets.text_files import errors_in, read_lines
from neutronkit.datasets.values import Value, Values
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.audio import AudioFeatures, parse_features
from neutronkit.frontends.audio.keywords import is_keyword
from neutronkit.graph import Array, Tensor

GIVE_FEATURES = (
    "Name the front end that it was trained with: --features logmel, mfcc, stft, microfrontend "
    "or a preset such as mlperf-kws. If it does take raw sound, give --features waveform."
)
_SHORTEST_WAVEFORM = 64
_LONGEST_CLIP_SECONDS = 10
_BATCH_SECONDS = 2
_WARM_UP_FRAMES = 400
"""After so many frames the microfrontend's estimate of the noise has forgotten its start."""
_MARK = re.compile(r"(\d+(?:[.,]\d+)?)\s+(\d+(?:[.,]\d+)?)(?:\s+(.*))?")


class SoundFeed:
    def __init__(self, tensor: Tensor, listing: Listing, sounds: Sequence[Sound]) -> None:
        self._tensor, self._listing, self._sounds = tensor, listing, sounds
        self._cache = Spool()
        self._batch = lru_cache(maxsize=4)(self._compute_batch)

    @cached_property
    def features(self) -> AudioFeatures:
        features, tensor = self._listing.front_end, self._tensor
        if not isinstance(features, AudioFeatures):
            features = self._plain_waveform()
        if features.features == "waveform" and features.gain == 1:
            is_pcm = tensor.dtype == np.int16 and not tensor.quant
            features = replace(features, gain=32768.0) if is_pcm else features
        with errors_in("--features"):
            features = features.fitted(tensor.shape, is_stateful=self._listing.is_stream)
        self._listing.front_ends[tensor.name] = features
        return features

    def _plain_waveform(self) -> AudioFeatures:
        tensor, path = self._tensor, self._sounds[0].path
        is_spectrum = tensor.size < _SHORTEST_WAVEFORM or (tensor.size - 1).bit_count() == 1
        if is_spectrum or sum(size > 1 for size in tensor.shape) != 1:
            raise NeutronKitError(
                f"{path}: input {tensor.name!r} of shape {list(tensor.shape)} does not take a "
                f"waveform. {GIVE_FEATURES}"
            )
        if len(rates := sorted({sound.rate for sound in self._sounds})) > 1:
            raise NeutronKitError(
                f"{path.parent}: the sounds have rates of {' and '.join(map('{:,}'.format, rates))}"
                " Hz. Give the model's rate with --sample-rate."
            )
        with errors_in(path):
            return parse_features(f"waveform:rate={rates[0]}")

    def values(self, sound: Sound, has_label: bool) -> Values:
        """A labelled clip's features are one sample. Any other sound gives consecutive inputs."""
        features, name = self.features, str(sound.path)
        marks = _marks(sound.path) if self._listing.target in ("class", "anomaly") else []
        longest = max(_LONGEST_CLIP_SECONDS * sound.rate, 2 * features.samples)
        is_clip = has_label and not marks and sound.length <= longest
        if is_clip and features.features != "waveform" and not self._listing.is_stream:
            read = self._cache.cached(partial(self._loudest, sound))
            return Values(1, lambda _: Value(name, partial(self._typed, read), name))
        step = features.stride * features.hop
        count = max(0, sound.length + 2 * features.pad - features.samples) // step + 1

        def value(index: int) -> Value:
            read = partial(self._input, sound, index)
            typed = partial(self._typed, self._cache.cached(read))
            own_name = f"{name}[{index}]" if count > 1 else name
            return Value(own_name, typed, name, is_frame=True, stretch=(sound, index * step, step))

        return Values(count, value, labels=self._labels(marks, count) if marks else None)

    def _typed(self, read: Callable[[], Array]) -> Array:
        return np.array(self.features.prepare(read(), [as_input(self._tensor)])[0])

    def _loudest(self, sound: Sound) -> Array:
        features, wave = self.features, sound.read(0, sound.length)
        length = features.samples - 2 * features.pad + features.hop - 1
        if len(wave) > length:
            energy = np.cumsum(np.square(wave, dtype=np.float64))
            sums = energy[length:] - energy[:-length]
            # A word that is shorter than the input fits in many places: take the middle one.
            start = int(np.median(np.flatnonzero(sums >= 0.99 * sums.max())))
            wave = wave[start : start + length]
        return next(features.inputs([wave]))

    def _input(self, sound: Sound, index: int) -> Array:
        size = max(1, int(_BATCH_SECONDS / self.features.seconds))
        return self._batch(sound, index - index % size, size)[index % size]

    def _compute_batch(self, sound: Sound, first: int, count: int) -> list[Array]:
        """Starts early enough to give what a run from the start of the sound would."""
        features = self.features
        frames = _WARM_UP_FRAMES if features.features == "microfrontend" else 1
        early = min(first, math.ceil((frames + features.pad / features.hop) / features.stride))
        step = features.stride * features.hop
        wave = sound.read((first - early) * step, (early + count - 1) * step + features.samples)
        return list(islice(features.inputs([wave]), early, early + count))

    def _labels(self, marks: list[tuple[float, float, str]], count: int) -> list[Label | None]:
        """An input has the word that it holds half of, or that fills half of it."""
        features, names = self.features, self._listing.model_names
        is_detector = not names and (self._listing.class_count or 1) <= 2
        background = next((name for name in names if not is_keyword(name)), None)
        labels: list[Label | None] = [0 if is_detector else background] * count
        span, lead = features.samples / features.rate, features.pad / features.rate
        for start, end, word in marks:
            needed = min(span, end - start) / 2
            first = math.ceil((start + needed - span + lead) / features.seconds)
            last = math.floor((end - needed + lead) / features.seconds)
            for index in range(max(0, first), min(count, last + 1)):
                labels[index] = 1 if is_detector else word
        return labels


def _marks(sound: Path) -> list[tuple[float, float, str]]:
    """Audacity's labels, in a text file of the same name: a start, an end and a word."""
    if not (path := sound.with_suffix(".txt")).is_file():
        return []
    found = (match for _, line in read_lines(path) if (match := _MARK.fullmatch(line)))
    return [
        (float(m[1].replace(",", ".")), float(m[2].replace(",", ".")), m[3] or "") for m in found
    ]
