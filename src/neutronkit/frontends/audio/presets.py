"""--features NAME[:KEY=VALUE,...]: the libraries' conventions, and the presets."""

from __future__ import annotations

import typing
from typing import Any

from .features import AudioFeatures

_TENSORFLOW = "window=30ms,hop=10ms,fmin=20,fmax=4000,log=ln"
_CONVENTIONS = {
    "tensorflow": f"{_TENSORFLOW},offset=1e-6",
    "speech-commands": f"{_TENSORFLOW},mel=speech-commands,floor=1e-12",
    "librosa": "rate=22050,fft=2048,hop=512,pad=half,centered_window=yes,power=2,bands=128,"
    "mel=slaney,equal_area=yes,log=db,floor=1e-10,top_db=80,coefficients=20,orthonormal=yes,"
    "axes=ftc",
    "kaldi": "window=25ms,hop=10ms,gain=32768,remove_dc=yes,preemphasis=0.97,taper=povey,"
    "symmetric=yes,power=2,bands=23,fmin=20,log=ln,floor=1.1920929e-7,orthonormal=yes,lifter=22,"
    "energy=yes",
}
PRESETS = {
    "mlperf-kws": "mfcc:window=30ms,hop=20ms,coefficients=10,normalize=peak",
    "mlperf-ad": "logmel:convention=librosa,rate=16000,fft=1024,offset=2.220446e-16,floor=1e-30,"
    "top_db=0,axes=tfc",
    "mlperf-sww": "logmel:window=64ms,hop=32ms,gain=0.03125,preemphasis=0.96875,taper=hamming,"
    "symmetric=yes,power=2,fmin=0,fmax=8000,log=db,offset=0,mean=-52,std=64,min=0,max=1",
    "micro-speech": "microfrontend:hop=20ms",
    "microwakeword": "microfrontend:smooth=0.15,threshold=0.9",
}

_ANY = "rate window hop pad gain mean std min max stride smooth threshold refractory "
_LEVELS = "convention fft centered_window remove_dc preemphasis taper symmetric power normalize "
_SPECTRA = _ANY + _LEVELS + "log offset floor top_db axes "
_MELS = _SPECTRA + "bands fmin fmax mel equal_area "
_KINDS = {
    "logmel": (_MELS, "energy=no"),
    "mfcc": (_MELS + "coefficients orthonormal lifter energy", ""),
    "stft": (_SPECTRA + "complex", "power=1,log=none,top_db=0,energy=no"),
    "microfrontend": (
        _ANY + "bands fmin fmax pcan axes",
        "window=30ms,hop=10ms,fmin=125,fmax=7500,std=25.6",
    ),
    "waveform": (_ANY + "normalize", "window=0,hop=0"),
}
"""The keys that each takes, and its own settings, which come after the convention's."""
_SWITCHES = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def parse_features(text: str) -> AudioFeatures:
    """Raises ValueError, with the cause."""
    name, _, rest = text.strip().lower().partition(":")
    name = name.strip().replace("_", "-")
    kind, _, preset = PRESETS.get(name, name).partition(":")
    if kind not in _KINDS:
        raise ValueError(f"there is no front end {name!r}. Use {_listed([*_KINDS, *PRESETS])}")
    keys, own = _KINDS[kind]
    given = _pairs(preset) | _pairs(rest)
    if unknown := [key for key in given if key not in keys.split()]:
        raise ValueError(f"{name} has no key {unknown[0]!r}. Use {_listed(sorted(keys.split()))}")
    convention = given.pop("convention", "tensorflow")
    if convention not in _CONVENTIONS:
        raise ValueError(f"convention must be {_listed(list(_CONVENTIONS))}, not {convention!r}")
    has_convention = "convention" in keys.split()
    words = _pairs(_CONVENTIONS[convention] if has_convention else "") | _pairs(own) | given
    origin = name if preset else convention if has_convention else "TFLite Micro"
    settings = _settings(kind, words)
    if convention == "tensorflow" and settings["window"] % 2:  # tf.signal has no periodic odd ones
        settings.setdefault("symmetric", True)
    return AudioFeatures(features=kind, origin=origin, **settings)  # type: ignore[arg-type]


def _settings(kind: str, words: dict[str, str]) -> dict[str, Any]:
    hints = typing.get_type_hints(AudioFeatures)
    rate = _value("rate", words.pop("rate", "16000"), int, 0)
    is_centered = words.get("pad") == "half" and words.pop("pad")
    values = {key: _value(key, word, hints[key], rate) for key, word in words.items()}
    window = values.setdefault("window", values.get("fft"))
    values.setdefault("fft", 0 if kind == "waveform" else 1 << (window - 1).bit_length())
    values["hop"] = values["hop"] or window
    values["frames"] = max(1, values.get("stride", 1))  # until it is fitted
    if is_centered:
        values["pad"] = values["fft" if values.get("centered_window") else "window"] // 2
    if "axes" in values and len(values["axes"]) == 2:
        values["axes"] += "c"
    return {"rate": rate, "fmax": rate / 2, **values}


def _value(key: str, word: str, hint: Any, rate: int) -> Any:
    if typing.get_origin(hint) is typing.Literal:
        if word in typing.get_args(hint) or (key == "axes" and word in ("tf", "ft")):
            return word
        raise ValueError(f"{key} must be {_listed(typing.get_args(hint))}, not {word!r}")
    try:
        if key in ("window", "hop", "fft", "pad") and word.endswith("ms"):
            return int(float(word[:-2]) * rate / 1000 + 1e-6)
        return _SWITCHES[word] if hint is bool else int(word) if hint is int else float(word)
    except (KeyError, ValueError, OverflowError):
        wanted = {bool: "yes or no", int: "a whole number"}.get(hint, "a number")
        raise ValueError(f"{key} must be {wanted}, not {word!r}") from None


def _pairs(text: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in text.split(",") if part.strip())
    return {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}


def _listed(words: typing.Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"
