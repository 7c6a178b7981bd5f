"""Measuring the anchors that a tail's constants hold, by running it on chosen values."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from neutronkit.graph import Array, Builder, Graph, Op, Tensor, remove_dead_ops
from neutronkit.tasks.heads.family import Layout
from neutronkit.tasks.heads.tables import Columns, FeatureMap
from neutronkit.tasks.heads.tail import Tail, as_identity, session_of
from neutronkit.tasks.heads.trace import CLAMPS, Trace
from neutronkit.tasks.portable.boxes import BoxCoding
from neutronkit.tasks.portable.detector import AngleCoding, Level, PointCoding
from neutronkit.tasks.portable.fields import Field, activate
from neutronkit.tasks.portable.results import Size

_PROBES = 5  # two unknowns for each coordinate, and three more probes to refute a wrong coding
_TOLERANCE = 1e-3
_ANCHOR_TOLERANCE = 0.01


@dataclass(frozen=True)
class Measured:
    coding: BoxCoding
    anchors: list[Array]
    """For each level, a row for each candidate, in pixels."""
    points: PointCoding | None
    decoded: BoxCoding
    """How the tail writes its boxes."""
    unit: Size
    """The size in pixels of one unit of the tail's coordinates."""
    point_unit: Size
    angle: AngleCoding | None


@dataclass(frozen=True)
class _Probes:
    """The raw values fed to every candidate, and the tail's result for each candidate."""

    given: Array
    decoded: Array


def measure(
    tail: Tail,
    traced: Trace,
    layouts: list[Layout],
    fields: list[dict[str, Field]],
    first: FeatureMap,
    size: Size,
) -> Measured | None:
    """None if no anchors make the family's coding give the tail's boxes."""
    probes = _probe(tail, traced, layouts, fields)
    either = (False, True)
    for kind, in_y_first, out_y_first in product(("centre", "corners"), either, either):
        decoded = BoxCoding(kind, y_first=out_y_first)
        coding = replace(layouts[0].coding, y_first=in_y_first, bins=traced.bins)
        fit = _fit_boxes(probes["box"], coding, decoded)
        if fit is None or not _x_grows_along_rows(fit[1], first):
            continue
        coding, anchors = fit
        unit = _coordinate_unit(anchors[:, :2], size)
        anchors = anchors * np.tile(unit, 3)
        points, point_unit = None, unit
        if (columns := layouts[0].points) is not None:
            if (fitted := _fit_points(probes["points"], columns, anchors, size)) is None:
                return None
            points, point_unit = fitted
        counts = np.cumsum([len(layout.box.places) for layout in layouts])
        angle = _fit_angle(probes["angle"], layouts[0].angle) if layouts[0].angle else None
        by_level = np.split(anchors, counts[:-1])
        return Measured(coding, by_level, points, decoded, unit, point_unit, angle)
    return None


def as_level(anchors: Array, level: FeatureMap, fields: dict[str, Field]) -> Level:
    """Keep only the first cell's anchors, if the other cells' are the same but for their place."""
    width, height = level.grid
    table = anchors.reshape(height, width, -1, 6).astype(np.float64)
    xs, ys = table[..., 0].mean(axis=(0, 2)), table[..., 1].mean(axis=(1, 2))
    xs, ys = xs - xs[0], ys - ys[0]
    table[..., 0] -= xs[:, None]
    table[..., 1] -= ys[:, None, None]
    cell = table.mean(axis=(0, 1))
    if np.abs(table - cell).max() > _ANCHOR_TOLERANCE:
        return Level((1, 1), (), (), tuple(map(_rounded, anchors)), **fields)
    return Level(level.grid, _rounded(xs), _rounded(ys), tuple(map(_rounded, cell)), **fields)


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple((values.astype(np.float64).round(4) + 0.0).tolist())


def _probe(
    tail: Tail, traced: Trace, layouts: list[Layout], fields: list[dict[str, Field]]
) -> dict[str, _Probes]:
    names = [name for name in ("box", "points", "angle") if name in fields[0]]
    ends = list(dict.fromkeys(layout.columns[name].end for layout in layouts for name in names))
    session = session_of(_unclamped(tail, traced, ends))
    random = np.random.default_rng(0)
    given = {name: 1.5 * random.standard_normal((_PROBES, fields[0][name].width)) for name in names}
    decoded: dict[str, list[Array]] = {name: [] for name in names}
    inputs = [np.zeros(tensor.shape, tensor.dtype) for tensor in tail.graph.inputs]
    for probe in range(_PROBES):
        for (layout, level), name in product(zip(layouts, fields, strict=True), names):
            level[name].view(inputs, len(layout.box.places))[:] = given[name][probe]
        values = dict(zip(ends, session.run(inputs), strict=True))
        for name in names:
            parts = [layout.columns[name] for layout in layouts]
            decoded[name].append(np.concatenate([values[c.end].ravel()[c.places] for c in parts]))
    return {name: _Probes(given[name], np.array(decoded[name], np.float64)) for name in names}


