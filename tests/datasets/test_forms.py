"""Each ordinary way to store the same samples gives the same result, or says why it cannot."""

import cv2
import numpy as np
import pytest
import soundfile
import tifffile
from PIL import Image, ImageOps

from neutronkit import NeutronKitError, Preprocessing
from neutronkit.datasets import input_ranges, open_dataset, read_class_names, split_dataset
from neutronkit.graph import Quant, Tensor

GREY = Tensor("x", (1, 1, 4, 5), np.dtype(np.float32))
COLOUR = Tensor("x", (1, 4, 5, 3), np.dtype(np.float32))
WAVE = Tensor("x", (1, 800), np.dtype(np.float32))
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
CLASSES = [0, 0, 1, 1, 2, 2]
NAMES = ["zebra", "café", "ant"]


def values(data, tensor=GREY, **options):
    dataset = open_dataset(data, [tensor], Preprocessing(**options))
    return np.stack([sample.arrays[0].squeeze() for sample in dataset])


def labels(data, **options):
    return [sample.label for sample in open_dataset(data, [GREY], **options)]


def in_folders(root, names):
    for index, (pixels, label) in enumerate(zip(PIXELS, CLASSES, strict=True)):
        (root / names[label]).mkdir(exist_ok=True, parents=True)
        Image.fromarray(pixels).save(root / names[label] / f"my {index}.png")
    return root


@pytest.mark.parametrize(
    "stored",
    [
        *(PIXELS, PIXELS[:, None], PIXELS[..., None], PIXELS.reshape(6, 20), list(PIXELS)),
        *(PIXELS.astype(np.float32), PIXELS.astype(np.int64), PIXELS.repeat(3).reshape(6, 4, 5, 3)),
    ],
)
def test_image_flags_apply_to_arrays(stored):
    np.testing.assert_allclose(values(stored, std=255), PIXELS / 255, atol=1e-6)
    np.testing.assert_allclose(values(stored, mean=0.5, std=0.5), PIXELS / 127.5 - 1, atol=1e-6)


def test_image_flags_apply_to_flat_inputs_and_raw_files(tmp_path):
    flat = Tensor("x", (1, 20), np.dtype(np.float32))
    np.testing.assert_array_equal(values(PIXELS, flat, std=2), PIXELS.reshape(6, 20) / 2)
    for index, pixels in enumerate(PIXELS):
        pixels.astype(np.float32).tofile(tmp_path / f"{index}.bin")
    np.testing.assert_array_equal(values(tmp_path, std=2), PIXELS / 2)


@pytest.mark.parametrize("prepared", [PIXELS / 255, PIXELS / 127.5 - 1])
def test_image_flags_are_refused_for_prepared_samples(prepared):
    with pytest.raises(NeutronKitError, match=r"(?i)leave the image flags out"):
        values(prepared, mean=127.5, std=127.5)
    usual = Preprocessing().filled_from(Preprocessing(mean=127.5, std=127.5))
    sample = open_dataset(prepared, [GREY], usual)[0]
    np.testing.assert_allclose(sample.arrays[0][0, 0], prepared[0], atol=1e-6)


def test_a_familys_preprocessing_fills_in_only_what_was_not_given():
    usual = Preprocessing(std=1, color="bgr", resize="letterbox", pad_value=114)
    filled = Preprocessing(std=255, resize="stretch").filled_from(usual)
    assert filled == Preprocessing(color="bgr", pad_value=114)
    assert filled.given == {"std", "resize"}
    boxed = values(PIXELS[:, :2], resize="letterbox", pad_value=114, std=1)
    np.testing.assert_array_equal(boxed[0], [[114] * 5, *PIXELS[0, :2], [114] * 5])


@pytest.mark.parametrize("stored", [PIXELS / np.float32(255), PIXELS * np.float32(1), PIXELS + 0])
def test_tiff_pages_of_any_type(tmp_path, stored):
    stored = stored.astype(np.int32) if stored.dtype == np.uint8 else stored
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack")
    np.testing.assert_allclose(values(tmp_path), PIXELS / 255, atol=1e-6)


