"""Tables with a reading on each row."""

import numpy as np
import pytest

from neutronkit import NeutronKitError
from neutronkit.datasets import open_dataset, transposed
from neutronkit.frontends.base import Input
from neutronkit.graph import Tensor

READINGS = np.random.default_rng(0).normal(size=(50, 3)).round(3)
WINDOWS = READINGS[:48].reshape(3, 16, 3)


def inputs(*shape):
    return [Tensor("x", shape, np.dtype(np.float32))]


def log(path, headings="timestamp,x,y,z", order=(0, 1, 2), rows=READINGS, labels=None):
    lines = [",".join(map(str, [20 * at, *row[list(order)]])) for at, row in enumerate(rows)]
    lines = (
        [f"{line},{label}" for line, label in zip(lines, labels, strict=True)] if labels else lines
    )
    path.write_text("\n".join([headings, *lines]))
    return path


def values(dataset):
    return np.concatenate([sample.arrays[0] for sample in dataset])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1, 16, 3), WINDOWS),
        ((1, 3, 16), WINDOWS.swapaxes(1, 2)),
        ((1, 48), WINDOWS.reshape(3, 48)),
    ],
)
def test_a_log_is_cut_into_windows_as_its_front_end_cuts_it(tmp_path, shape, expected):
    dataset = open_dataset(log(tmp_path / "a.csv"), inputs(*shape))
    np.testing.assert_allclose(values(dataset), expected, rtol=1e-6)
    windows, port = dataset.front_end, Input("x", shape, np.dtype(np.float32))
    other = log(tmp_path / "b.csv", "Time (ms),Z,X,Y", (2, 0, 1))
    prepared = [windows.prepare(content, [port])[0] for content in windows.read(other)]
    np.testing.assert_array_equal(np.concatenate(prepared), values(dataset))


@pytest.mark.parametrize("headings", ["", "tick,a,b,c", "t,x,y,z", "time,x,y,z\nms,g,g,g"])
def test_a_file_of_one_window_is_a_sample(tmp_path, headings):
    for index, window in enumerate(WINDOWS):
        (tmp_path / str(index)).mkdir()
        log(tmp_path / str(index) / "a.csv", headings, rows=window)
    dataset = open_dataset(tmp_path, inputs(1, 16, 3))
    np.testing.assert_allclose(values(dataset), WINDOWS, rtol=1e-6)
    assert dataset.labels == [0, 1, 2]


def test_no_window_spans_two_classes(tmp_path):
    path = log(tmp_path / "a.csv", "time,x,y,z,activity", labels=["run"] * 20 + ["idle"] * 30)
    dataset = open_dataset(path, inputs(1, 16, 3), labels=["idle", "run"])
    np.testing.assert_allclose(values(dataset), [READINGS[:16], READINGS[20:36]], rtol=1e-6)
    assert dataset.labels == [1, 0]


def test_a_row_of_totals_is_no_sample(tmp_path):
    (tmp_path / "a.csv").write_text("id,a,b,c\n1,1,2,3\n2,4,5,6\nTotal,5,7,9\n\n")
    assert values(open_dataset(tmp_path / "a.csv", inputs(1, 3))).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_tables_are_read_by_heading(tmp_path):
    log(tmp_path / "a.csv", "id,heat,speed,load")
    log(tmp_path / "b.csv", "id,speed,heat,load", (1, 0, 2))
    dataset = open_dataset(tmp_path, inputs(1, 3))
    np.testing.assert_allclose(values(dataset), np.tile(READINGS, (2, 1)), rtol=1e-6)
    log(tmp_path / "c.csv", "id,heat,speed,volts")
    with pytest.raises(NeutronKitError, match=r"c\.csv: it has no column 'load'"):
        open_dataset(tmp_path, inputs(1, 3))


def test_the_front_end_follows_a_transposed_input(tmp_path):
    path = log(tmp_path / "a.csv")
    dataset = transposed(open_dataset(path, inputs(1, 3, 16)), [(1, 3, 16)], [(0, 2, 1)])
    port = Input("x", (1, 16, 3), np.dtype(np.float32))
    (prepared,) = dataset.front_end.prepare(next(dataset.front_end.read(path)), [port])
    np.testing.assert_allclose(prepared, WINDOWS[:1], rtol=1e-6)
    np.testing.assert_array_equal(prepared, dataset[0].arrays[0])


@pytest.mark.parametrize("length", [1, 16])
def test_only_the_rows_that_are_used_are_read_and_they_keep_their_labels(tmp_path, length):
    rows = np.arange(3200)[:, None] + np.array([0.0, 0.25, 0.5])
    path = log(tmp_path / "a.csv", "time,a,b,c,label", rows=rows, labels=[0] * 1600 + [1] * 1600)
    lines = path.read_text().split("\n")
    path.write_text("\n".join([*lines[:900], lines[0], *lines[900:]]))  # two logs, joined
    dataset = open_dataset(path, inputs(1, length, 3), class_count=2, most=20)
    assert len(dataset) == 20
    assert dataset.labels == [0] * 10 + [1] * 10
    for sample in dataset:
        first = int(sample.arrays[0].flat[0])
        np.testing.assert_array_equal(sample.arrays[0][0], rows[first : first + length])
        assert sample.label == first // 1600
        assert length > 1 or sample.name == f"{path}[{first}]"
