"""Declaring an option once, as a field of a dataclass.

Its flag, its Python argument, its key in a recipe, its check and its help all come from that
declaration. `--help` imports this module, so it must stay light.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Any

from neutronkit.errors import NeutronKitError

Reader = Callable[[Any], Any]
"""Takes a word of a command line, or a value from Python or TOML, and gives the checked value.

Its ValueError says what the option needs, such as "a number from 0".
"""


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    help: str
    read: Reader | None = None
    metavar: str | None = None
    """Without one, an option is a switch if its default is a bool, and else only for Python."""
    flags: tuple[str, ...] = ()
    """By default its name, with hyphens."""
    many: bool = False
    """Whether the flag takes several words, which `read` gets as one list."""
    repeated: bool = False
    """Like `many`, but it takes a further word only if `read` accepts that word."""
    path: bool = False
    """Whether it may name a file, which a recipe states from its own folder."""
    words: re.Pattern[str] | None = None
    """The values that are not paths after all."""
    group: str = ""
    """Its heading in --help."""
    nested: type | None = None
    """A dataclass of further options, which are flags and keys in their own right."""

    @property
    def flag(self) -> str:
        return self.flags[-1] if self.flags else f"--{self.name.replace('_', '-')}"

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def has_flag(self) -> bool:
        return self.is_switch or self.metavar is not None

    def checked(self, value: Any) -> Any:
        read = self.read or (boolean if self.is_switch else None)
        try:
            return value if read is None or value is None else read(value)
        except (TypeError, ValueError) as error:
            shown = " ".join(map(str, value)) if isinstance(value, list) else value
            raise NeutronKitError(f"{self.flag} needs {error}, not {shown!r}.") from None


@dataclass(frozen=True)
class Choice:
    """A reader of one of some words, in any letter case."""

    words: tuple[str, ...]

    def __call__(self, value: object) -> str:
        for word in self.words:
            if str(value).lower() == word.lower():
                return word
        raise ValueError(f"one of {', '.join(self.words)}")


def option(default: Any, help: str, read: Reader | None = None, **details: Any) -> Any:
    """A dataclass's field that is an option. `details` are further fields of `Option`."""
    if isinstance(read, Choice):
        details.setdefault("metavar", "|".join(read.words))
    return field(default=default, metadata={"option": {"help": help, "read": read, **details}})


def options_of(declared: Any) -> Iterator[Option]:
    """Of a dataclass or its instance. Those of its bases come last."""

    def rank(item: Field[Any]) -> int:
        lineage = (declared if isinstance(declared, type) else type(declared)).__mro__
        owns = (item.name in vars(cls).get("__annotations__", ()) for cls in lineage)
        return list(owns).index(True)

    for item in sorted(fields(declared), key=rank):
        if "option" in item.metadata:
            yield Option(item.name, item.default, **item.metadata["option"])


def flat_options(declared: Any) -> Iterator[Option]:
    """With each nested dataclass replaced by its own options."""
    for item in options_of(declared):
        yield from flat_options(item.nested) if item.nested else [item]


def arguments_for(declared: Any, flat: Mapping[str, Any]) -> dict[str, Any]:
    """The dataclass's arguments, from those flags or keys that were given."""
    arguments = {}
    for item in options_of(declared):
        if item.nested and (inner := arguments_for(item.nested, flat)):
            arguments[item.name] = item.nested(**inner)
        elif item.name in flat:
            arguments[item.name] = flat[item.name]
    return arguments


def values_of(instance: Any) -> dict[str, Any]:
    """The inverse of `arguments_for`."""
    values: dict[str, Any] = {}
    for item in options_of(instance):
        value = getattr(instance, item.name)
        values |= given_in(value) if item.nested and value else {item.name: value}
    return values


def given_in(nested: Any) -> dict[str, Any]:
    """A nested dataclass knows which of its options were given."""
    return {name: value for name, value in values_of(nested).items() if name in nested.given}


def check(instance: Any) -> None:
    """Replace each option's value by what its reader makes of it. For `__post_init__`."""
    for item in options_of(instance):
        object.__setattr__(instance, item.name, item.checked(getattr(instance, item.name)))


def one_of(*words: str) -> Choice:
    return Choice(words)


def boolean(value: object) -> bool:
    if value not in (True, False):
        raise ValueError("true or false")
    return bool(value)


def number(least: float = -math.inf, most: float = math.inf) -> Callable[[Any], float]:
    """A reader of a finite number within bounds. A NaN threshold would always pass."""

    def read(value: Any) -> float:
        try:
            found = float(value)
        except (TypeError, ValueError):
            found = math.nan
        if not (math.isfinite(found) and least <= found <= most):
            bounds = "" if least == -math.inf else f" from {least:g}"
            raise ValueError(f"a number{bounds}" + ("" if most == math.inf else f" to {most:g}"))
        return found

    return read


def whole_number(least: int = 0, most: float = math.inf) -> Callable[[Any], int]:
    def read(value: object) -> int:
        digits = re.fullmatch(r"\s*([+-]?\d+)(\.0)?\s*", str(value))
        if not digits or not least <= int(digits[1]) <= most:
            end = "up" if most == math.inf else f"to {most:,}"
            raise ValueError(f"a whole number from {least} {end}")
        return int(digits[1])

    return read


def percentage(value: object) -> float:
    return number(0, 100)(str(value).removesuffix("%"))


def size(value: object) -> int:
    """In bytes, from words such as 256K or 1.5MiB."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMG])I?)?B?\s*", str(value).upper())
    if not found or not (count := int(float(found[1]) * 1024 ** " KMG".index(found[2] or " "))):
        raise ValueError("a size such as 256K or 2M")
    return count


def numbers(value: Any) -> float | tuple[float, ...]:
    """One number, or several: a sequence, an array, or words such as "[1, 2]"."""
    if isinstance(value, Real):
        return number()(value)
    return tuple(map(number(), re.findall(r"[^\s,()\[\]]+", " ".join(_leaves(value))) or [""]))


def _leaves(value: Any) -> Iterator[str]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        yield from (leaf for item in value for leaf in _leaves(item))
    else:
        yield str(value)


def words(value: Any) -> tuple[str, ...]:
    """A lone string is one word, not a sequence of letters."""
    if not isinstance(value, str | list | tuple | set | frozenset):
        raise ValueError("names")
    return (value,) if isinstance(value, str) else tuple(map(str, value))


def pairs(read: Reader, example: str) -> Callable[[Any], dict[str, Any]]:
    """A reader of a mapping, or of NAME:VALUE words. A name such as input:0 may have colons."""

    def read_pairs(value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            found = list(value.items())
        else:
            found = [word.rpartition(":" if ":" in word else "=")[::2] for word in words(value)]
        with suppress(TypeError, ValueError):
            if all(name for name, _ in found):
                return {name: read(item) for name, item in found}
        raise ValueError(example)

    return read_pairs
