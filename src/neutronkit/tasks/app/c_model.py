"""model.h: the constants with which the C decoder reads one model's outputs."""

from collections.abc import Iterable, Mapping

from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Graph, Tensor
from neutronkit.tasks.portable.decoders import Classifier, Segmenter
from neutronkit.tasks.portable.detector import AngleCoding, Detector, Level
from neutronkit.tasks.portable.fields import Field
from neutronkit.tasks.portable.results import class_name
from neutronkit.tasks.portable.simcc import SimCC
from neutronkit.tasks.task import Task

_TYPES = {"float32": "NK_FLOAT32", "int8": "NK_INT8", "uint8": "NK_UINT8", "int16": "NK_INT16"}
_LEVEL_FIELDS = ("box", "scores", "objectness", "points", "coefficients", "label", "angle")


def model_header(task: Task, graph: Graph) -> str:
    """Empty if the C decoder cannot read this model."""
    decoder, image, outputs = task.decoder, task.image, graph.outputs
    is_readable = all(outputs[at].dtype.name in _TYPES for at in task.outputs_read)
    if task.tail or image is None or not is_readable:
        return ""
    if isinstance(decoder, Detector):
        body, classes = _detector(decoder, image, outputs), decoder.class_count
    elif isinstance(decoder, SimCC):
        body, classes = _simcc(decoder, image, outputs), 1
    elif isinstance(decoder, Classifier):
        classes = outputs[decoder.output].size
        body = _classes(Field(decoder.output, 0, classes, classes), 1, decoder.activation, outputs)
    elif isinstance(decoder, Segmenter) and decoder.holds == "scores":
        scores = outputs[decoder.output]
        classes = scores.shape[-3 if decoder.channels_first else -1]
        pixels = scores.size // classes
        steps = (1, pixels) if decoder.channels_first else (classes, 1)
        body = _classes(Field(decoder.output, 0, classes, *steps), pixels, "none", outputs)
    else:
        return ""
    count = max(classes or 0, len(task.names), 1)
    names = (c_string(class_name(index, task.names)) for index in range(count))
    lines = [
        *("/* How to read this model's outputs with decode.h. */", "#ifndef NK_MODEL_H"),
        *("#define NK_MODEL_H", "", '#include "decode.h"', ""),
        f"/* The input, in {image.layout.upper()} order: {image}. */",
        f"#define NK_INPUT_WIDTH {image.size[0]}",
        f"#define NK_INPUT_HEIGHT {image.size[1]}",
        f"#define NK_OUTPUT_COUNT {len(outputs)}",
        f"#define NK_CLASS_COUNT {count}",
        "",
        *body,
        "",
        "static inline const char *nk_class_name(int index) {",
        f"    static const char *const names[] = {_braced(names)};",
        '    return index >= 0 && index < NK_CLASS_COUNT ? names[index] : "";',
        *("}", "", "#endif"),
    ]
    return "\n".join(lines) + "\n"


def _classes(field: Field, rows: int, activation: str, outputs: list[Tensor]) -> list[str]:
    members = {"scores": _field(field, outputs), "rows": rows, "activation": _constant(activation)}
    return [f"static const nk_classifier nk_model = {_struct(members)};"]


def _simcc(decoder: SimCC, image: ImageFormat, outputs: list[Tensor]) -> list[str]:
    members = {
        "width": image.size[0],
        "height": image.size[1],
        "point_count": decoder.point_count,
        "x": _field(decoder.x, outputs),
        "y": _field(decoder.y, outputs),
    }
    return [
        f"#define NK_POINT_COUNT {decoder.point_count}",
        f"static const nk_simcc nk_model = {_struct(members)};",
    ]


