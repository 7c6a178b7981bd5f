"""Reading one line of text, by CTC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutronkit.datasets import Sample
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.metric import Bounds, Change, Metric, Outputs, Summary
from neutronkit.evaluation.results import Finding
from neutronkit.evaluation.scorecard import Scorecard
from neutronkit.graph import Graph, Tensor
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.portable.text import LineReader
from neutronkit.tasks.registry import Case, Kind, Run, heeded_if, is_decisive
from neutronkit.tasks.scoring.decoded import Answer, DecodedMetric
from neutronkit.tasks.task import Task

_PP_OCR = Preprocessing(mean=127.5, std=127.5, color="bgr", resize="line", pad_value=128)
_FEWEST_CLASSES = 11  # the digits and the blank
_FEWEST_BLANKS = 0.2  # of the steps
_LINE_RATIO = 2  # a line's picture is at least so many times as wide as high


def recognise(graph: Graph, blank: Task, is_wanted: bool) -> Task | None:
    """Sure if the model lists its characters, as PaddleOCR's do."""
    if (task := _as_reader(blank, graph.outputs)) is None:
        return None
    sides = _sides(graph.outputs[0])
    settings = blank.stated.settings
    listed = settings.get("character") or settings.get("character_dict") or ()
    listed = listed.removesuffix("\n").split("\n") if isinstance(listed, str) else listed
    if isinstance(listed, list) and blank.preprocessing and 0 < sides[1] - len(listed) <= 2:
        decoder = LineReader(0, characters=tuple(map(str, listed)))
        usual = blank.preprocessing.filled_from(_PP_OCR)
        usual = usual if blank.takes_colour else replace(usual, color=None)
        return replace(task, family="PP-OCR", preprocessing=usual, decoder=decoder)
    if is_wanted:
        return task
    width, height = blank.size or (0, 1)
    is_line = width >= _LINE_RATIO * height and len(graph.outputs) == 1
    is_likely = is_line and min(sides) <= width / 2 and max(sides) >= _FEWEST_CLASSES
    return replace(task, is_guess=True) if is_likely else None


def _sides(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size > 1]


def _as_reader(blank: Task, outputs: Sequence[Tensor]) -> Task | None:
    if not outputs or len(_sides(outputs[0])) != 2:
        return None
    return replace(blank, name="ocr", is_guess=False, has_head=False, decoder=LineReader(0))


def settle(task: Task, runs: Iterable[Run]) -> Task:
    """The blank is the first class or the last, whichever wins most steps, along either axis."""
    if not isinstance(decoder := task.decoder, LineReader):
        return task
    decoder = replace(decoder, characters=task.names or decoder.characters)
    if tables := [np.squeeze(outputs[decoder.output]) for outputs, _ in runs]:
        shape, listed = tables[0].shape, len(decoder.characters)
        shares = {
            (axis, at): np.mean([table.argmax(axis) == at for table in tables])
            for axis in (1, 0)
            for at in (0, shape[axis] - 1)
            if not listed or 0 <= shape[axis] - listed <= 2
        }
        if not shares:
            raise NeutronKitError(
                f"the labels have {listed:,} characters, and the model has {max(shape):,} classes. "
                "Give one on each line, in the model's order. The blank needs none."
            )
        axis, at = max(shares, key=shares.__getitem__)
        decoder = replace(decoder, classes_first=axis == 0, blank=at)
    return replace(task, names=(), decoder=decoder)


def reads_a_line(task: Task, outputs: Outputs, sample: Sample) -> bool:
    """Training by CTC makes a model sure of each step, and puts blanks between its characters."""
    logits = task.logits(outputs)
    assert isinstance(task.decoder, LineReader) and logits is not None
    blanks = np.mean(logits.argmax(axis=1) == task.decoder.blank)
    return sample.text is not None or (is_decisive(logits) and bool(_FEWEST_BLANKS <= blanks < 1))


class Edits(NamedTuple):
    edits: int
    length: int


class CharacterError(DecodedMetric):
    """The edits that make the answers right, for each hundred characters of the transcripts."""

    name = "character error"
    unit = "%"
    higher_is_better = False
    bounds = Bounds(drop=1, chance=95, against_float=(1.5, 5, 30))

    def truth(self, sample: Sample) -> str | None:
        decoder = self._task.decoder
        is_nameless = isinstance(decoder, LineReader) and not decoder.characters
        return None if is_nameless else sample.text

    def record(self, answer: Answer, truth: str | Answer) -> Edits:
        found = answer.decode(None)
        if isinstance(truth, str):
            return Edits(edit_distance(found.text.strip(), truth), len(truth))
        said, expected = (x.classes or x.text for x in (found, truth.decode(None)))
        return Edits(edit_distance(said, expected), len(expected))

    def summary(self, records: Sequence[Edits]) -> Summary:
        edits, lengths = np.array(records).T
        return lambda counts: 100 * float(counts @ edits / max(counts @ lengths, 1))

    def other_figures(self, records: Sequence[Edits]) -> dict[str, float]:
        return {"exact lines": 100 * float(np.mean([not record.edits for record in records]))}

    def findings(self, card: Scorecard) -> Iterator[Finding]:
        """Two models that read nothing agree perfectly."""
        if card.against_float and not any(record.length for record in card.against_float[0]):
            yield Finding("float_is_constant", "unknown")

    def change(self, expected: Answer, found: Answer) -> Change:
        return Change(self.record(found, expected).edits)


def edit_distance(first: Sequence[object], second: Sequence[object]) -> int:
    """Levenshtein's."""
    row = list(range(len(second) + 1))
    for at, item in enumerate(first, 1):
        above, row = row, [at]
        for column, other in enumerate(second):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (item != other)))
    return row[-1]


def metric(case: Case) -> Metric:
    return heeded_if(case.is_trusted, CharacterError(case.task, case.reference))


KIND = Kind(recognise, metric, target="text", settle=settle, evidence=reads_a_line)
