"""Tiny detectors of each family, with each family's own formula for reading its outputs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx

import neutronkit
from neutronkit import tasks
from neutronkit.tflite import Session, read_model, write_model
from support.onnx_models import OnnxBuilder

WIDTH, HEIGHT, CLASSES, POINTS, PROTOTYPES = 96, 64, 3, 5, 6
SIZE = np.array([WIDTH, HEIGHT], np.float32)
STRIDES = (8, 16, 32)
PRIORS = np.array([[10, 13], [30, 17]], np.float32)


@dataclass
class Detector:
    onnx: onnx.ModelProto
    read: Callable
    """ONNX Runtime's outputs to boxes [n, 4] in pixels, and scores [n, classes]."""
    family: str
    has_nms: bool = True
    points: Callable | None = None
    """The same outputs to key points [n, k, 2]."""
    iou: float = 0.45


class Net(OnnxBuilder):
    def __init__(self):
        super().__init__(opset=17)
        self.image = self.input((1, 3, HEIGHT, WIDTH), name="images")
        self.maps = {s: self.Tanh(self.layer(self.image, 3, 8, s, bias=0)) for s in STRIDES}

    def layer(self, x, channels, filters, kernel=1, gain=2.0, bias=0.0):
        weights = self.random(filters, channels, kernel, kernel)
        weights -= weights.mean(axis=(1, 2, 3), keepdims=True)
        weights *= np.float32(gain / np.sqrt(weights[0].size))
        return self.Conv(x, weights, self.random(filters) / 4 + bias, strides=[kernel] * 2)

    def head(self, stride, filters, **options):
        return self.layer(self.maps[stride], 8, filters, **options)

    def flat(self, filters, **options):
        """[1, filters, cells], through all the levels."""
        heads = [self.head(stride, filters, **options) for stride in STRIDES]
        return self.Concat(*[self.Reshape(x, [1, filters, -1]) for x in heads], axis=2)

    def part(self, x, start, stop, axis=-1):
        return self.Slice(x, [start], [stop], [axis])


