"""Sentences in text files and tables, for a model that takes token ids."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from neutronkit.datasets.file_types import suffix, walk, with_suffix
from neutronkit.datasets.formats.folders import class_entries
from neutronkit.datasets.listing import Entry, Listing, labels_from_cells, part_named
from neutronkit.datasets.media.array_files import NamedArray
from neutronkit.datasets.text_files import errors_in, read_ends, read_text
from neutronkit.errors import NeutronKitError
from neutronkit.files import read_source
from neutronkit.frontends.base import Input
from neutronkit.frontends.text import Tokens, role_of, sentences
from neutronkit.graph import Array, Tensor


def takes_tokens(inputs: Sequence[Tensor]) -> bool:
    """Whether one input is a row of plain integers, and any others are its mask and the like."""
    ids = [tensor for tensor in inputs if role_of(tensor.name) == "ids"]
    if len(ids) != 1 or ids[0].dtype.kind != "i" or ids[0].dtype.itemsize < 4 or ids[0].quant:
        return False
    return ids[0].rank in (1, 2) and all(t.shape[-1:] == ids[0].shape[-1:] for t in inputs)


def tokenizer_beside(model: Path) -> Path | None:
    """A hub's repository keeps its exports in a folder `onnx`, below the tokenizer."""
    home = model if model.is_dir() else model.absolute().parent
    folders = [home, home.parent] if home.name == "onnx" else [home]
    return next(filter(Path.is_file, (folder / "tokenizer.json" for folder in folders)), None)


def read_tokenizer(path: Path, inputs: Sequence[Tensor]) -> Tokens:
    if not takes_tokens(inputs):
        raise NeutronKitError(
            "--tokenizer cannot apply: the model needs one input of integer token ids, and any "
            "others must be named as its mask, token types or positions."
        )
    path = path / "tokenizer.json" if path.is_dir() else path
    # Not through read_text, which would drop the invisible characters among its tokens.
    data = read_source(path, "tokenizer").data
    with errors_in(path):
        try:
            compact = json.dumps(json.loads(data), separators=(",", ":"), ensure_ascii=False)
        except ValueError as error:
            raise ValueError(f"this is not a tokenizer.json: {error}") from None
        tokens = Tokens(compact)
        tokens.encoder(inputs[0].shape[-1])
    return tokens


def text_files(path: Path) -> list[Path]:
    """The files of sentences in a data set. A table of token ids is none."""
    files = walk(path) if path.is_dir() else [path]
    texts = with_suffix(files, Tokens.suffixes)
    if 2 * len(texts) <= len(files) or not texts:
        return []
    last_lines = read_ends(texts[0]).strip().splitlines()[1:][-20:]
    return (
        [] if last_lines and re.fullmatch(r"[-+\d\s.,;e]*\d[\s,;]*", "".join(last_lines)) else texts
    )


def read_sentences(path: Path, listing: Listing) -> list[Entry]:
    tokens = listing.front_end
    if not isinstance(tokens, Tokens):
        raise NeutronKitError(
            f"{path}: the model takes token ids, and there is no tokenizer.json beside it. Give "
            "--tokenizer the one that it was trained with."
        )
    ports = [Input(tensor.name, tensor.shape, tensor.dtype) for tensor in listing.inputs]
    encoded = lru_cache(maxsize=4096)(partial(tokens.prepare, inputs=ports))

    def row(text: str, at: int) -> Array:
        return encoded(text)[at].copy()

    entries = []
    for listed in class_entries(text_files(path), path, listing):
        with errors_in(file := listed.file):
            found = list(sentences(read_text(file), suffix(file)))
            cells = [sentence.label for sentence in found]
            labels = labels_from_cells(cells, listing.target) if all(cells) else None
        part = listed.part or (part_named([file.stem]) if file != path else None)
        classes = [None] * len(found) if labels is None else list(map(listing.class_of, labels))
        for index in listing.thinned_part(range(len(found)), part, classes):
            name, text = f"{file}, line {found[index].line}", found[index].text
            items = [
                [NamedArray(name, port.shape, port.dtype, partial(row, text, at))]
                for at, port in enumerate(ports)
            ]
            label = (cells[index] or listed.label) if labels is None else labels[index]
            entries.append(Entry(items, label, part=part))
    return listing.thinned(entries)