def test_a_colour_tiff_of_floats(tmp_path):
    colour = PIXELS[:3].transpose(1, 2, 0) / np.float32(255)
    tifffile.imwrite(tmp_path / "a.tif", colour, photometric="rgb")
    np.testing.assert_allclose(values(tmp_path, COLOUR)[0], colour, atol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("tensor", [GREY, COLOUR])
def test_ten_bit_pictures(tmp_path, name, tensor):
    deep = PIXELS[:3].transpose(1, 2, 0).astype(np.uint16) * 4 + 3
    deep = deep if tensor is COLOUR else deep[..., 0]
    cv2.imwrite(str(tmp_path / name), deep[..., ::-1] if tensor is COLOUR else deep)
    np.testing.assert_allclose(values(tmp_path, tensor, std=1023)[0], deep / 1023, atol=1e-6)
    with pytest.raises(NeutronKitError, match="--std 1023"):
        values(tmp_path, tensor)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jfif"])
def test_every_exif_orientation_is_as_pillow_has_it(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS[0]).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file, Image.open(file) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    photo = open_dataset(tmp_path, [GREY])[0].photo
    np.testing.assert_array_equal(photo.read()[..., 0], expected)
    assert (photo.height, photo.width) == expected.shape


@pytest.mark.parametrize("name", ["a.gif", "a.avif"])
def test_more_image_formats(tmp_path, name):
    Image.fromarray(PIXELS[0]).save(tmp_path / name, quality=100)
    np.testing.assert_allclose(values(tmp_path, std=1)[0], PIXELS[0], atol=3)


def test_class_folders_by_name_despite_a_preview_and_damaged_files(tmp_path):
    in_folders(tmp_path, NAMES)
    Image.fromarray(PIXELS[0]).save(tmp_path / "preview.png")
    for name in ("cut.jpg", "cut.png"):
        Image.fromarray(np.tile(PIXELS[0], (20, 20))).save(path := tmp_path / "ant" / name)
        path.write_bytes(path.read_bytes()[:-40])
    dataset = open_dataset(tmp_path, [GREY], labels=["Zebra", "cafe\u0301", "ant"])
    assert [sample.label for sample in dataset] == [2, 2, 1, 1, 0, 0]
    assert all(name in str(dataset.warnings) for name in ("cut.jpg", "cut.png", "preview.png"))
    assert labels(tmp_path, class_count=3) == [None] * 6


@pytest.mark.parametrize("count", [3, None])
@pytest.mark.parametrize("names", [["1", "2", "3"], ["2022", "2023", "2024"]])
def test_numbers_that_are_not_the_models_classes_are_no_labels(tmp_path, names, count):
    dataset = open_dataset(in_folders(tmp_path, names), [GREY], class_count=count)
    assert [sample.label for sample in dataset] == [None] * 6
    assert f"numbered from {names[0]}" in str(dataset.warnings if count else dataset.notes)
    assert labels(tmp_path, labels=names) == CLASSES


@pytest.mark.parametrize(
    "text",
    ["zebra\r\ncafé\r\nant\r\n\r\n", "0 zebra\n1 café\n2 ant", '"zebra",\n"café",\n"ant",\n'],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_of_class_names(tmp_path, text, encoding):
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    assert list(read_class_names(tmp_path / "labels.txt")) == NAMES


def test_usual_keys_and_string_labels(tmp_path):
    words = np.array(NAMES)[CLASSES]
    np.savez(tmp_path / "a.npz", X=PIXELS, Y=words)
    np.savez(tmp_path / "b.npz", PIXELS, words.astype(np.dtype("U8")))
    parts = {"x_train": PIXELS[:4], "y_train": words[:4], "x_test": PIXELS[4:], "y_test": words[4:]}
    np.savez(tmp_path / "c.npz", **parts)
    for data in tmp_path.iterdir():
        np.testing.assert_array_equal(values(data), PIXELS)
        assert labels(data, labels=NAMES) == CLASSES
        assert "--labels" in open_dataset(data, [GREY]).warnings[0]
    assert len(open_dataset(tmp_path / "c.npz", [GREY]).for_evaluation()) == 2


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "{folder}/my {i}.png {label}"),
        ("", '"{folder}\\my {i}.png"\t{folder}'),
        ("My photos\nid;label;file\n", "{i};{label};{folder}/my {i}.png"),
    ],
)
def test_lists_of_files(tmp_path, top, line):
    in_folders(tmp_path, NAMES)
    lines = [line.format(i=i, label=c, folder=NAMES[c]) for i, c in enumerate(CLASSES)]
    (path := tmp_path / "list.txt").write_text(top + "\n".join(lines), "utf-8")
    np.testing.assert_array_equal(values(path, std=1), PIXELS)
    assert labels(path, labels=NAMES) == CLASSES
    (tmp_path / "ant/my 5.png").unlink()
    with pytest.raises(NeutronKitError, match=r"no such file: .*my 5\.png"):
        values(path)


HEADINGS = ",".join(f"p{i}" for i in range(20))


