"""Operators that read at computed coordinates, and convolutions over volumes."""

import numpy as np
import pytest

import neutronkit
from support.onnx_models import OnnxBuilder


@pytest.fixture
def m():
    return OnnxBuilder(20)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_a_spatial_transformer(m, align_corners):
    grid = m.AffineGrid(m.input((2, 2, 3)), [2, 3, 4, 5], align_corners=align_corners)
    m.check(m.GridSample(m.input((2, 3, 6, 7)), grid, align_corners=align_corners))


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3)])
def test_deformable_convolution(m, group, offset_group):
    x, points = m.features((2, 6, 7, 6)), offset_group * 3 * 2
    offsets, mask = m.input((2, 2 * points, 3, 5)), m.input((2, points, 3, 5))
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    groups = {"group": group, "offset_group": offset_group}
    weights = m.random(4, 6 // group, 3, 2)
    m.check(m.DeformConv(x, weights, offsets, m.random(4), mask, **window, **groups))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_regions_inside_and_beyond_the_image(m, mode, sampling_ratio, coordinates):
    boxes = np.float32([[1, 2, 13, 9.1], [-5.3, -4.2, 19, 22], [6.2, 6.1, 6.6, 7], [9, 3, 17.3, 8]])
    y = m.RoiAlign(
        m.features((2, 3, 9, 8)),
        m.input((4, 4), name="boxes"),
        m.input((4,), np.int64, "images"),
        mode=mode,
        sampling_ratio=sampling_ratio,
        coordinate_transformation_mode=coordinates,
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
    )
    m.check(y, feed={"boxes": boxes, "images": np.int64([0, 1, 1, 0])})


@pytest.mark.parametrize(
    ("kernel", "group", "attributes"),
    [
        ((3, 3, 3), 1, {"pads": [1] * 6}),
        ((3, 2, 3), 1, {"strides": [2, 1, 2], "dilations": [2, 1, 1], "pads": [2, 0, 1, 1, 1, 0]}),
        ((3, 1, 1), 1, {"strides": [2, 1, 1], "pads": [1, 0, 0] * 2}),
        ((1, 3, 3), 1, {"strides": [2, 1, 1]}),
        ((3, 3, 3), 4, {"pads": [1] * 6}),
    ],
)
def test_a_3d_convolution_runs_on_the_npu_as_2d_ones(m, kernel, group, attributes):
    weights = m.random(4, 4 // group, *kernel) / 5
    y = m.Relu(m.Conv(m.input((2, 4, 5, 6, 7)), weights, m.random(4), group=group, **attributes))
    assert "CONV_3D" not in m.check(y, keep_io_format=False).operators
    built = neutronkit.build(
        m.model(y).SerializeToString(), m.random(5, 2, 4, 5, 6, 7), refine=False
    )
    assert built.compilation.offload_percent == 100
    assert built.evaluation.sqnr_db > 25
