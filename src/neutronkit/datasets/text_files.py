"""Reading text as editors and spreadsheets save it, and the formats that are built on text."""

import codecs
import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of, note_input
from neutronkit.limits import MAX_TEXT_BYTES, MAX_YAML_BYTES
from neutronkit.wording import one_line

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_bytes(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> bytes:
    note_input(path)
    try:
        if path.stat().st_size > most_bytes:
            raise NeutronKitError(
                f"{path}: it is larger than the limit of {most_bytes >> 20:,} MiB for such a file."
            )
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise NeutronKitError(f"{path}: cannot read it: {cause_of(error)}.") from error


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, most_bytes), path)


def decode_text(data: bytes, path: Path | str) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends. The result has only "\\n"."""
    encoding = next((e for mark, e in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)
    if encoding is None and data[:4].count(0) == 2:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    text = text.rstrip("\x1a")  # the end-of-file mark of DOS
    if "\0" in text:
        raise NeutronKitError(f"{path}: this is not a text file. Save it as UTF-8.")
    text = re.sub("\r+\n|\r", "\n", text)
    return text.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise NeutronKitError(f"{path}: this is not valid JSON: {one_line(error)}.") from error


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that a class named `no` or `007` keeps its name."""
    import yaml

    try:
        return yaml.load(read_text(path, MAX_YAML_BYTES).expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        reason = one_line(error).replace('in "<unicode string>", ', "at ")
        raise NeutronKitError(f"{path}: this is not valid YAML: {reason}.") from error


def written_path(text: str, *folders: Path) -> Path | None:
    """The existing file or folder that a path in a text file means, tried below each folder."""
    text = text.strip()
    spellings = [text, text.replace("\\", "/")]
    spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]
    spellings.append(os.fsdecode(spellings[1].encode(errors="replace")))  # in an ASCII locale
    for folder in folders if text else ():
        for spelling in dict.fromkeys(spellings):
            try:
                if (path := folder / Path(spelling).expanduser()).exists():
                    return path
            except (OSError, ValueError, RuntimeError):  # too long, or an unknown ~user
                continue
    return None
