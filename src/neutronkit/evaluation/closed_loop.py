"""Running a streaming model on its own states, so that errors build up as they will in use."""

import tempfile
from dataclasses import replace

import numpy as np

from neutronkit.datasets import Dataset, Frame, Sample
from neutronkit.evaluation.probe import fast_session
from neutronkit.evaluation.sqnr import real_values, stored_values
from neutronkit.graph import Array, Model, Tensor
from neutronkit.progress import track
from neutronkit.tflite import Session, write_model


class Feedback:
    """One model's states, from one frame to the next.

    A frame that does not follow the last one starts from the states that it holds itself. So any
    part of a recording can be run, and samples that are no frames are left as they are.
    """

    def __init__(self) -> None:
        self._next: Frame | None = None
        self._states: dict[int, Array] = {}

    def states_for(self, sample: Sample) -> dict[int, Array]:
        """Real values, by the position of their input."""
        if sample.frame is None or sample.frame != self._next:
            return {}
        return {at: x.reshape(sample.arrays[at].shape) for at, x in self._states.items()}

    def keep(self, sample: Sample, outputs: list[Array]) -> None:
        if frame := sample.frame:
            states = {state.input: outputs[state.output] for state in frame.states}
            # One frame with NaN must not spoil the rest of its recording.
            is_sound = all(np.isfinite(x).all() for x in states.values())
            self._states = states if is_sound else {}
            self._next = frame._replace(number=frame.number + 1)

    def run(self, session: Session, sample: Sample) -> tuple[list[Array], list[Array]]:
        """What the model was fed, and its outputs as real values."""
        states = self.states_for(sample)
        arrays = [states.get(at, array) for at, array in enumerate(sample.arrays)]
        fed = stored_values(session.inputs, arrays)
        fed = [x.astype(t.dtype, copy=False) for x, t in zip(fed, session.inputs, strict=True)]
        session.reset()
        outputs = [
            real_values(*pair) for pair in zip(session.outputs, session.run(fed), strict=True)
        ]
        self.keep(sample, outputs)
        return fed, outputs


def with_states(model: Model, dataset: Dataset, session: Session | None = None) -> Dataset:
    """Give each frame the states that the model reaches there, unless it has them already."""
    if not dataset.lacks_states or not len(dataset):
        return dataset
    session, feedback = session or fast_session(write_model(model)), Feedback()
    tables = {s.input: _table(len(dataset), session.inputs[s.input]) for s in dataset.states}
    rows: dict[Frame | None, int] = {}
    for row, sample in enumerate(track(dataset, "Generating states")):
        fed, rows[sample.frame] = feedback.run(session, sample)[0], row
        for at, table in tables.items():
            table[row] = fed[at]

    def filled(sample: Sample) -> Sample:
        row, arrays = rows[sample.frame], enumerate(sample.arrays)
        found = (np.array(tables[at][row]) if at in tables else x for at, x in arrays)
        return replace(sample, arrays=tuple(found))

    return replace(dataset.mapped(filled), lacks_states=False)


def _table(rows: int, tensor: Tensor) -> Array:
    """In a temporary file, as a video model's states would fill the memory."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, tensor.dtype, "w+", shape=(rows, *tensor.shape))


def select_frames(dataset: Dataset, most: int) -> Dataset:
    """Frames from all over, and those around each input's extremes, which set the ranges."""
    if not dataset.states or len(dataset) <= most:
        return dataset
    ends = np.array(
        [[end for x in s.arrays for end in (-x.min(), x.max())] for s in dataset], float
    )
    peaks = np.argsort(np.nan_to_num(ends, nan=-np.inf), axis=0)[
        -max(most // 4 // ends.shape[1], 1) :
    ]
    chosen = {
        *dataset.spread(most),
        *peaks.ravel().tolist(),
        *np.maximum(peaks - 1, 0).ravel().tolist(),
    }
    return dataset.subset(sorted(chosen))
