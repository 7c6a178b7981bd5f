"""Running a model on samples on a board. See scripts/run_model.py."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from neutronkit.board.benchmark_log import complaints_in
from neutronkit.board.scripts.run_model import START
from neutronkit.board.ssh import Board, script_text
from neutronkit.errors import NeutronKitError
from neutronkit.graph import Array, Tensor
from neutronkit.runtime.model_file import ModelFile

# The program on the board notices a hang. This limit only ends a wait for a board that is gone.
_SPARE_SECONDS, _SECONDS_PER_SAMPLE = 600, 60
_MOST_GREETING_BYTES = 1 << 16  # what a login script may print before our program starts


@dataclass(frozen=True)
class Remote:
    board: Board
    delegate: str | None
    """A path on the board."""
    threads: int = 1
    complaints: list[str] = field(default_factory=list)
    """What the driver has printed of trouble so far."""

    def run(
        self,
        model: ModelFile,
        samples: Iterable[Sequence[Array]],
        count: int,
        *,
        reset_state: bool = False,
        watched: Sequence[Tensor] = (),
    ) -> Iterator[list[Array]]:
        """Each sample's outputs, or else its `watched` tensors. One process runs them all."""
        job = {
            "model_bytes": len(model.data),
            "samples": count,
            "delegate": self.delegate,
            "threads": self.threads,
            "reset_state": reset_state,
            "watched": [tensor.name for tensor in watched],
        }
        with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
            sent.writelines([json.dumps(job).encode(), b"\n", model.data])
            sent.writelines(array.tobytes() for arrays in samples for array in arrays)
            sent.seek(0)
            log = self.board.stream(
                "run.sh",
                self.board.system_path(""),
                *script_text("run_model.py").splitlines(),
                stdin=sent,
                stdout=received,
                seconds=_SPARE_SECONDS + _SECONDS_PER_SAMPLE * count,
            )
            self.complaints.extend(complaints_in(log))
            received.seek(0)
            received.seek(len(received.read(_MOST_GREETING_BYTES).partition(START)[0] + START))
            for _ in range(count):
                yield [self._read(received) for _ in watched or model.model.main.outputs]

    def _read(self, file: IO[bytes]) -> Array:
        try:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False))
        except (ValueError, EOFError):
            raise NeutronKitError(
                f"{self.board.host}: its results are incomplete. Check that its python3 works."
            ) from None
