"""How an opcode is declared. The declaration is all that the rest of the format needs.

An opcode is a class under `@opcode(number)`, whose annotated fields are stored in order:

    Read or Write        a View, and how the job uses it
    int or an IntEnum    32 bits, signed

A stored job may end early, and the missing fields read as zero. So a released opcode may gain
fields at its end, provided that zero means what the job did before.
"""

import dataclasses
import struct
from collections.abc import Callable, Iterator
from enum import Flag
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform, get_args

from neutronkit.microcode.view import Element, Space, View

#: The `engine` of a job that the data mover runs. Other values number the compute cores.
DMA = 255


class Access(Flag):
    READ = 1
    WRITE = 2


Read = Annotated[View, Access.READ]
Write = Annotated[View, Access.WRITE]

_VIEW_FORMAT = "BBH11i"


class Field(NamedTuple):
    name: str
    #: View, int or an IntEnum.
    type: type
    #: None unless the field is a View.
    access: Access | None = None


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Job:
    """One instruction. Subclasses are the opcodes."""

    OPCODE: ClassVar[int]
    #: The stored fields, which do not include `engine`.
    FIELDS: ClassVar[tuple[Field, ...]]
    BODY: ClassVar[struct.Struct]

    engine: int = 0

    # Written once here, as generating them for each opcode would slow every command's start.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def operands(self) -> Iterator[tuple[str, Access, View]]:
        """The name, use and place of each operand that is present."""
        for name, _, access in self.FIELDS:
            if access is not None and (view := getattr(self, name)).space:
                yield name, access, view

    def pack(self) -> bytes:
        """The stored fields, without the zero words at their end."""
        values: list[Any] = []
        for name, _, access in self.FIELDS:
            value = getattr(self, name)
            if access is None:
                values.append(value)
            else:
                space, address, shape, strides, element, ring_rows, ring_start, slot = value
                values += (space, element, slot, address, *shape, *strides, ring_rows, ring_start)
        body = self.BODY.pack(*values).rstrip(b"\0")
        return body + bytes(-len(body) % 4)

    @classmethod
    def unpack(cls, body: bytes, engine: int) -> "Job":
        """The inverse of `pack`. Raises ValueError or struct.error for a damaged body."""
        values = iter(cls.BODY.unpack(body.ljust(cls.BODY.size, b"\0")))
        fields = {
            name: _unpack_view(values) if access else kind(next(values))
            for name, kind, access in cls.FIELDS
        }
        return cls(engine=engine, **fields)


def _unpack_view(values: Iterator[int]) -> View:
    space, element, slot, address = next(values), next(values), next(values), next(values)
    shape = next(values), next(values), next(values), next(values)
    strides = next(values), next(values), next(values), next(values)
    ring_rows, ring_start = next(values), next(values)
    return View(
        Space(space), address, shape, strides, Element(element), ring_rows, ring_start, slot
    )


OPCODES: dict[int, type[Job]] = {}

_J = TypeVar("_J", bound=Job)


@dataclass_transform(kw_only_default=True, eq_default=False)
def opcode(number: int) -> Callable[[type[_J]], type[_J]]:
    """Declare an opcode. Its number is stored in programs, so it is never changed or reused."""

    def declare(cls: type[_J]) -> type[_J]:
        if number in OPCODES:
            raise ValueError(f"opcode {number} is already {OPCODES[number].__name__}")
        cls = dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
        cls.OPCODE = number
        cls.FIELDS = tuple(_field(f) for f in dataclasses.fields(cls) if f.name != "engine")
        cls.BODY = struct.Struct(
            "<" + "".join(_VIEW_FORMAT if f.access else "i" for f in cls.FIELDS)
        )
        OPCODES[number] = cls
        return cls

    return declare


def _field(declared: dataclasses.Field[Any]) -> Field:
    return Field(declared.name, *(get_args(declared.type) or [declared.type]))
