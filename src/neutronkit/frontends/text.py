"""From sentences to token ids, through the model's own tokenizer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .base import Array, FrontEnd, Input
from .delimited import Rows, label_column
from .plain_text import decode_text

_TEXT_HEADINGS = ("text", "sentence", "sentence1", "review", "content", "message", "query")
_ROLES = {"mask": "mask", "types": "type|segment", "positions": "position"}


class Sentence(NamedTuple):
    line: int
    text: str
    label: str = ""


@dataclass(frozen=True)
class Tokens(FrontEnd):
    """A sentence is cut or padded to the input's length."""

    kind: ClassVar[str] = "text"
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".csv", ".tsv")

    tokenizer: str = field(repr=False)
    """The contents of a tokenizer.json."""

    def __str__(self) -> str:
        model = self._settings["model"]
        return f"text, as tokens of a vocabulary of {len(model['vocab']):,}"

    def read(self, path: Path) -> Iterator[str]:
        text = decode_text(path.read_bytes())
        return (sentence.text for sentence in sentences(text, path.suffix))

    def prepare(self, content: str, inputs: Sequence[Input]) -> list[Array]:
        length = inputs[0].shape[-1]
        encoding = self.encoder(length).encode(content)
        rows = {
            "ids": encoding.ids,
            "mask": encoding.attention_mask,
            "types": encoding.type_ids,
            "positions": range(length),
        }
        filled = (np.broadcast_to(rows[role_of(port.name)], port.shape) for port in inputs)
        return [port.stored(np.array(row)) for port, row in zip(inputs, filled, strict=True)]

    def encoder(self, length: int) -> Any:
        """The library's tokenizer, for rows of this length. Its versions share the file's form."""
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise ValueError("text needs a library. Run: pip install tokenizers") from None
        if length in self._encoders:
            return self._encoders[length]
        try:
            settings = self._settings
            added = {token["content"]: token["id"] for token in settings.get("added_tokens", ())}
            pad = next((token for token in ("[PAD]", "<pad>") if token in added), "[PAD]")
            padding = {"pad_id": added.get(pad, 0), "pad_token": pad, "pad_type_id": 0}
            padding |= {"direction": "Right"} | (settings.get("padding") or {})
            padding |= {"strategy": {"Fixed": length}, "pad_to_multiple_of": None}
            truncation = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
            sized = {"padding": padding, "truncation": truncation | {"max_length": length}}
            tokenizer: Any = Tokenizer.from_str(json.dumps(settings | sized))
            self._encoders[length] = getattr(tokenizer, "compile", lambda: tokenizer)()
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"this is not a tokenizer.json: {error}") from None
        return self._encoders[length]

    @cached_property
    def _settings(self) -> Any:
        return json.loads(self.tokenizer)

    @cached_property
    def _encoders(self) -> dict[int, Any]:
        return {}


def role_of(input_name: str) -> str:
    """Which of a tokenizer's rows an input takes: ids, mask, types or positions."""
    named = (role for role, words in _ROLES.items() if re.search(words, input_name.lower()))
    return next(named, "ids")


def sentences(text: str, suffix: str) -> Iterator[Sentence]:
    """A text file's lines, or a table's column of text. A text file with tabs is a table."""
    rows = Rows(text, is_prose=True)
    if suffix.lower() == ".txt" and rows.delimiter != "\t":
        yield from (Sentence(number, line.strip()) for number, line in rows.lines())
        return
    top = [cells for _, cells in islice(rows, 50)]
    for start, cells in enumerate(top[:10], start=1):
        text_at, label_at = label_column(cells, _TEXT_HEADINGS), label_column(cells)
        if text_at is not None or label_at is not None:
            headings, top = cells, top[start:]
            break
    else:
        start, headings = 0, []
    width = max(map(len, [headings, *top]))
    if len(headings) == 1 and width > 1:  # its commas part nothing
        lines = (Sentence(number, line.strip()) for number, line in rows.lines())
        yield from islice(lines, start, None)
        return
    if top and text_at is None:
        text_at = max(range(width), key=lambda at: sum(len("".join(c[at : at + 1])) for c in top))
        label_at = 1 - text_at if width == 2 and not headings else label_at
    for number, cells in islice(rows, start, None):
        if len(cells) > width or (headings and len(cells) > len(headings)):
            raise ValueError(f"line {number} has too many cells. Put its text in double quotes")
        cells += [""] * (width - len(cells))
        if cells != headings and text_at is not None and cells[text_at]:
            yield Sentence(number, cells[text_at], "" if label_at is None else cells[label_at])
