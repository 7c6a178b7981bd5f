"""Internal errors that know which operators they happened at."""

from collections.abc import Sequence

from neutronkit.errors import InternalError
from neutronkit.graph.ir import Op


class OperatorFault(InternalError):
    """Our code failed on these operators. The message names the first."""

    def __init__(
        self, stage: str, ops: Sequence[Op], cause: Exception | str, remedy: str = ""
    ) -> None:
        others = f" (and {len(ops) - 1} more)" if len(ops) > 1 else ""
        super().__init__(
            f"in {stage}, at {ops[0].type_name} {ops[0].name!r}{others}", cause, remedy
        )
        self.stage, self.ops = stage, ops
