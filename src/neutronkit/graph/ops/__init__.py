"""What the toolchain knows about each operator type. `table.py` declares each one once."""

from neutronkit.graph.ops import operands, table  # noqa: F401 - importing the table fills it
from neutronkit.graph.ops.definition import (
    OPERATORS,
    Operator,
    Role,
    Trait,
    definition,
    kinds_with,
    require_known,
)

__all__ = [
    "OPERATORS",
    "Operator",
    "Role",
    "Trait",
    "definition",
    "kinds_with",
    "operands",
    "require_known",
]
