"""Reading text as editors and spreadsheets save it, and the formats that are built on text."""

import codecs
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of, note_input
from neutronkit.frontends import plain_text
from neutronkit.limits import MAX_TEXT_BYTES, MAX_YAML_BYTES
from neutronkit.wording import one_line

_BYTES_SNIFFED = 1 << 20
MOST_PARSED_WHOLE = 4 << 20


@contextmanager
def errors_in(path: Path | str) -> Iterator[None]:
    """Name the file in what a reader finds wrong with it."""
    try:
        yield
    except ValueError as error:
        raise NeutronKitError(f"{path}: {error}.") from error
    except OSError as error:
        raise NeutronKitError(f"{path}: cannot read it: {cause_of(error)}.") from error


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    note_input(path)
    with errors_in(path):
        if path.stat().st_size > most_bytes:
            raise ValueError(f"it is larger than the limit of {most_bytes >> 20:,} MiB")
        return plain_text.decode_text(path.read_bytes())


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise NeutronKitError(f"{path}: this is not valid JSON: {one_line(error)}.") from error


def json_lists(path: Path, longest: str) -> Callable[[str], Iterable[Any]]:
    """A function that gives the items of one of a JSON object's lists. A large file is streamed."""
    if path.stat().st_size <= MOST_PARSED_WHOLE:
        whole = read_json(path)
        return lambda key: (whole.get(key) if isinstance(whole, dict) else None) or ()
    import ijson

    def items(key: str) -> Iterator[Any]:
        with path.open("rb") as file:
            file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
            try:
                if key == longest:  # looking out for its end would slow every step
                    yield from ijson.items(file, f"{key}.item", use_float=True)
                else:
                    events = ijson.parse(file, use_float=True)
                    until_end = takewhile((key, "end_array", None).__ne__, events)
                    yield from ijson.items(until_end, f"{key}.item")
            except ijson.JSONError as error:
                reason = one_line(error)[:100]
                raise NeutronKitError(f"{path}: this is not valid UTF-8 JSON: {reason}.") from error

    note_input(path)
    return items


def read_ends(path: Path) -> str:
    """Roughly the text at both ends of a file, by which its format can be told."""
    with errors_in(path), path.open("rb") as file:
        start = file.read(_BYTES_SNIFFED)
        file.seek(max(len(start), path.stat().st_size - _BYTES_SNIFFED))
        return (start + file.read()).replace(b"\0", b"").decode(errors="ignore")


def read_xml(path: Path, most_bytes: int = MAX_YAML_BYTES) -> ElementTree.Element:
    """Tags are in lower case, without their namespace."""
    # The text is decoded already, and the declaration often names another encoding.
    text = re.sub(r"^\s*<\?xml[^>]*\?>", "", read_text(path, most_bytes))
    try:
        if "<!ENTITY" in text:
            raise ElementTree.ParseError("entities are not supported")
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise NeutronKitError(f"{path}: this is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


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