def _unclamped(tail: Tail, traced: Trace, ends: list[Tensor]) -> Graph:
    """The traced part, without clipping or rotating the boxes, which would hide their anchors."""
    graph = Graph(tail.graph.inputs, ends, list(traced.ops))
    for at, op in enumerate(graph.ops):
        if op.kind in CLAMPS:
            graph.ops[at] = as_identity(op)
        elif op.kind in ("COS", "SIN"):
            at_zero = Builder().constant(np.full(op.output.shape, op.kind == "COS", np.float32))
            graph.ops[at] = Op("ABS", [at_zero], op.outputs)
        elif op.activation != "NONE":
            graph.ops[at] = replace(op, options=op.options | {"fused_activation_function": "NONE"})
    remove_dead_ops(graph)
    return graph


def _fit_boxes(
    probes: _Probes, coding: BoxCoding, decoded: BoxCoding
) -> tuple[BoxCoding, Array] | None:
    shape = (*probes.decoded.shape[:2], 2)
    parts = decoded.shift_and_extent(probes.decoded.reshape(-1, 4))
    centres, sizes = (part.reshape(shape) for part in parts)
    if coding.kind == "exponential":
        if not (sizes > 0).all():
            return None
        logarithms = replace(coding, kind="centre").shift_and_extent(probes.given)[1]
        x_rate, y_rate = (
            np.median(_fit_line(logarithms, np.log(sizes))[1], axis=0).round(5).tolist()
        )
        coding = replace(coding, rate=(x_rate, y_rate))
    shift, extent = coding.shift_and_extent(probes.given)
    origin, gain = _fit_line(shift, centres)
    prior = (sizes * extent[:, None]).sum(axis=0) / (extent**2).sum(axis=0)
    fitted = np.concatenate([origin + gain * shift[:, None], prior * extent[:, None]], axis=2)
    if not _is_close(fitted, np.concatenate([centres, sizes], axis=2)) or gain.min() <= 0:
        return None
    return coding, np.concatenate([origin, gain, prior], axis=1)


def _fit_points(
    probes: _Probes, columns: Columns, anchors: Array, size: Size
) -> tuple[PointCoding, Size] | None:
    values = 3 if columns.activation == "sigmoid" else 2
    given = probes.given.reshape(_PROBES, -1, values)[..., :2]
    points = probes.decoded.reshape(_PROBES, len(anchors), -1, values)[..., :2]
    unit = _coordinate_unit(_fit_line(given[:, 0], points[:, :, 0])[0], size)
    offsets = (points * unit - anchors[:, None, :2]) / anchors[:, None, 2:4]
    shift, scale = (np.median(part, axis=0) for part in _fit_line(given[:, 0], offsets[:, :, 0]))
    if not np.isfinite([shift, scale]).all():
        return None
    (x_scale, y_scale), (x_shift, y_shift) = (np.round([scale, shift], 4) + 0.0).tolist()
    coding = PointCoding(values, (x_scale, y_scale), (x_shift, y_shift), columns.activation)
    return coding, unit


def _fit_angle(probes: _Probes, columns: Columns) -> AngleCoding:
    activation = "sigmoid" if columns.letters == "y" else "none"
    shift, scale = _fit_line(activate(probes.given, activation), probes.decoded)
    return AngleCoding(activation, *_rounded(np.array([np.median(scale), np.median(shift)])))


def _fit_line(x: Array, y: Array) -> tuple[Array, Array]:
    """Intercept and slope of y [probes, candidates, 2] over x [probes, 2], by least squares."""
    spread = (x - x.mean(axis=0))[:, None]
    slope = (spread * y).sum(axis=0) / (spread**2).sum(axis=0)
    return y.mean(axis=0) - slope * x.mean(axis=0), slope


def _is_close(fitted: Array, found: Array) -> bool:
    return bool(
        (np.abs(fitted - found) <= _TOLERANCE * np.abs(found).max(axis=(0, 2))[:, None]).all()
    )


def _x_grows_along_rows(anchors: Array, first: FeatureMap) -> bool:
    """False if the fit has x and y swapped."""
    width = first.grid[0]
    along = anchors[(width - 1) * first.anchors, :2] - anchors[0, :2]
    return bool(width == 1 or along[0] > abs(along[1]))


def _coordinate_unit(origins: Array, size: Size) -> Size:
    """The anchors cover the picture, so their range shows whether it is 0..1 or pixels."""
    return size if origins.max() < 2 else (1, 1)