@pytest.mark.parametrize(
    ("top", "line", "change"),
    [
        (f"label,{HEADINGS}\n", "{label},{row}", str),
        (f"Export\n\n,{HEADINGS},Class\n", "{i},{row},{label},", str),
        (f"{HEADINGS},label,remark\n", "{row},{label},fine", str),
        ("", "{row},{label}", lambda text: text.replace(",", ";").replace(".", ",")),
        (",".join(map(str, range(20))) + ",label\n", "{row},{label}", str),
    ],
)
def test_tables(tmp_path, top, line, change):
    rows = [",".join(map(str, row)) for row in PIXELS.reshape(6, 20) + 0.5]
    lines = [line.format(i=i, label=CLASSES[i], row=row) for i, row in enumerate(rows)]
    (path := tmp_path / "table.csv").write_text(change(top + "\n".join(lines)))
    np.testing.assert_array_equal(values(path), PIXELS + 0.5)
    assert labels(path) == CLASSES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,,6\n", "line 2: a cell is empty"),
        ("1,2,3\n4,5,6\n7,8\n", "line 3: it has 2 cells"),
        ("1;2;3,500\n", "decimals or thousands"),
        ("1,2,3,4\n5,6,7,8\n", "first or the last"),
        ("1,5\n", "2 columns"),
        ("1,2,3\n4,inf,6\n", "line 2: it has an infinite value"),
        ("# a comment\n1,2,3\n#N/A,5,6\n", "line 3: '#N/A'"),
        ("1,2,3\n#DIV/0!,5,6\n", "line 2: '#DIV/0!'"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(NeutronKitError, match=message):
        values(tmp_path / "a.csv", Tensor("x", (1, 3), np.dtype(np.float32)))


def tone(rate, seconds):
    return 0.5 * np.sin(2 * np.pi * 220 * np.arange(round(rate * seconds)) / rate)


def test_audio_is_cut_into_frames_and_resampled(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(8000, 0.25), 8000)
    soundfile.write(tmp_path / "b.flac", np.stack([tone(44100, 0.35)] * 2, axis=1), 44100)
    with pytest.raises(NeutronKitError, match="--sample-rate"):
        values(tmp_path, WAVE)
    frames = values(tmp_path, WAVE, sample_rate=8000)
    np.testing.assert_allclose(frames[:2].ravel(), tone(8000, 0.2), atol=1e-4)
    np.testing.assert_allclose(frames[2:].ravel()[50:], tone(8000, 0.3)[50:], atol=1e-3)
    dataset = open_dataset(tmp_path, [WAVE], Preprocessing(sample_rate=8000))
    assert list(map(len, dataset.recordings())) == [2, 3]
    with pytest.raises(NeutronKitError, match="does not take a waveform"):
        values(tmp_path / "a.wav", GREY)


def test_a_video_gives_spread_out_frames(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (16, 16))
    for index in range(900):
        writer.write(np.full((16, 16, 3), (0, 0, index // 4), np.uint8))
    writer.release()
    red = values(tmp_path / "a.avi", COLOUR, std=1)[:, 0, 0, 0]
    np.testing.assert_allclose(red, np.arange(1, 900, 3) // 4, atol=4)


def test_an_unknown_format_is_called_that(tmp_path):
    (tmp_path / "a.h5").write_bytes(bytes(99))
    with pytest.raises(NeutronKitError, match=r"\.h5 is not supported.*\.npz"):
        values(tmp_path / "a.h5")


def test_copies_of_a_sample_count_once():
    split = split_dataset(open_dataset(np.tile(PIXELS, (3, 1, 1)), [GREY]))
    first, second = (
        {s.arrays[0].tobytes() for s in x} for x in (split.calibration, split.evaluation)
    )
    assert (len(first), len(second), first & second) == (3, 3, set())
    with pytest.raises(NeutronKitError, match="are the same"):
        split_dataset(open_dataset(PIXELS[[0, 0, 0]], [GREY]))


def test_recordings_stay_whole_and_keep_infinities():
    frames = np.arange(5 * 3 * 20, dtype=np.float32).reshape(5, 3, 20)
    frames[..., -1] = -np.inf
    dataset = open_dataset({"x": frames, "state": np.zeros((15, 7))}, [GREY])
    split = split_dataset(dataset)
    assert list(map(len, split.calibration.recordings())) == [3] * 3
    assert np.isinf(values(split.evaluation)).sum() == 6


def test_input_ranges_are_in_real_values():
    tensor = Tensor("x", GREY.shape, np.dtype(np.int8), Quant.of(0.5, -3))
    (seen,) = input_ranges(open_dataset(np.linspace(-2, 7, 40).reshape(2, 20), [tensor]), [tensor])
    assert str(seen) == "input 'x' ranges from -2 to 7"


@pytest.mark.parametrize("header", ["", f"label,{HEADINGS}"])
def test_labels_before_whole_pixels_as_numpy_writes_them(tmp_path, header):
    table = np.column_stack([CLASSES, PIXELS.reshape(6, 20)])
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=header)
    np.testing.assert_array_equal(values(tmp_path / "a.csv"), PIXELS)
    assert labels(tmp_path / "a.csv") == CLASSES


def test_an_npz_file_is_scanned_once_however_often_its_samples_are_read(tmp_path):
    rows = np.arange(40, dtype=np.float32).reshape(10, 4)
    np.savez_compressed(path := tmp_path / "a.npz", x=rows)
    dataset = open_dataset(path, [Tensor("x", (1, 4), np.dtype(np.float32))])
    list(dataset)
    path.unlink()
    np.testing.assert_array_equal([dataset[at].arrays[0][0] for at in (7, 2)], rows[[7, 2]])
