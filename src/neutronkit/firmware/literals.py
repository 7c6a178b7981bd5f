"""Values as C source."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from neutronkit.graph import Array, Tensor
from neutronkit.tasks.app.c_model import c_float

_BYTES_PER_LINE = 16
_HEX = [f"0x{byte:02x}," for byte in range(256)]


def byte_rows(data: bytes) -> str:
    rows = (data[at : at + _BYTES_PER_LINE] for at in range(0, len(data), _BYTES_PER_LINE))
    return "\n".join("    " + " ".join(map(_HEX.__getitem__, row)) for row in rows)


def braced(items: Iterable[object]) -> str:
    """Lines break only between items."""
    words = [c_float(x) if isinstance(x, float) else str(x) for x in items] or ["0"]
    text = ",\t".join(word.replace(" ", "\0") for word in words)
    lines = textwrap.wrap(
        text, 96, expand_tabs=False, break_long_words=False, break_on_hyphens=False
    )
    body = lines[0] if len(text) < 40 else "".join(f"\n    {line}" for line in lines) + "\n"
    return "{" + body.replace("\0", " ") + "}"


def c_type(dtype: np.dtype[np.generic]) -> str:
    return {"f": "float", "b": "uint8_t"}.get(dtype.kind, f"{dtype.name}_t")


def constant_array(name: str, values: Array) -> str:
    return f"static const {c_type(values.dtype)} {name}[] = {braced(values.ravel().tolist())};"


def comment(text: object) -> str:
    """Without what could end or extend a comment: line breaks, backslashes, stars and trigraphs."""
    return re.sub(r"[^ -~]|[\\?*]", "_", str(text))


def described(tensor: Tensor) -> str:
    text = f'"{tensor.name}": {tensor.dtype} {list(tensor.shape)}'
    if tensor.quant is None or tensor.quant.per_channel:
        return comment(text)
    return comment(f"{text}, scale {tensor.quant.scale:.9g}, zero point {tensor.quant.zero_point}")
