"""--decoder. Only code that the user names, or has built with, is ever run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from neutronkit.cache import cache_folder
from neutronkit.errors import NeutronKitError
from neutronkit.files import PathLike, read_source, sha256, write_file
from neutronkit.graph import Graph, Port, inverse
from neutronkit.tasks.portable.custom import ANSWERS, Custom
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.task import Task


def with_own_decoder(task: Task, graph: Graph, file: PathLike, ports: Sequence[Port] = ()) -> Task:
    """What the file's function returns for blank outputs says which task this is."""
    source = read_source(file).data
    digest = sha256(source)
    orders = tuple(tuple(inverse(port.order)) for port in ports)
    if isinstance(task.decoder, Custom):  # a build's own float model
        orders = task.decoder.orders
    blanks = Tensors([np.zeros(t.shape, np.float32) for t in graph.outputs], None)
    try:
        answer = Custom(digest, "", orders).loaded(source).call(blanks)
        key = next(key for key in ANSWERS if key in answer)
        decoder = Custom(digest, key, orders).loaded(source)
        task = replace(task, name=ANSWERS[key][0], is_guess=False, has_head=False, decoder=decoder)
        task.decode(blanks.arrays)
    except ValueError as error:
        raise NeutronKitError(f"{file}: {error}.") from error
    with suppress(OSError, NeutronKitError):  # later commands then ask for the file
        _copy(digest).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_file(_copy(digest), source)
    return replace(task, assumptions=())


def restored(task: Task, file: PathLike | None) -> Task:
    """A stored task with its decoder's code: that of `file`, or the copy that its build kept."""
    decoder = task.decoder
    if not isinstance(decoder, Custom):
        if file is not None:
            raise NeutronKitError("the model was not built with --decoder. Leave it out.")
        return task
    if file is None and decoder.source is not None:
        return task
    source = None if file is None else read_source(file).data
    if source is None and decoder.sha256.isalnum():
        with suppress(OSError):
            source = _copy(decoder.sha256).read_bytes()
        source = source if source and sha256(source) == decoder.sha256 else None
    if source is None:
        raise NeutronKitError(
            "the model was built with a decoder of its own, and holds no code. Give that file, "
            "which the app has as decoder.py, with --decoder."
        )
    try:
        return replace(task, decoder=decoder.loaded(source))
    except ValueError as error:
        raise NeutronKitError(f"{file or 'the decoder'}: {error}.") from error


def _copy(digest: str) -> Path:
    return cache_folder() / "decoders" / f"{digest}.py"
