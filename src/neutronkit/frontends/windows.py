"""Windows of a sensor's readings, from a table with a reading on each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .base import Array, FrontEnd, Input
from .delimited import NumberTable, heading_key
from .plain_text import decode_text


@dataclass(frozen=True)
class Windows(FrontEnd):
    """The values are not scaled. With a length of 1, each row is a sample."""

    kind: ClassVar[str] = "windows"
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".txt")

    length: int
    """In readings."""
    hop: int
    """The readings from the start of one window to the start of the next."""
    columns: tuple[str, ...]
    """Each channel's heading, in the model's order. Empty if the data had no headings."""
    positions: tuple[int, ...]
    """Each channel's column in a table without headings."""
    channels_first: bool = False
    """Whether the input holds all of one channel, and then all of the next."""

    def __str__(self) -> str:
        names = self.columns or [str(at + 1) for at in self.positions]
        listed = ", ".join(names if len(names) < 10 else [*names[:3], "...", names[-1]])
        if self.length == 1:
            return f"a row's values are columns {listed}"
        return f"windows of {self.length} rows of columns {listed}"

    def read(self, path: Path) -> Iterator[Array]:
        table = NumberTable(decode_text(path.read_bytes()))
        readings = table.read(self.columns_in(table))
        if len(readings) < self.length:
            raise ValueError(f"it has {len(readings)} rows, and a window takes {self.length}")
        for start in range(0, len(readings) - self.length + 1, self.hop):
            yield readings[start : start + self.length]

    def prepare(self, content: Array, inputs: Sequence[Input]) -> list[Array]:
        return [inputs[0].stored(self.arranged(content).reshape(inputs[0].shape))]

    def arranged(self, windows: Array) -> Array:
        """From [..., readings, channels] to the input's order."""
        return windows.swapaxes(-1, -2) if self.channels_first else windows

    def columns_in(self, table: NumberTable) -> Sequence[int]:
        """Where a table has the channels: by heading, if it has headings."""
        keys, wanted = (list(map(heading_key, names)) for names in (table.headings, self.columns))
        if keys and wanted and len(set(wanted)) == len(wanted):
            if missing := [name for name in self.columns if heading_key(name) not in keys]:
                raise ValueError(f"it has no column {missing[0]!r}. The model takes: {self}")
            return [keys.index(key) for key in wanted]
        if table.width == len(self.positions):
            return range(table.width)
        if table.width <= max(self.positions):
            raise ValueError(f"it has only {table.width} columns. The model takes: {self}")
        return self.positions
