"""Bytes as text, for every text file that a user gives."""

import re


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with "\\n" for any line end. Binary data is a ValueError."""
    from bs4 import UnicodeDammit

    # It logs a complaint about empty data.
    decoded = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "cp1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise ValueError("this is not a text file. Save it as UTF-8")
    text = re.sub("\r+\n|\r", "\n", text).rstrip("\x1a")  # DOS ends a file with that mark
    return text.replace("\ufeff", "").replace("\u200b", "").replace("\xa0", " ")
