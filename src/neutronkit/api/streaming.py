"""Opening recordings for a streaming model, whose states the user need not supply."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from neutronkit.datasets import Data, Dataset, Frame, Recordings, Sample
from neutronkit.datasets.sound_feed import GIVE_FEATURES
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.closed_loop import Feedback
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import Graph, Model, Tensor
from neutronkit.graph.states import State, possible_states, states_of
from neutronkit.tflite import Session, write_model
from neutronkit.wording import counted

Opener = Callable[[Data, Sequence[Tensor]], Dataset]
"""Opens data for some of the model's inputs."""

_KEEPS_VALUES = {
    *("RESHAPE", "EXPAND_DIMS", "SQUEEZE", "TRANSPOSE", "PAD", "QUANTIZE", "DEQUANTIZE"),
    *("ADD", "SUB", "MUL", "DIV"),
}
_FRAMES_SEEN = 16
_SAME_STATE = 0.05  # of its size: another runtime, or the INT8 model, may have written the data


def open_frames(
    opener: Opener,
    data: Data,
    model: Model,
    *,
    named: bool,
    session: Session | None = None,
) -> Dataset:
    """Samples for all of a model's inputs. If it has states, they are the frames of recordings.

    Args:
        named: Whether the user named the states, and so asked for a closed loop.
        session: The model, if it is loaded already.
    """
    inputs, states = session.inputs if session else model.main.inputs, states_of(model)
    if not states:
        remembers = "VAR_HANDLE" in model.main.type_counts()
        dataset = _without_states(opener, Recordings(data) if remembers else data, model, inputs)
        _refuse_raw_sound(dataset, model.main)
        return dataset

    def open_recordings(part: Data, tensors: Sequence[Tensor]) -> Dataset:
        return opener(Recordings(part), tensors)

    given, data = _with_given_states(open_recordings, data, inputs)
    if given is None:
        return _as_frames(
            _with_zero_states(open_recordings, data, inputs, states), states, lacks_states=True
        )
    seen = list(given.at_most(_FRAMES_SEEN))
    if all(
        np.array_equal(x.arrays[s.input], seen[0].arrays[s.input]) for x in seen for s in states
    ):
        return _as_frames(given, states, lacks_states=True)
    frames = _as_frames(given, states, lacks_states=False)
    if named or _are_consecutive(frames, session or fast_session(write_model(model))):
        return frames
    note = (
        "the samples bring their own states, and are not consecutive frames, so each runs alone. "
        "For a closed loop, give recordings without the states."
    )
    return replace(given, notes=(*given.notes, note))


def _without_states(opener: Opener, data: Data, model: Model, inputs: list[Tensor]) -> Dataset:
    try:
        return opener(data, inputs)
    except NeutronKitError as error:
        is_found = not isinstance(data, str | os.PathLike) or os.path.exists(data)
        if not (is_found and (pairs := possible_states(model))):
            raise
        flags = " ".join(f"--state {pair}" for pair in pairs)
        raise NeutronKitError(
            f"{error} If this is a streaming model, its states can be generated: add {flags}."
        ) from error


def _refuse_raw_sound(dataset: Dataset, graph: Graph) -> None:
    """A flat input may hold features too. The first layer tells: it is dense, or sees a grid."""
    if not dataset.assumes_waveform:
        return
    reached = set(graph.inputs)
    for op in graph.ops:
        if not op.inputs or op.inputs[0] not in reached:
            continue
        if op.type_name in _KEEPS_VALUES:
            reached.update(op.outputs)
        is_dense = op.type_name == "FULLY_CONNECTED" and op.input(1).shape[-1] == op.input(0).size
        if is_dense or (op.type_name.endswith("CONV_2D") and min(op.input(1).shape[1:3]) > 1):
            raise NeutronKitError(
                f"{dataset[0].name}: the model's first layer looks made for "
                f"features, and not for a waveform. {GIVE_FEATURES}"
            )


def _with_given_states(
    opener: Opener, data: Data, inputs: list[Tensor]
) -> tuple[Dataset | None, Data]:
    """The data set if it has every input, and the data as it can still be read."""
    if isinstance(data, Dataset):
        return (opener(data, inputs) if len(data[0].arrays) == len(inputs) else None), data
    trial = data
    if isinstance(data, Iterator):  # it can be read only once
        trial = list(islice(data, 1))
        data = chain(trial, data)
    try:
        opened = opener(trial, inputs)
    except NeutronKitError:
        return None, data
    return (opened if trial is data else opener(data, inputs)), data


def _with_zero_states(
    opener: Opener, data: Data, inputs: list[Tensor], states: Sequence[State]
) -> Dataset:
    tensors = {state.input: inputs[state.input] for state in states}
    zeros = {
        at: stored_values([t], [np.zeros(t.shape, np.float32)])[0].astype(t.dtype)
        for at, t in tensors.items()
    }

    def filled(sample: Sample) -> Sample:
        given = iter(sample.arrays)
        arrays = (zeros[at] if at in zeros else next(given) for at in range(len(inputs)))
        return replace(sample, arrays=tuple(arrays))

    return opener(data, [t for at, t in enumerate(inputs) if at not in zeros]).mapped(filled)


def _as_frames(dataset: Dataset, states: tuple[State, ...], *, lacks_states: bool) -> Dataset:
    def load(read: Callable[[], Sample], frame: Frame) -> Sample:
        return replace(read(), frame=frame)

    recordings = dataset.recordings()
    loaders = [
        partial(load, read, Frame(number, index, states))
        for number, recording in enumerate(recordings)
        for index, read in enumerate(recording.loaders)
    ]
    source = "The states are generated" if lacks_states else "The data's own states calibrate"
    note = (
        f"closed loop over {counted(len(recordings), 'recording')} with "
        f"{counted(len(dataset), 'frame')}. {source}."
    )
    warnings = dataset.warnings
    if lacks_states and len(dataset) < 2 * len(recordings):
        warnings += (
            "most recordings have a single frame, so the states hardly leave their start. Give "
            "each recording as one file or array of consecutive frames.",
        )
    return replace(
        dataset,
        loaders=loaders,
        notes=(*dataset.notes, note),
        warnings=warnings,
        states=states,
        lacks_states=lacks_states,
    )


def _are_consecutive(frames: Dataset, session: Session) -> bool:
    """Whether most of the first frames hold the states that the frame before them gives."""
    follows = []
    for before, after in pairwise(islice(frames, _FRAMES_SEEN)):
        _, outputs = Feedback().run(session, before)
        for state in frames.states:
            given = real_values(session.inputs[state.input], after.arrays[state.input]).ravel()
            error = np.linalg.norm(outputs[state.output].ravel() - given)
            follows.append(error <= _SAME_STATE * np.linalg.norm(given))
    return 2 * sum(follows) > len(follows)
