"""A rebuild reuses what it can, and gives the same bytes."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import neutronkit
from neutronkit import cache
from neutronkit.api.stages import compiling, preparing
from neutronkit.frontends.image import ImageFormat
from support.flow_b import small_cnn

NCHW = np.random.default_rng(0).random((24, 3, 12, 12), np.float32)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_cnn(), "net.onnx", save_as_external_data=True, location="w", size_threshold=64)

    def run(samples=NCHW, **options):
        neutronkit.build("net.onnx", samples, output="out", **options)
        return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}

    return run


def test_another_gate_repeats_no_stage_and_gives_an_uncached_builds_bytes(build, monkeypatch):
    expected = build(min_sqnr=10, cache=False)
    build()
    monkeypatch.delattr(preparing, "start_from")
    monkeypatch.delattr(compiling, "compile_in_memory")
    assert build(min_sqnr=10) == expected


def test_whatever_changes_the_result_changes_the_key(build):
    first = build(refine=False)["net_int8.tflite"]
    other = NCHW.copy()
    other[:12, 0, 0, 0] = 9
    for options in ({"samples": other}, {"output_type": "FLOAT32"}, {"calibration_samples": 3}):
        assert build(refine=False, **options) == build(refine=False, cache=False, **options)
    (2 * np.fromfile("w", np.float32)).tofile("w")
    assert build(refine=False)["net_int8.tflite"] != first


def test_photos_are_not_decoded_again_and_a_changed_one_is_noticed(build, monkeypatch):
    Path("photos").mkdir()
    pixels = (NCHW.transpose(0, 2, 3, 1) * 200).astype(np.uint8)
    for number, photo in enumerate(pixels):
        Image.fromarray(photo).save(f"photos/{number}.bmp")
    options = {"samples": "photos", "task": "none", "refine": False}
    options["preprocessing"] = neutronkit.Preprocessing(std=255)
    first = build(**options)
    decoded, fit = [], ImageFormat.fit
    monkeypatch.setattr(ImageFormat, "fit", lambda *given: decoded.append(1) or fit(*given))
    assert build(**options) == first
    assert len(decoded) <= 2
    for number, photo in enumerate(pixels):
        Image.fromarray(photo + 55).save(f"photos/{number}.bmp")
    assert first != build(**options) == build(**options, cache=False)
    options["preprocessing"] = neutronkit.Preprocessing(std=100)
    assert build(**options) == build(**options, cache=False)


def test_a_damaged_entry_is_ignored_and_no_entry_holds_a_sample(build, own_cache):
    expected = build(refine=False)
    entries = list(own_cache.iterdir())
    assert len(entries) >= 3
    for number, path in enumerate(entries):
        data = path.read_bytes()
        assert not any(
            x.transpose(1, 2, 0).tobytes()[:64] in data or x.tobytes()[:64] in data for x in NCHW
        )
        path.write_bytes(data[: len(data) // 2] if number % 2 else data[:-9] + bytes(9))
    assert build(refine=False) == expected


def test_the_cache_is_bounded_and_keeps_what_was_used_last(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 4500)
    with cache.caching(True):
        for number in range(9):
            cache.remembered("stage", number, lambda: bytes(1000))
            for path in own_cache.iterdir():  # a file's time may be too coarse to tell them apart
                os.utime(path, ns=(0, path.stat().st_mtime_ns - 10**9))
            assert cache.remembered("stage", 0, lambda: "computed again") == bytes(1000)
    assert sum(path.stat().st_size for path in own_cache.iterdir()) <= 4500


def test_a_build_goes_on_without_a_cache_folder(build, monkeypatch):
    monkeypatch.setenv("NEUTRONKIT_CACHE", "net.onnx/cache")
    assert build(refine=False)["net_int8.tflite"]
