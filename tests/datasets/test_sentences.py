"""Sentences become token ids."""

import json

import numpy as np
import pytest

from neutronkit import NeutronKitError, Preprocessing
from neutronkit.datasets import open_dataset
from neutronkit.graph import Tensor

NAMES = ("attention_mask", "input_ids", "token_type_ids")
INPUTS = [Tensor(name, (1, 8), np.dtype(np.int32)) for name in NAMES]
TEXTS = ["#1 café, so good", 'a "bad" film', "so so so so so so so so bad"]
WORDS = ["<s>", "<pad>", "</s>", "?", *'# 1 café , so good a " bad film'.split()]  # noqa: SIM905


@pytest.fixture
def expected(tmp_path):
    """Writes a tokenizer beside model.onnx, and gives the arrays of TEXTS."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": 1, "content": "<pad>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(settings))
    ids = np.array([[0, 4, 5, 6, 7, 8, 9, 2], [0, 10, 11, 12, 11, 13, 2, 1], [0, *[8] * 6, 2]])
    return np.stack([ids != 1, ids, 0 * ids], axis=1)[:, :, None]


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("a.txt", "{}\r\n\r\n{}\r\n{}", [None] * 3),
        ("a.txt", "{}\t1\n{}\t0\n{}\t0", [1, 0, 0]),
        ("a.tsv", "sentence\tlabel\n{}\t1\n{}\t0\n{}\t0", [1, 0, 0]),
        ("a.csv", 'id,label,text\n7,pos,"{}"\n8,neg,"a ""bad""\nfilm"\n9,neg,{last}', [1, 0, 0]),
        ("a.csv", 'text\n"{}"\n{}\n{}', [None] * 3),
    ],
)
def test_lines_and_tables(tmp_path, expected, name, text, labels):
    (path := tmp_path / name).write_bytes(text.format(*TEXTS, last=TEXTS[2]).encode("utf-8-sig"))
    dataset = open_dataset(path, INPUTS, labels=["neg", "pos"], model_path=tmp_path / "model.onnx")
    np.testing.assert_array_equal([sample.arrays for sample in dataset], expected)
    assert dataset.labels == labels
    assert [text.replace("\n", " ") for text in dataset.front_end.read(path)] == TEXTS


def test_class_folders_and_a_named_tokenizer(tmp_path, expected):
    for at, text in enumerate(TEXTS):
        (tmp_path / f"data/{at}").mkdir(parents=True)
        (tmp_path / f"data/{at}/a.txt").write_text(text, "utf-8")
    how = Preprocessing(tokenizer=tmp_path / "tokenizer.json")
    dataset = open_dataset(tmp_path / "data", INPUTS, how)
    np.testing.assert_array_equal([sample.arrays for sample in dataset], expected)
    assert dataset.labels == [0, 1, 2]


def test_text_needs_a_tokenizer_and_a_table_of_ids_does_not(tmp_path):
    (tmp_path / "a.txt").write_text("so good\nso bad")
    with pytest.raises(NeutronKitError, match="--tokenizer"):
        open_dataset(tmp_path / "a.txt", INPUTS)
    with pytest.raises(NeutronKitError, match=r"a\.txt: .*not a tokenizer"):
        open_dataset(tmp_path / "a.txt", INPUTS, Preprocessing(tokenizer=tmp_path / "a.txt"))
    np.savetxt(tmp_path / "b.csv", ids := np.arange(16).reshape(2, 8) * 3, "%d", ",")
    np.testing.assert_array_equal(
        open_dataset(tmp_path / "b.csv", INPUTS[1:2])[1].arrays[0], ids[1:]
    )
