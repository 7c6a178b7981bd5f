"""The user's own decoder: a Python file with a function `decode(outputs)`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neutronkit.frontends.image import Placement

from .boxes import suppress
from .decoder import Decoder
from .decoders import Segmenter
from .detector import Thresholds
from .fields import Tensors
from .pictures import DepthDecoder, DepthMap
from .regress import Numbers
from .results import Array, Classes, ClassMap, Detections, Embedding, Result
from .text import Text

ANSWERS: dict[str, tuple[str, type]] = {
    "keypoints": ("pose", Detections),
    "boxes": ("detect", Detections),
    "class_map": ("segment", ClassMap),
    "depth": ("depth", DepthMap),
    "text": ("ocr", Text),
    "embedding": ("embed", Embedding),
    "values": ("regress", Numbers),
    "scores": ("classify", Classes),
}
"""The first of these keys that `decode` returns gives the task and the kind of result."""


class BadDecoder(ValueError):
    """The user's code fails, or gives something that is no answer."""


@dataclass(frozen=True)
class Custom(Decoder):
    """A model's file holds these fields, and never the code."""

    kind = "custom"

    sha256: str
    key: str
    orders: tuple[tuple[int, ...], ...] = ()
    """For each output, the transpose that gives it the source model's layout again."""

    @property
    def gives(self) -> type:  # type: ignore[override]
        return ANSWERS[self.key][1]

    @property
    def source(self) -> bytes | None:
        return vars(self).get("_source")

    def loaded(self, source: bytes) -> Custom:
        """A copy that has run this code."""
        names: dict[str, Any] = {"__name__": "decoder", "__file__": "decoder.py"}
        try:
            exec(compile(source, "decoder.py", "exec"), names)
        except Exception as error:
            raise BadDecoder(_cause(error)) from error
        if not callable(names.get("decode")):
            raise BadDecoder("it defines no function `decode(outputs)`")
        loaded = replace(self)
        vars(loaded).update(_source=source, _function=names["decode"])
        return loaded

    def call(self, tensors: Tensors) -> Mapping[str, Any]:
        if self.source is None:
            raise BadDecoder("the model was built with a decoder of its own, which is not loaded")
        outputs = [np.array(output) for output in tensors.all_real()]
        for at, order in enumerate(self.orders):
            outputs[at] = outputs[at].transpose(order) if order else outputs[at]
        try:
            with np.errstate(all="ignore"):
                answer = vars(self)["_function"](outputs)
        except Exception as error:
            raise BadDecoder(_cause(error)) from error
        if not isinstance(answer, Mapping) or answer.keys().isdisjoint(ANSWERS):
            raise BadDecoder(f"`decode` must return a dict with one of {', '.join(ANSWERS)}")
        return answer

    def decode(self, tensors: Tensors, placement: Placement, thresholds: Thresholds) -> Result:
        answer = self.call(tensors)
        try:
            if self.gives is Detections:
                return _detections(answer, placement, thresholds)
            if self.gives is Text:
                return Text(str(answer["text"]), float(answer.get("score", 1)))
            values = np.asarray(answer[self.key], np.float32)
            if self.gives in (ClassMap, DepthMap):
                reader = (
                    Segmenter(0, "classes") if self.gives is ClassMap else DepthDecoder(0, False)
                )
                height, width = np.squeeze(values).shape
                plane = Tensors([values.reshape(height, width, 1)], None)
                return reader.decode(plane, placement, thresholds)
            result: Result = self.gives(values.ravel())
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise BadDecoder(
                f"the dict from `decode` lacks a key, or has a wrong shape: {error}"
            ) from error
        return result


def _detections(answer: Mapping[str, Any], placement: Placement, limits: Thresholds) -> Detections:
    boxes = np.asarray(answer["boxes"], np.float32).reshape(-1, 4)
    count = len(boxes)
    scores = np.asarray(answer["scores"], np.float32).reshape(count)
    classes = np.asarray(answer.get("classes", np.zeros(count))).astype(np.intp).reshape(count)
    kept = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > limits.confidence)]
    kept = kept[suppress(boxes[kept], classes[kept], limits.iou, limits.limit)]
    corners = placement.to_photo(boxes[kept].reshape(-1, 2, 2)).clip(0, placement.photo)
    points: Array | None = None
    if "keypoints" in answer:
        points = np.array(answer["keypoints"], np.float32)[kept] if count else np.zeros((0, 0, 3))
        shown = points[..., 2:] if points.shape[2] == 3 else np.ones_like(points[..., :1])
        points = np.concatenate([placement.to_photo(points[..., :2]), shown], axis=2)
    return Detections(corners.reshape(-1, 4), scores[kept], classes[kept], points)


def _cause(error: Exception) -> str:
    """With the last line of the user's file that it passed."""
    where, trace = "", error.__traceback__
    while trace is not None:
        if trace.tb_frame.f_code.co_filename == "decoder.py":
            where = f" in line {trace.tb_lineno}"
        trace = trace.tb_next
    return f"{type(error).__name__}{where}: {error}"
