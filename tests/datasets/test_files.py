import tracemalloc

import numpy as np
import pytest

from neutronkit import NeutronKitError
from neutronkit.datasets import open_dataset, random_dataset
from neutronkit.graph import Quant, Tensor

FLOAT = Tensor("x", (1, 4, 5, 3), np.dtype(np.float32))
INT8 = Tensor("x", (1, 4, 5, 3), np.dtype(np.int8), Quant.of(0.5, -3))
PAIR = [Tensor("z:0", (1, 2), np.dtype(np.float32)), Tensor("a", (1, 3), np.dtype(np.int32))]
STACK = np.arange(6 * 60, dtype=np.float32).reshape(6, 4, 5, 3)


def values(dataset, index=0):
    return np.concatenate([sample.arrays[index] for sample in dataset])


def test_raw_files_come_in_natural_order_without_strays(tmp_path):
    for number, sample in zip([1, 2, 3, 10, 11, 100], STACK, strict=True):
        sample.tofile(tmp_path / f"s{number}.BIN")
    for stray in (".DS_Store", "._s1.bin", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("x")
    dataset = open_dataset(tmp_path, [FLOAT])
    np.testing.assert_array_equal(values(dataset), STACK)
    assert dataset.warnings == ("ignored what is not a sample: notes.txt.",)


def test_a_quantized_input_takes_real_values_or_its_own_bytes(tmp_path):
    np.full(60, 1.25, np.float32).tofile(tmp_path / "0.bin")
    np.full(60, 1000, np.float32).tofile(tmp_path / "1.bin")
    np.full(60, 7, np.int8).tofile(tmp_path / "2.bin")
    assert values(open_dataset(tmp_path, [INT8]))[:, 0, 0, 0].tolist() == [0, 127, 7]


@pytest.mark.parametrize(
    "stored",
    [
        STACK,
        STACK[:, None],
        STACK.astype(">f8"),
        STACK.reshape(6, 60),
        STACK.transpose(0, 3, 1, 2).copy(),
        np.asfortranarray(STACK),
    ],
    ids=["plain", "batched", "big-endian double", "flat", "NCHW", "column-major"],
)
def test_stacks_in_every_container(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    np.savez_compressed(tmp_path / "a.npz", images=stored)
    for data in (tmp_path / "a.npy", tmp_path / "a.npz", stored, list(stored), iter(stored)):
        dataset = open_dataset(data, [FLOAT])
        np.testing.assert_array_equal(values(dataset), STACK, strict=True)
        np.testing.assert_array_equal(dataset[2].arrays[0][0], STACK[2])


def test_labels(tmp_path):
    digits = [3, 1, 4, 1, 5, 9]
    np.savez(tmp_path / "indices.npz", x=STACK, y=digits)
    np.savez(tmp_path / "one_hot.npz", x=STACK, labels=np.eye(10)[digits])
    for data in (*tmp_path.iterdir(), zip(STACK, digits, strict=True)):
        assert [sample.label for sample in open_dataset(data, [FLOAT])] == digits


def test_numbered_class_folders_give_labels(tmp_path):
    for name in ("0_cat", "12", "roses"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", STACK[0])
    assert [sample.label for sample in open_dataset(tmp_path, [FLOAT])] == [0, 12, None]


def test_several_inputs(tmp_path):
    z, a = np.arange(8, dtype=np.float32).reshape(4, 2), np.arange(12).reshape(4, 3)
    for name, stack in (("z_0", z), ("a", a.astype(np.int32))):
        (tmp_path / name).mkdir()
        for index, sample in enumerate(stack):
            sample.tofile(tmp_path / name / f"{index}.bin")
    for data in (tmp_path, {"a": a, "z:0": z}, list(zip(z, a, strict=True))):
        dataset = open_dataset(data, PAIR)
        np.testing.assert_array_equal(values(dataset, 0), z)
        np.testing.assert_array_equal(values(dataset, 1), a.astype(np.int32), strict=True)

    (tmp_path / "a" / "3.bin").unlink()
    with pytest.raises(NeutronKitError, match="z:0: 4, a: 3"):
        open_dataset(tmp_path, PAIR)
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(NeutronKitError, match="Missing: a"):
        open_dataset(tmp_path, PAIR)


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.bin", lambda p: p.write_bytes(bytes(480)), "480 bytes, but .* 240 bytes of float32"),
        ("a.npy", lambda p: np.save(p, np.zeros((7, 7))), r"shape is \[7, 7\]"),
        ("a.npy", lambda p: np.save(p, np.array([Bomb()] * 60)), "pickled"),
        ("a.npy", lambda p: p.write_bytes(b"hello"), "not a readable NumPy file"),
        ("a.npz", lambda p: p.write_bytes(b"hello"), "not a readable NumPy file"),
        ("a.npz", lambda p: np.savez(p, a=STACK, b=STACK), "but has a, b"),
        ("a.npz", lambda p: np.savez(p, x=STACK, y=[1, 2]), "6 samples but 2 labels"),
        ("a.jpg", lambda p: p.write_bytes(b"hello"), "not an image"),
        ("a.txt", lambda p: p.write_bytes(b"hello"), "no samples"),
    ],
)
def test_bad_samples_are_named(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(NeutronKitError, match=message) as error:
        list(open_dataset(tmp_path, [FLOAT]))
    assert name in str(error.value)


def test_a_truncated_stack_is_refused_before_any_work(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, STACK)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(NeutronKitError, match="truncated"):
        open_dataset(path, [FLOAT])


def test_a_large_file_is_never_loaded_whole(tmp_path):
    stack = np.zeros((100, 50_000), np.float32)
    np.savez_compressed(tmp_path / "a.npz", x=stack)
    tracemalloc.start()
    count = sum(1 for _ in open_dataset(tmp_path, [Tensor("x", (1, 50_000), stack.dtype)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100
    assert peak < stack.nbytes / 5


def test_split_spreads_the_held_out_samples():
    rest, held_out = open_dataset(STACK, [FLOAT]).split(2)
    taken, left = (values(part)[:, 0, 0, 0] // 60 for part in (held_out, rest))
    assert taken[0] < 3 <= taken[1]
    assert sorted([*taken, *left]) == [0, 1, 2, 3, 4, 5]


def test_random_data_is_seeded_and_in_range():
    first, second = (values(random_dataset([FLOAT], 3, 2, 5)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert 2 <= first.min() < 2.5 and 4.5 < first.max() <= 5
    assert np.ptp(values(random_dataset([INT8], 9)).astype(int)) > 240