def cells(stride):
    rows, columns = np.mgrid[: HEIGHT // stride, : WIDTH // stride]
    return np.stack([columns.ravel(), rows.ravel()], axis=1).astype(np.float32)


GRID = np.concatenate([cells(stride) for stride in STRIDES])
STEPS = np.concatenate([np.full((len(cells(s)), 1), s, np.float32) for s in STRIDES])


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def yolov5(unit=False, raw_maps=False, product=False):
    m, rows, maps = Net(), [], []
    for stride in STRIDES:
        x = m.Reshape(m.head(stride, 2 * (5 + CLASSES)), [1, 2, 5 + CLASSES, -1])
        maps.append(m.Transpose(x, perm=[0, 1, 3, 2]))
        y = m.Sigmoid(maps[-1])
        xy = m.Mul(m.Add(m.Mul(m.part(y, 0, 2), 2.0), cells(stride) - 0.5), float(stride))
        wh = m.Mul(m.Pow(m.Mul(m.part(y, 2, 4), 2.0), 2.0), PRIORS[:, None] * (stride / 8))
        xy, wh = (m.Div(v, SIZE) if unit else v for v in (xy, wh))
        rows.append(m.Reshape(m.Concat(xy, wh, m.part(y, 4, 99), axis=3), [1, -1, 5 + CLASSES]))
    table = m.Concat(*rows, axis=1)
    scale = SIZE if unit else 1
    if product:
        outputs = [m.Mul(m.part(table, 4, 5), m.part(table, 5, 99)), m.part(table, 0, 4)]
        return Detector(
            m.model(*outputs), lambda s, b: (corners(b[0, :, :2], b[0, :, 2:]), s[0]), "YOLOv5"
        )

    def read(table, *_):
        t = table[0]
        return corners(t[:, :2] * scale, t[:, 2:4] * scale), t[:, 4:5] * t[:, 5:]

    return Detector(m.model(table, *(maps if raw_maps else ())), read, "YOLOv5")


def side_lengths(m, bins=16, by_sum=False, step=0.25):
    """In cells, as [1, 4, cells]."""
    if bins == 1:
        return m.flat(4, gain=0.3, bias=1.5)
    x = m.Reshape(m.flat(4 * bins, gain=3.0), [1, 4, bins, -1])
    x = m.Softmax(m.Transpose(x, perm=[0, 2, 1, 3]), axis=1)
    steps = np.arange(bins, dtype=np.float32).reshape(1, bins, 1, 1) * step
    return m.Reshape(m.ReduceSum(m.Mul(x, steps), [1]) if by_sum else m.Conv(x, steps), [1, 4, -1])


def distances(m, *coding, **options):
    """The top left and bottom right corners in pixels, each [1, 2, cells]."""
    sides = side_lengths(m, *coding, **options)
    first = m.Sub(GRID.T[None] + 0.5, m.part(sides, 0, 2, 1))
    second = m.Add(GRID.T[None] + 0.5, m.part(sides, 2, 4, 1))
    return m.Mul(first, STEPS.T), m.Mul(second, STEPS.T)


def yolov8(extra=None, unit=False, split=False, **coding):
    m = Net()
    first, second = distances(m, **coding)
    box = m.Concat(m.Div(m.Add(first, second), 2.0), m.Sub(second, first), axis=1)
    box = m.Div(box, np.tile(SIZE, 2)[:, None]) if unit else box
    parts, others = [box, m.Sigmoid(m.flat(CLASSES, bias=-1.5))], []
    if extra == "pose":
        raw = m.Reshape(m.flat(3 * POINTS), [1, POINTS, 3, -1])
        xy = m.Mul(m.Add(m.Mul(m.part(raw, 0, 2, 2), 2.0), GRID.T.copy()), STEPS.T)
        xy = m.Div(xy, SIZE[:, None]) if unit else xy
        points = m.Concat(xy, m.Sigmoid(m.part(raw, 2, 3, 2)), axis=2)
        parts.append(m.Reshape(points, [1, 3 * POINTS, -1]))
    if extra == "segment":
        parts.append(m.flat(PROTOTYPES))
        images = m.layer(m.image, 3, PROTOTYPES, 4)
        others.append(m.Mul(images, m.Sigmoid(images)))

    def read(*outputs):
        t = (np.concatenate(outputs[::-1], axis=1) if split else outputs[0])[0].T
        scale = SIZE if unit else 1
        return corners(t[:, :2] * scale, t[:, 2:4] * scale), t[:, 4 : 4 + CLASSES]

    outputs = parts[::-1] if split else [m.Concat(*parts, axis=1), *others]
    return Detector(m.model(*outputs), read, "YOLOv8")


def yolov8_raw():
    m = Net()
    maps = [
        m.Concat(m.head(s, 64, gain=4.0), m.head(s, CLASSES, bias=-1.5), axis=1) for s in STRIDES
    ]

    def read(*maps):
        t = np.concatenate([x.reshape(64 + CLASSES, -1).T for x in maps])
        sides = softmax(t[:, :64].reshape(-1, 4, 16)) @ np.arange(16)
        boxes = np.concatenate([GRID + 0.5 - sides[:, :2], GRID + 0.5 + sides[:, 2:]], axis=1)
        return boxes * STEPS, 1 / (1 + np.exp(-t[:, 64:]))

    return Detector(m.model(*maps), read, "YOLOv8")


def nms_free(bins=16, best=60):
    m = Net()
    boxes = m.Transpose(m.Concat(*distances(m, bins), axis=1), perm=[0, 2, 1])
    scores = m.Transpose(m.Sigmoid(m.flat(CLASSES, bias=-3.0)), perm=[0, 2, 1])
    top, index = m.TopK(m.Flatten(scores), [best], outputs=2)
    chosen = m.Gather(boxes, m.Reshape(m.Div(index, CLASSES), [-1]), axis=1)
    label = m.Cast(m.Mod(index, CLASSES), to=onnx.TensorProto.FLOAT)
    table = m.Concat(chosen, m.Unsqueeze(top, [2]), m.Unsqueeze(label, [2]), axis=2)

    def read(table):
        t = table[0]
        return t[:, :4], t[:, 4:5] * (t[:, 5:] == np.arange(CLASSES))

    return Detector(m.model(table), read, "NMS-free YOLO", has_nms=False)


def yolox(decoded=False, in_place=False):
    m = Net()
    parts = [m.flat(4, gain=0.7), m.Sigmoid(m.flat(1)), m.Sigmoid(m.flat(CLASSES))]
    t = m.Transpose(m.Concat(*parts, axis=1), perm=[0, 2, 1])
    if decoded:
        xy, wh = m.Mul(m.Add(m.part(t, 0, 2), GRID), STEPS), m.Mul(m.Exp(m.part(t, 2, 4)), STEPS)
        if in_place:  # as PyTorch exports `t[..., :2] = xy`
            places = np.stack(np.indices((1, len(GRID), 4)), axis=-1)
            t = m.ScatterND(m.ScatterND(t, places[:, :, :2], xy), places[:, :, 2:], wh)
        else:
            t = m.Concat(xy, wh, m.part(t, 4, 99), axis=2)

    def read(table):
        xy, wh, scores = table[0, :, :2], table[0, :, 2:4], table[0, :, 4:5] * table[0, :, 5:]
        if not decoded:
            xy, wh = (xy + GRID) * STEPS, np.exp(wh) * STEPS
        return corners(xy, wh), scores

    return Detector(m.model(t), read, "YOLOX")


def ssd_priors():
    """Centres and sizes in 0..1, two for each cell."""
    centres = np.repeat((GRID + 0.5) * STEPS, 2, axis=0) / SIZE
    return centres, (STEPS[:, None] / 8 * PRIORS).reshape(-1, 2) / SIZE


def ssd_layers(m):
    def rows(width):
        heads = [m.Transpose(m.head(s, 2 * width), perm=[0, 2, 3, 1]) for s in STRIDES]
        return m.Concat(*[m.Reshape(x, [1, -1, width]) for x in heads], axis=1)

    return rows(4), rows(1 + CLASSES)


def ssd(y_first=False, clipped=False, irregular=False, nms=False):
    m = Net()
    raw, logits = ssd_layers(m)
    centres, sizes = ssd_priors()
    if irregular:
        sizes = sizes * m.rng.uniform(0.8, 1.2, sizes.shape).astype(np.float32)
    centres, sizes = (np.ascontiguousarray(v[:, ::-1] if y_first else v) for v in (centres, sizes))
    xy = m.Add(m.Mul(m.part(raw, 0, 2), 0.1 * sizes), centres)
    half = m.Mul(m.Exp(m.Mul(m.part(raw, 2, 4), 0.2)), sizes / 2)
    boxes, scores = m.Concat(m.Sub(xy, half), m.Add(xy, half), axis=2), m.Softmax(logits, axis=2)
    boxes = m.Clip(boxes, 0.0, 1.0) if clipped else boxes
    if nms:
        by_class = m.Transpose(m.part(scores, 1, 99), perm=[0, 2, 1])
        chosen = m.NonMaxSuppression(boxes, by_class, [300], [0.45], [0.5])
        rows = m.Gather(chosen, 2, axis=1)
        outputs = [m.Gather(boxes, rows, axis=1), m.GatherND(by_class, chosen), chosen]
        return Detector(m.model(*outputs), None, "SSD")

    def read(scores, boxes):
        ordered = boxes[0][:, [1, 0, 3, 2]] if y_first else boxes[0]
        return ordered * np.tile(SIZE, 2), scores[0, :, 1:]

    return Detector(m.model(scores, boxes), read, "SSD")


def yunet():
    m, outputs = Net(), []
    for width in (1, 1, 4, 10):
        for stride in STRIDES:
            x = m.head(stride, width, gain=0.7 if width > 1 else 2.0, bias=-1.0 * (width == 1))
            x = m.Reshape(m.Transpose(x, perm=[0, 2, 3, 1]), [1, -1, width])
            outputs.append(m.Sigmoid(x) if width == 1 else x)

    def read(*outputs):
        face, objectness, t = (np.concatenate(outputs[i : i + 3], axis=1)[0] for i in (0, 3, 6))
        boxes = corners((t[:, :2] + GRID) * STEPS, np.exp(t[:, 2:]) * STEPS)
        return boxes, np.sqrt(face * objectness)

    return Detector(m.model(*outputs), read, "YuNet")


def fastestdet():
    m = Net()
    parts = [m.Sigmoid(m.head(16, 1)), m.head(16, 4), m.Softmax(m.head(16, CLASSES), axis=1)]

    def read(table):
        t = table.reshape(5 + CLASSES, -1).T
        boxes = corners((np.tanh(t[:, 1:3]) + cells(16)) * 16, SIZE / (1 + np.exp(-t[:, 3:5])))
        return boxes, t[:, :1] ** 0.6 * t[:, 5:] ** 0.4

    return Detector(m.model(m.Concat(*parts, axis=1)), read, "FastestDet")


def detr():
    m = Net()
    keys = m.Reshape(m.maps[16], [1, 8, -1])
    attention = m.Softmax(m.MatMul(3 * m.random(1, 20, 8), keys), axis=2)
    queries = m.MatMul(attention, m.Transpose(keys, perm=[0, 2, 1]))
    logits, boxes = (
        m.Add(m.MatMul(queries, m.random(8, n)), m.random(n)) for n in (CLASSES + 1, 4)
    )

    def read(logits, boxes, _):
        return corners(boxes[0, :, :2] * SIZE, boxes[0, :, 2:] * SIZE), softmax(logits[0])[:, :-1]

    return Detector(m.model(logits, m.Sigmoid(boxes), queries), read, "DETR", has_nms=False)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def as_rows(m, x, width):
    return m.Reshape(m.Transpose(x, perm=[0, 2, 3, 1]), [1, -1, width])


def joined(outputs):
    return np.concatenate([x.reshape(-1, x.shape[-1]) for x in outputs])


def from_distances(sides, origins, steps):
    return np.concatenate([origins - sides[:, :2], origins + sides[:, 2:]], axis=1) * steps


def gfl(family="PicoDet", quality=False):
    """NanoDet-Plus has a fourth level, whose stride does not divide the width, and one table."""
    m, is_plus = Net(), family == "NanoDet-Plus"
    if is_plus:
        m.maps[64] = m.MaxPool(m.maps[32], kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    if family == "PicoDet":
        m.maps = {stride: m.HardSwish(x) for stride, x in m.maps.items()}
    layers = {s: m.head(s, CLASSES + 32, gain=3.0, bias=-1.5) for s in m.maps}
    scores = [m.Sigmoid(m.part(x, 0, CLASSES, 1)) for x in layers.values()]
    if quality:
        products = [m.Mul(x, m.Sigmoid(m.head(s, 1))) for x, s in zip(scores, layers, strict=True)]
        scores = [m.Sqrt(m.Add(x, 1e-9)) for x in products]
    scores = [as_rows(m, x, CLASSES) for x in scores]
    boxes = [as_rows(m, m.part(x, CLASSES, 99, 1), 32) for x in layers.values()]
    outputs = [*scores, *boxes]
    grid, steps = GRID + 0.5, STEPS
    if is_plus:
        outputs = [m.Concat(m.Concat(*scores, axis=1), m.Concat(*boxes, axis=1), axis=2)]
        grid, steps = np.vstack([GRID, [[0, 0], [1, 0]]]), np.vstack([STEPS, [[64], [64]]])

    def read(*outputs):
        t = joined(outputs) if is_plus else np.hstack([joined(outputs[:3]), joined(outputs[3:])])
        sides = softmax(t[:, CLASSES:].reshape(-1, 4, 8)) @ np.arange(8)
        return from_distances(sides, grid, steps), t[:, :CLASSES]

    return Detector(m.model(*outputs), read, family)


def picodet_decoded():
    m = Net()
    m.maps = {stride: m.HardSwish(x) for stride, x in m.maps.items()}
    boxes = m.Transpose(m.Concat(*distances(m, 8, step=1), axis=1), perm=[0, 2, 1])
    scores = m.Sqrt(m.Mul(m.Sigmoid(m.flat(CLASSES)), m.Sigmoid(m.flat(1))))
    return Detector(m.model(boxes, scores), lambda b, s: (b[0], s[0].T), "PicoDet")


PAIRED_GRID, PAIRED_STEPS = np.repeat(GRID, 2, axis=0), np.repeat(STEPS, 2, axis=0)


def scrfd(as_maps=False):
    m, outputs = Net(), []
    for stride in STRIDES[::-1] if as_maps else STRIDES:
        scores = m.Sigmoid(m.head(stride, 2, bias=-1.5))
        maps = {1: scores, 4: m.head(stride, 8, gain=0.3, bias=1.5), 10: m.head(stride, 20)}
        outputs += [x if as_maps else as_rows(m, x, width) for width, x in maps.items()]

    def table(outputs, at, width):
        if as_maps:
            return joined(
                [x[0].transpose(1, 2, 0).reshape(-1, width) for x in outputs[at::3][::-1]]
            )
        return joined(outputs[at::3])

    def read(*outputs):
        return from_distances(table(outputs, 1, 4), PAIRED_GRID, PAIRED_STEPS), table(outputs, 0, 1)

    def points(*outputs):
        offsets = table(outputs, 2, 10).reshape(-1, 5, 2)
        return (offsets + PAIRED_GRID[:, None]) * PAIRED_STEPS[:, None]

    return Detector(m.model(*outputs), read, "SCRFD", points=points)


def retinaface():
    m = Net()
    box, logits, marks = (
        m.Concat(*[as_rows(m, m.head(s, 2 * width), width) for s in STRIDES], axis=1)
        for width in (4, 2, 10)
    )
    centres = (PAIRED_GRID + 0.5) * PAIRED_STEPS
    sides = PAIRED_STEPS**2 / 4 * np.tile([[1], [2]], (len(GRID), 1))

    def read(t, scores, _):
        sizes = sides * np.exp(0.2 * t[0, :, 2:])
        return corners(centres + 0.1 * sides * t[0, :, :2], sizes), scores[0, :, 1:]

    def points(_box, _scores, t):
        return centres[:, None] + 0.1 * sides[:, None] * t.reshape(-1, 5, 2)

    graph = m.model(box, m.Softmax(logits, axis=2), marks)
    return Detector(graph, read, "RetinaFace", points=points)


def mediapipe(count=6, shuffled=False):
    """The full-range face detector has one level, which a pixel shuffle makes."""
    m, width = Net(), 4 + 2 * count
    anchors = {8: 1} if shuffled else {8: 2, 16: 6}

    def rows(width, **options):
        if shuffled:
            return as_rows(m, m.DepthToSpace(m.head(16, 4 * width, **options), blocksize=2), width)
        maps = [m.head(stride, n * width, **options) for stride, n in anchors.items()]
        return m.Concat(*[as_rows(m, x, width) for x in maps], axis=1)

    centres = np.concatenate([np.repeat((cells(s) + 0.5) * s, n, 0) for s, n in anchors.items()])

    def read(logits, t):
        return corners(centres + t[0, :, :2], t[0, :, 2:4]), sigmoid(logits[0])

    def points(_, t):
        return centres[:, None] + t[0, :, 4:].reshape(-1, count, 2)

    graph = m.model(rows(1, bias=-2.0), rows(width, bias=12.0))
    return Detector(graph, read, "BlazeFace" if count == 6 else "MediaPipe palm", points=points)


def fomo():
    m = Net()
    x = m.Relu(m.layer(m.image, 3, 8, 8, gain=4.0))
    x = m.Relu(m.layer(m.Conv(x, m.random(8, 1, 3, 3) / 3, group=8, pads=[1] * 4), 8, 8))

    def read(table):
        return corners((cells(8) + 0.5) * 8, 12), table.reshape(1 + CLASSES, -1).T[:, 1:]

    return Detector(m.model(m.Softmax(m.layer(x, 8, 1 + CLASSES), axis=1)), read, "FOMO", iou=0.0)


ANCHORS = np.concatenate([PRIORS * stride / 8 for stride in STRIDES[::-1]]).ravel().tolist()


def raw_yolo(family="Darknet YOLO", by_anchor=False, squashed=False):
    """The maps are [1, 2 * width, rows, columns], or as YOLOv5 gives them, with an anchor axis."""
    m, width = Net(), 5 + CLASSES
    if family == "YOLOv5":
        m.maps = {stride: m.Mul(x, m.Sigmoid(x)) for stride, x in m.maps.items()}
    maps = [m.head(stride, 2 * width, gain=2.5) for stride in STRIDES]
    maps = [m.Sigmoid(x) if squashed else x for x in maps]
    if by_anchor:
        shapes = [[1, 2, width, HEIGHT // s, WIDTH // s] for s in STRIDES]
        maps = [m.Reshape(x, shape) for x, shape in zip(maps, shapes, strict=True)]
        maps = [m.Transpose(x, perm=[0, 1, 3, 4, 2]) for x in maps]

    def read(*maps):
        order = (1, 2, 0, 3) if by_anchor else (1, 2, 0)
        t = np.concatenate([x[0].transpose(order).reshape(-1, width) for x in maps])
        y, priors = t if squashed else sigmoid(t), (STEPS[:, None] / 8 * PRIORS).reshape(-1, 2)
        offsets, sizes = y[:, :2], np.exp(t[:, 2:4])
        if family == "YOLOv5":
            offsets, sizes = 2 * y[:, :2] - 0.5, (2 * y[:, 2:4]) ** 2
        return corners((PAIRED_GRID + offsets) * PAIRED_STEPS, sizes * priors), y[:, 4:5] * y[:, 5:]

    return Detector(m.model(*maps), read, family)


def rotated(bins=16, best=None):
    """YOLOv8 and 11 squash the angle. YOLO26 does not, has no bins, and selects by itself."""
    m = Net()
    sides, angle = side_lengths(m, bins), m.flat(1)
    if bins > 1:
        angle = m.Mul(m.Sub(m.Sigmoid(angle), 0.25), float(np.pi))
    first, second = m.part(sides, 0, 2, 1), m.part(sides, 2, 4, 1)
    offset, cos, sin = m.Div(m.Sub(second, first), 2.0), m.Cos(angle), m.Sin(angle)
    u, v = m.part(offset, 0, 1, 1), m.part(offset, 1, 2, 1)
    x, y = m.Sub(m.Mul(u, cos), m.Mul(v, sin)), m.Add(m.Mul(u, sin), m.Mul(v, cos))
    centre = m.Add(m.Concat(x, y, axis=1), GRID.T + 0.5)
    box = m.Mul(m.Concat(centre, m.Add(first, second), axis=1), STEPS.T)
    table = m.Concat(box, m.Sigmoid(m.flat(CLASSES, bias=-1.5)), angle, axis=1)
    if best:
        t = m.Transpose(table, perm=[0, 2, 1])
        top, index = m.TopK(m.Flatten(m.part(t, 4, -1)), [best], outputs=2)
        rows, label = m.Reshape(m.Div(index, CLASSES), [-1]), m.Mod(index, CLASSES)
        label = m.Unsqueeze(m.Cast(label, to=onnx.TensorProto.FLOAT), [2])
        box, angle = (m.Gather(m.part(t, *span), rows, axis=1) for span in ((0, 4), (-1, 99)))
        table = m.Concat(box, m.Unsqueeze(top, [2]), label, angle, axis=2)
    return Detector(m.model(table), None, "rotated YOLO", has_nms=not best)


def simcc(names=("simcc_x", "simcc_y"), bins=(2 * WIDTH, 2 * HEIGHT)):
    m = Net()
    tokens = m.Reshape(m.head(16, POINTS), [1, POINTS, -1])
    outputs = [
        m.MatMul(tokens, m.random(24, n), name=name) for name, n in zip(names, bins, strict=True)
    ]
    return Detector(m.model(*outputs), None, "SimCC")


def unknown():
    """Looks like YOLOv8, but its boxes follow a formula that no family has."""
    m = Net()
    raw = m.flat(4)
    xy = m.Mul(m.Add(m.Tanh(m.part(raw, 0, 2, 1)), GRID.T + 0.5), STEPS.T)
    wh = m.Mul(m.Softplus(m.part(raw, 2, 4, 1)), 2 * STEPS.T)
    table = m.Concat(xy, wh, m.Sigmoid(m.flat(CLASSES, bias=-1.5)), axis=1)
    return Detector(m.model(table), yolov8().read, "")


FAMILIES = {
    "yolov5": yolov5,
    "yolov5 in 0..1": functools.partial(yolov5, unit=True),
    "yolov5 with raw maps": functools.partial(yolov5, raw_maps=True),
    "yolov5 with multiplied scores": functools.partial(yolov5, product=True),
    "yolov8": yolov8,
    "yolov8 in 0..1 and two outputs": functools.partial(yolov8, unit=True, split=True),
    "yolov8 with a sum of bins": functools.partial(yolov8, bins=8, by_sum=True),
    "yolov8 without decoding": yolov8_raw,
    "yolov8 pose": functools.partial(yolov8, "pose"),
    "yolov8 pose in 0..1": functools.partial(yolov8, "pose", unit=True),
    "yolov8 segment": functools.partial(yolov8, "segment"),
    "yolov10": nms_free,
    "yolo26": functools.partial(nms_free, bins=1),
    "yolox": yolox,
    "yolox decoded": functools.partial(yolox, decoded=True),
    "yolox decoded in place": functools.partial(yolox, decoded=True, in_place=True),
    "ssd": ssd,
    "ssd with y first": functools.partial(ssd, y_first=True),
    "ssd clipped": functools.partial(ssd, clipped=True),
    "ssd with irregular priors": functools.partial(ssd, irregular=True),
    "yunet": yunet,
    "fastestdet": fastestdet,
    "detr": detr,
    "picodet": gfl,
    "picodet with a quality score": functools.partial(gfl, quality=True),
    "picodet decoded": picodet_decoded,
    "nanodet": functools.partial(gfl, "NanoDet"),
    "nanodet-plus": functools.partial(gfl, "NanoDet-Plus"),
    "scrfd": scrfd,
    "scrfd as maps": functools.partial(scrfd, as_maps=True),
    "retinaface": retinaface,
    "blazeface": mediapipe,
    "blazeface with a pixel shuffle": functools.partial(mediapipe, shuffled=True),
    "palm": functools.partial(mediapipe, 7),
    "fomo": fomo,
    "raw darknet": raw_yolo,
    "raw yolov5 by anchor": functools.partial(raw_yolo, "YOLOv5", by_anchor=True),
    "raw yolov5 after its sigmoid": functools.partial(raw_yolo, "YOLOv5", squashed=True),
}
OTHERS = {
    "rotated": rotated,
    "rotated without nms": functools.partial(rotated, bins=1, best=40),
    "simcc": simcc,
    "unknown": unknown,
}


def converted(model, keep_io_format=False, **options):
    source = model.SerializeToString()
    result = neutronkit.convert(source, keep_io_format=keep_io_format, verify=False, **options)
    return read_model(result.model)


@functools.cache
def float_model(name):
    return converted((FAMILIES | OTHERS)[name]().onnx)


def anchors_of(name):
    return ANCHORS if name.startswith("raw") else ()


def photos(count=1, seed=0, size=(WIDTH, HEIGHT)):
    return np.random.default_rng(seed).integers(0, 256, (count, size[1], size[0], 3), np.uint8)


def samples(count=1, seed=0):
    """Channels last, from 0 to 1."""
    return photos(count, seed) / np.float32(255)


def quantized(model, data=None, **options):
    data, source = samples(8, seed=1) if data is None else data, write_model(model)
    profile = neutronkit.profile(source, data)
    return read_model(neutronkit.quantize(source, profile, **options).model)


def stored_outputs(model, sample):
    """A model's outputs for real input values, and how they are quantized."""
    session = Session(write_model(model), "builtin")
    (port,) = session.inputs
    outputs = session.run([port.quant.quantize(sample, port.dtype) if port.quant else sample])
    return outputs, [t.quant and (t.quant.scale, t.quant.zero_point) for t in session.outputs]


def decoded(model, task, sample, **thresholds):
    outputs, quant = stored_outputs(model, sample)
    return task.decode(outputs, quant=quant, thresholds=tasks.Thresholds(**thresholds))


@functools.cache
def finished(name, quantize=True, cut=True):
    """A model's bytes as a build leaves them."""
    model = float_model(name)
    task = tasks.recognise(model, "detect" if name == "unknown" else None, anchors_of(name))
    names = ("cat", 'd"og', "l'\u00e9t\u00e9")
    task = replace(task, names=names[: task.count_classes(model.main.outputs)])
    if cut and (shorter := tasks.cut(model, task)):
        model, task = shorter.model, shorter.task
    model = tasks.attach(model, task)
    return write_model(quantized(model) if quantize else model)


def write_app(folder, model, vendor_model=None):
    for name, data in tasks.app_files(model, vendor_model).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