def _detector(detector: Detector, image: ImageFormat, outputs: list[Tensor]) -> list[str]:
    lines: list[str] = []

    def array(name: str, values: Iterable[float]) -> str:
        if not (numbers := [c_float(value) for value in values]):
            return "NULL"
        lines.append(f"static const float nk_{name}[] = {_braced(numbers)};")
        return f"nk_{name}"

    def level_members(at: int, level: Level) -> dict[str, object]:
        return {
            "columns": level.grid[0],
            "rows": level.grid[1],
            "anchor_count": len(level.anchors),
            "xs": array(f"xs_{at}", level.xs),
            "ys": array(f"ys_{at}", level.ys),
            "anchors": array(f"anchors_{at}", (v for anchor in level.anchors for v in anchor)),
            **{name: _field(level.fields.get(name), outputs) for name in _LEVEL_FIELDS},
        }

    levels = [_struct(level_members(at, level)) for at, level in enumerate(detector.levels)]
    coding, scoring, points = detector.coding, detector.scoring, detector.points
    prototypes, valid = detector.prototypes, detector.valid_rows
    angle = detector.angle or AngleCoding()
    members = {
        "width": image.size[0],
        "height": image.size[1],
        "levels": "nk_levels",
        "level_count": len(levels),
        "coding": _constant(f"box-{coding.kind}"),
        "rate": _floats(coding.rate),
        "y_first": int(coding.y_first),
        "bins": array("bins", coding.bins),
        "bin_count": len(coding.bins),
        "activation": _constant(scoring.activation),
        "objectness_activation": _constant(scoring.objectness_activation),
        "powers": _floats(scoring.powers),
        "first_class": int(scoring.background == 0),
        "class_count": detector.score_count,
        "point_values": points.values if points else 0,
        "point_scale": _floats(points.scale if points else (0, 0)),
        "point_shift": _floats(points.shift if points else (0, 0)),
        "point_activation": _constant(points.activation if points else "none"),
        "prototypes": _field(prototypes.field if prototypes else None, outputs),
        "prototype_grid": _braced(map(str, prototypes.grid if prototypes else (0, 0))),
        "valid_rows": _field(None if valid is None else Field(valid, 0, 1, 1), outputs),
        "needs_nms": int(detector.needs_nms),
        "multi_label": int(detector.multi_label),
        "angle_activation": _constant(angle.activation),
        "angle_scale": c_float(angle.scale),
        "angle_shift": c_float(angle.shift),
    }
    if points and (field := detector.levels[0].points):
        lines.append(f"#define NK_POINT_COUNT {field.width // points.values}")
    return [
        *lines,
        f"static const nk_level nk_levels[] = {{{', '.join(levels)}}};",
        f"static const nk_detector nk_model = {_struct(members)};",
    ]


def _field(field: Field | None, outputs: list[Tensor]) -> str:
    if field is None:
        return "NK_NO_FIELD"
    tensor = outputs[field.output]
    quant = tensor.quant if tensor.is_quantized else None
    scale, zero_point = (quant.scale, quant.zero_point) if quant else (1, 0)
    layout = (field.offset, field.width, field.row_step, field.column_step)
    values = (field.output, _TYPES[tensor.dtype.name], c_float(scale), zero_point, *layout)
    return _braced(map(str, values))


def _struct(members: Mapping[str, object]) -> str:
    """Without designators, which C++ lacks before C++20."""
    return "{\n" + "".join(f"    /* {name} */ {value},\n" for name, value in members.items()) + "}"


def _braced(items: Iterable[str]) -> str:
    words = list(items)
    rows = [", ".join(words[start : start + 8]) for start in range(0, len(words), 8)]
    return "{" + ",\n    ".join(rows) + "}"


def _constant(word: str) -> str:
    return "NK_" + word.upper().replace("-", "_")


def c_float(value: float) -> str:
    return f"{float(f'{value:.9g}')}f"


def _floats(values: Iterable[float]) -> str:
    return _braced(map(c_float, values))


def c_string(text: str) -> str:
    def spelled(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"

    return '"' + "".join(map(spelled, text.encode(errors="replace"))) + '"'
