import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neutronkit
from neutronkit import NeutronKitError
from neutronkit.quantizer.calibrate.histogram import Accumulator
from support.float_models import FloatBuilder, samples_for, small_cnn

STORED = Path(__file__).parent / "samples"
MODEL = small_cnn()
IMAGES = samples_for(MODEL)["image"]


@pytest.fixture(scope="module")
def text():
    return neutronkit.profile(MODEL, IMAGES, histogram_bins=6).profile.decode()


def quantized(profile, model=MODEL):
    profile = profile.encode() if isinstance(profile, str) else profile
    return neutronkit.quantize(model, profile, calibration_method="Percentile").model


def without_header(text):
    return text.partition("\n")[2]


def test_rows_have_the_vendors_form(text):
    index, low, high, *counts, end = text.splitlines()[1].split(",")
    assert (index, end) == ("0", "")
    assert [float(low), float(high)] == pytest.approx([IMAGES.min(), IMAGES.max()], rel=1e-5)
    assert sum(map(int, counts)) == IMAGES.size
    np.testing.assert_allclose(np.int64(counts), np.histogram(IMAGES, 6)[0], atol=4)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0, 1e6)), min_size=1, max_size=5))
@settings(max_examples=40)
def test_no_count_is_lost_when_the_range_grows(batches):
    rng, seen, everything = np.random.default_rng(0), Accumulator(), []
    for mean, spread in batches:
        everything.append(rng.normal(mean, spread, 200).astype(np.float32))
        seen.add(everything[-1], float(everything[-1].min()), float(everything[-1].max()))
    histogram, values = seen.histogram(64), np.concatenate(everything)
    assert (histogram.low, histogram.high) == (values.min(), values.max())
    assert histogram.counts.sum() == values.size and histogram.counts.min() >= 0
    wanted = np.quantile(values, 0.7301, method="inverted_cdf")
    assert histogram.quantile(0.7301) == pytest.approx(
        wanted, abs=float(np.ptp(values)) / 30 + 1e-20
    )


def test_a_large_tensor_has_exact_extremes_and_a_close_histogram():
    b = FloatBuilder()
    model = b.model(b.apply("RELU", b.input("x", (1, 256, 256, 3))))
    samples = np.float32(np.random.default_rng(0).normal([0, 3, 9], 1, (32, 256, 256, 3)))
    row = neutronkit.profile(model, samples, histogram_bins=8).profile.decode().splitlines()[1]
    _, low, high, *counts = map(float, row.split(",")[:-1])
    assert [low, high] == pytest.approx([samples.min(), samples.max()], rel=1e-5)
    np.testing.assert_allclose(counts, np.histogram(samples, 8)[0], atol=samples.size * 0.002)


def test_profiles_of_parts_merge_into_that_of_the_whole():
    parts = [neutronkit.profile(MODEL, part) for part in (IMAGES[:10], IMAGES[10:])]
    whole = neutronkit.profile(MODEL, IMAGES)
    merged = neutronkit.quantize(MODEL, parts)
    assert merged.model == neutronkit.quantize(MODEL, whole).model
    assert merged.model != neutronkit.quantize(MODEL, parts[0]).model
    assert not merged.warnings
    scales = [
        neutronkit.quantize(MODEL, p, calibration_method="Percentile", percentile=99)
        .inputs[0]
        .scale
        for p in (parts, whole)
    ]
    assert scales[0] == pytest.approx(scales[1], rel=0.005)


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


RESAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": semicolons,
    "sep line": lambda text: f"sep=;\n{semicolons(text)}",
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.([^,]+)", r'"\1,\2"', text),
    "all quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "one column": each_line(lambda line: f'"{line}"'),
    "padded": each_line(lambda line: f",{line},,,"),
    "no last comma": each_line(lambda line: line.rstrip(",")),
    "blank rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "titles": lambda text: f"Gr\xf6\xdfen 2026\n\nindex,min,max\n{text}Total,1,2".encode("cp1252"),
    "sorted": lambda text: "\n".join(sorted(text.splitlines(), reverse=True)),
    "thousands": lambda text: re.sub(r";(\d{1,3})(\d{3})(?=;)", r";\1.\2", semicolons(text)),
    "fixed places": lambda text: re.sub(r",(\d{1,3})(\d{3})(?=,)", r',"\1,\2.00"', text),
    "exponents": lambda text: re.sub(r"-?\d+\.[^,]+", lambda m: f"{float(m[0]):.5E}", text),
    "the vendor's": without_header,
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_profile_saved_again_gives_the_same_model(text, form):
    assert quantized(RESAVED[form](text)) == quantized(text)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: text.rindex(",", 0, -12)], "cut short"),
        (lambda text: text[: text.rindex("\n", 0, -1)], "no row for tensor"),
        (lambda text: text.replace(".", ","), "decimal commas"),
        (lambda text: text + text, "repeat --profile"),
        (lambda text: re.sub(r"\n0,[^,]+", "\n0,Jan-26", text), "line 2: 'Jan-26'"),
        (lambda text: re.sub(r"\n0,[^,]+", "\n0,nan", text), "not a plain number"),
        (lambda text: text.replace(" v1 ", " v2 "), "newer neutronkit"),
        (lambda text: b"PK\x03\x04" + text.encode(), "workbook"),
        (lambda text: MODEL, "TFLite model"),
        (lambda text: "hello", "no line has the form"),
    ],
)
def test_a_damaged_profile_gets_its_cause(text, damage, cause):
    with pytest.raises(NeutronKitError, match=cause):
        quantized(damage(text))


@pytest.mark.parametrize("form", [str, semicolons, without_header])
def test_the_profile_of_another_model_is_refused(text, form):
    with pytest.raises(NeutronKitError, match="another model"):
        quantized(form(text), small_cnn(seed=1))


TOKENS = [*',;\t"\n\r.-#\0 ', "", "inf", "-inf", "nan", "1e39", "1e-320", "9" * 400, "0", "\u0663"]


@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(TOKENS)), max_size=4)
)
@settings(max_examples=200)
def test_the_reader_survives_any_edit(text, edits):
    for place, length, token in edits:
        at = int(place * len(text))
        text = text[:at] + token + text[at + length :]
    try:
        neutronkit.quantize(MODEL, text.encode(), calibration_method="MSE", run_after=True)
    except NeutronKitError as error:
        assert "profile" in str(error)


def test_a_stored_profile_of_version_1_still_opens():
    result = neutronkit.quantize(STORED / "dense.tflite", STORED / "dense_v1.csv")
    assert result.calibration[0].max == 23
    assert result.inputs[0].scale == pytest.approx(23 / 255)


def test_warnings_about_the_samples():
    assert "random data" in neutronkit.profile(MODEL, random_samples=30).warnings[0]
    few = neutronkit.profile(MODEL, IMAGES[:3])
    assert "very few samples (3)" in few.warnings[0]
    assert neutronkit.quantize(MODEL, few).warnings == few.warnings


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_sample_with_nan_or_inf_is_named_and_left_out(bad, text):
    spoiled = np.concatenate([IMAGES, IMAGES[:1] * 50])
    spoiled[-1, 0, 3, 3, 0] = bad
    result = neutronkit.profile(MODEL, spoiled, histogram_bins=6)
    assert "[32]" in result.warnings[0]
    assert result.profile.decode() == text
    with pytest.raises(NeutronKitError, match="every sample"):
        neutronkit.profile(MODEL, spoiled[-1])


def test_nan_inside_the_model_names_the_sample_and_the_tensor():
    b = FloatBuilder()
    model = b.model(b.op("SQRT", [b.input("x", (1, 2))], name="root"))
    result = neutronkit.profile(model, np.float32([[4, 9]] * 20 + [[1, -1]]))
    assert "[20]" in result.warnings[0] and "'root'" in result.warnings[0]
    assert result.profile.decode().splitlines()[2].startswith("1,1,3,")


def test_memory_does_not_grow_with_the_samples(tmp_path):
    b = FloatBuilder()
    model = b.model(b.apply("RELU", b.input("x", (1, 50_000))))

    def peak(count):
        np.save(tmp_path / "x.npy", np.tile(np.linspace(0, 1, 50_000, dtype="f4"), (count, 1)))
        tracemalloc.start()
        neutronkit.profile(model, tmp_path / "x.npy")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(20)
