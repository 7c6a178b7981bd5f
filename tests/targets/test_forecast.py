from collections import Counter

import numpy as np
import pytest

import neutronkit
from neutronkit import NeutronKitError
from neutronkit.graph import Quant
from neutronkit.runtime.model_file import open_model
from neutronkit.targets import load_target
from neutronkit.targets.forecast import forecast
from neutronkit.targets.sdk import NEWEST_SDK, choose_sdk
from neutronkit.tflite import read_model
from neutronkit.vendor.reading import read_placement
from support.quantized import QuantizedBuilder

IMAGE = (1, 8, 8, 8)


def forecast_of(build, chip, version):
    b = QuantizedBuilder()
    outputs = build(b)
    graph = b.finish(*outputs) if isinstance(outputs, list) else b.finish(outputs)
    return forecast(graph, load_target(chip), version)


def on_cpu(build, chip, version):
    return [operator.type for operator in forecast_of(build, chip, version).cpu_operators]


def joined(*channels, axis=3):
    def build(b):
        quant = b.quant()
        return b.concatenation([b.activation((1, 4, 4, n), quant) for n in channels], axis)

    return build


def upsampled(b):
    return b.transpose_conv(b.activation((1, 8, 8, 16)), 16, 2, 2)


def mirrored(mode):
    amounts = [[0, 0], [1, 1], [1, 1], [0, 0]]
    return lambda b: b.op("MIRROR_PAD", [b.activation(IMAGE), b.ints(amounts)], mode=mode)


def float_exp(b):
    exp = b.op("EXP", [b.op("DEQUANTIZE", [b.activation(IMAGE)])])
    return b.op("QUANTIZE", [exp], dtype=np.int8, quant=b.quant())


@pytest.mark.parametrize(
    ("build", "refused_by", "taken_by"),
    [
        (upsampled, "3.0.0", "3.1.3"),
        (joined(5, 8, 3), "3.0.0", "3.1.3"),
        (joined(12, 12), "1.2.0", "3.0.0"),
        (joined(2, 2, axis=1), "3.0.0", "1.2.0"),
        (lambda b: b.slice(b.activation((172, 4)), 1, 0, 2), "1.2.0", "3.1.3"),
        (lambda b: b.requantize(b.activation((1, 14, 14, 1))), "1.2.0", "3.0.0"),
        (lambda b: b.reduce("MEAN", b.activation((1, 6, 16)), [2]), "3.1.1", "3.1.2"),
        (mirrored("REFLECT"), "3.1.3", "3.2.0"),
        (lambda b: b.pad(b.activation(IMAGE), [[0, 0]] * 3 + [[0, 8]]), "3.0.0", "3.1.3"),
        (lambda b: b.prelu(b.activation((1, 65, 64, 8))), "3.0.0", "3.1.3"),
        (lambda b: b.binary("MUL", *[b.activation((3, 5))] * 2), "3.0.0", "3.1.3"),
        (lambda b: b.transpose(b.activation(IMAGE), (0, 3, 1, 2)), "1.2.0", "3.0.0"),
        (lambda b: b.transpose(b.activation(IMAGE), (0, 2, 1, 3)), "3.0.0", "3.1.3"),
        (lambda b: b.unary("SOFTMAX", b.activation((1, 16))), "1.2.0", "3.0.0"),
        (lambda b: b.unary("SOFTMAX", b.activation((1, 10))), "3.1.3", "3.2.0"),
    ],
)
def test_neutron_c_by_release(build, refused_by, taken_by):
    assert len(on_cpu(build, "imxrt700", refused_by)) == 1
    assert on_cpu(build, "imxrt700", taken_by) == []


def test_builds_of_one_release_differ():
    def classifier(b):
        return b.unary("SOFTMAX", b.fully_connected(b.activation((1, 16)), 10))

    def requantized(b):
        return b.requantize(b.pool("MAX_POOL_2D", b.activation(IMAGE)))

    assert forecast_of(classifier, "mcxn94x", "1.2.0").added_operators == ()
    added = forecast_of(classifier, "mcxn94x", "1.2.0+0X84d37e1f").added_operators
    assert [operator.type for operator in added] == ["SLICE", "RESHAPE"]
    assert on_cpu(requantized, "mcxn94x", "1.2.0") == []
    assert on_cpu(requantized, "mcxn94x", "1.2.0+0X1c933f1b") == ["QUANTIZE"]
    assert on_cpu(requantized, "mcxn94x", "1.2.0+0X84d37e1f") == ["QUANTIZE"]
    assert on_cpu(joined(8, 8), "mcxn94x", "1.2.0+0X84d37e1f") == ["CONCATENATION"]
    assert on_cpu(joined(8, 8), "mcxn94x", "1.2.0+0X1c933f1b") == []


def test_a_version_whose_builds_differ_says_which_one_it_stands_for(cli, tmp_path):
    b, path = QuantizedBuilder(), tmp_path / "q.tflite"
    path.write_bytes(b.model(b.conv(b.activation(IMAGE), 8)))

    def printed(version):
        options = ("--input", path, "--target", "mcxn94x", "--sdk-version", version)
        done = cli("neutron-compiler", *options)
        assert done.code == 0
        return done.out + done.err

    assert "6f710a6d" in printed("1.2.0")
    assert "6f710a6d" not in printed("1.2.0+0X84d37e1f")


def test_old_uint8_weights_map_although_they_are_asymmetric():
    b = QuantizedBuilder(dtype=np.uint8)
    graph = b.finish(b.conv(b.activation(IMAGE), 16))
    assert graph.ops[0].inputs[1].quant.zero_point != 0
    on_s, on_c = (forecast(graph, load_target(chip)) for chip in ("imx95", "imxrt700"))
    assert (on_s.offload_percent, on_s.unproven) == (100, {})
    assert (on_c.offload_percent, on_c.unproven) == (100, {"uint8 CONV_2D": 1})


def test_compile_forecasts_the_file_as_it_is_and_optimize_its_result():
    b = QuantizedBuilder()
    model = b.model(b.conv(b.conv(b.conv(b.activation(IMAGE), 8), 8, groups=2), 8))
    options = {"target": "imxrt700", "sdk_version": "3.0.0"}
    compiled = neutronkit.compile(model, **options)
    assert [op.name for op in compiled.forecast.cpu_operators] == [compiled.cpu_operators[0].name]
    assert (compiled.forecast.graphs, neutronkit.optimize(model, **options).forecast.graphs) == (
        2,
        1,
    )
    assert neutronkit.compile(model).forecast is None


def test_chips_differ_as_their_real_outputs_do():
    assert on_cpu(upsampled, "imx95", "3.0.1") == []
    assert on_cpu(joined(12, 12), "mcxn94x", "1.2.0") == []
    assert on_cpu(mirrored("REFLECT"), "imx95", "3.2.1") == ["MIRROR_PAD"]
    assert on_cpu(mirrored("SYMMETRIC"), "imxrt700", "3.2.1") == ["MIRROR_PAD"]
    assert on_cpu(float_exp, "imxrt700", "1.2.0") == []
    assert on_cpu(float_exp, "mcxn94x", "1.2.0") == ["DEQUANTIZE", "EXP", "QUANTIZE"]


@pytest.mark.parametrize(
    ("chip", "version", "evidence"),
    [
        ("imxrt700", "1.2.0", "seen"),
        ("imxrt700", "3.0.0", "documented"),
        ("imxrt700", "2.0.2", "inferred"),
        ("imx95", "3.0.0", "inferred"),
    ],
)
def test_each_reason_has_its_evidence(chip, version, evidence):
    (operator,) = forecast_of(joined(5, 8, 3), chip, version).cpu_operators
    assert [reason.evidence for reason in operator.reasons] == [evidence]
    assert "tflite-optimizer" not in operator.reasons[0].fix


def head(ending):
    return lambda b: ending(b, b.conv(b.conv(b.activation(IMAGE), 16), 255, kernel=1))


def test_a_head_that_is_cut_at_its_convolutions_maps_and_pays_for_its_padded_channels():
    result = forecast_of(head(lambda b, x: x), "imx95", None)
    assert (result.sdk_version, result.sdk_source) == (NEWEST_SDK, "newest known")
    assert (result.cpu_operators, result.graphs, result.offload_percent) == ((), 1, 100)
    (trim,) = result.added_operators
    assert (trim.type, trim.ms) == ("SLICE", result.cpu_ms)
    assert "0 operators on the CPU and 1 that it adds" in str(result)
    assert result.total_ms == pytest.approx(result.npu_ms + result.cpu_ms + 0.155)


@pytest.mark.parametrize(
    ("move", "kind"),
    [
        (lambda b, x: b.reshape(x, (1, 192, 85)), "RESHAPE"),
        (lambda b, x: b.transpose(x, (0, 3, 1, 2)), "TRANSPOSE"),
    ],
)
def test_decoding_stays_on_the_cpu_of_neutron_s(move, kind):
    decoded = head(lambda b, x: b.unary("LOGISTIC", move(b, x)))
    assert on_cpu(decoded, "imx95", "3.2.1") == [kind, "LOGISTIC"]
    assert on_cpu(decoded, "imxrt700", "3.2.1") == []


def test_a_lone_quantize_after_the_cpu_is_a_graph_on_neutron_c_only():
    def build(b):
        return b.requantize(b.unary("ELU", b.conv(b.activation(IMAGE), 16)), np.uint8)

    assert on_cpu(build, "imx95", "3.2.1") == ["ELU", "QUANTIZE"]
    assert on_cpu(build, "imxrt700", "1.2.0") == ["ELU"]


def test_layers_after_a_transpose_form_a_second_graph():
    result = forecast_of(head(lambda b, x: b.conv(b.transpose(x, (0, 3, 1, 2)), 8)), "imx95", None)
    assert (len(result.cpu_operators), result.graphs) == (1, 2)


def test_branches_that_never_meet_are_graphs_of_their_own():
    def build(b):
        x = b.unary("ELU", b.activation(IMAGE))
        return [b.conv(x, 8), b.unary("ELU", b.reshape(x, (8, 64))), b.conv(x, 8)]

    result = forecast_of(build, "imxrt700", "1.2.0")
    assert [operator.type for operator in result.cpu_operators] == ["ELU", "RESHAPE", "ELU"]
    assert result.graphs == 2


@pytest.mark.parametrize("chip", ["imx95", "mcxn94x"])
def test_the_quick_estimate_is_close_to_that_of_a_schedule(chip):
    b = QuantizedBuilder()
    x = b.conv(b.activation((1, 64, 64, 3)), 32, stride=2)
    for filters in (64, 64, 128):
        x = b.conv(b.depthwise(x), filters, kernel=1)
    compiled = neutronkit.compile(b.model(x), target=chip, sdk_version="3.2.1")
    assert compiled.forecast.npu_ms == pytest.approx(compiled.npu_ms, rel=0.2)


def test_types_without_evidence_for_the_chip_are_named():
    def build(b):
        return b.unary("SOFTMAX", b.conv(b.activation(IMAGE), 16))

    assert forecast_of(build, "imx95", "3.2.1").unproven == {"SOFTMAX": 1}
    assert forecast_of(build, "imxrt700", "3.2.1").unproven == {}


def test_unproven_attention_comes_with_the_cost_of_being_wrong():
    def attention(b):
        x = b.activation((1, 16, 16))
        q, k = (b.requantize(x, quant=Quant.of(0.05)) for _ in range(2))
        return b.fully_connected(b.unary("SOFTMAX", b.batch_matmul(q, k)), 16)

    result = forecast_of(attention, "imx95", "3.2.1")
    assert (result.cpu_operators, result.graphs) == ((), 1)
    assert "BATCH_MATMUL and SOFTMAX should stay on the CPU, expect 3 NPU" in result.notes[-1]
    assert forecast_of(attention, "imxrt700", "3.2.1").notes == ()


def test_build_tells_what_fitting_a_quantized_file_gained():
    b = QuantizedBuilder()
    grouped = b.model(b.conv(b.conv(b.conv(b.activation(IMAGE), 8), 8, groups=2), 8))
    fitted, plain = (
        neutronkit.build(grouped, target="imxrt700", sdk_version=version)
        for version in ("3.0.0", "3.2.1")
    )
    assert (fitted.source_forecast.graphs, fitted.forecast.graphs) == (2, 1)
    assert any("1 operator on the CPU, 2 NPU graphs" in note for note in fitted.notes)
    assert plain.source_forecast.graphs == 1
    assert not any("as it came" in note for note in plain.notes)


def test_the_version_is_the_flags_then_the_compilers_then_the_boards():
    assert choose_sdk("3.0", "3.0.0+0Xabc", "3.0.0").warnings == ()
    assert choose_sdk(None, None, "2.2.3").source == "board"
    chosen = choose_sdk(None, "3.1.3", "2.2.3")
    assert (chosen.version, chosen.source) == ("3.1.3", "vendor compiler")
    assert "the board has 2.2.3" in chosen.warnings[0]
    assert choose_sdk("1.2.0", "3.1.3").version == "1.2.0"
    future = choose_sdk(None, "4.0.0")
    assert (future.version, len(future.warnings)) == (NEWEST_SDK, 1)
    with pytest.raises(NeutronKitError, match="unknown SDK version"):
        choose_sdk("latest")


@pytest.mark.parametrize(
    "pair",
    [
        *("mobilenet_v1_025.mcxn94x", "nanodet.imxrt700", "persondetect_160.imxrt700"),
        *("ultraface_slim.imxrt700", "ultraface_slim.mcxn94x", "yolov8n.imx95"),
    ],
)
def test_the_forecast_names_the_nodes_that_nxps_compiler_left(corpus, pair):
    folder, (name, chip) = corpus / "vendor-pairs", pair.split(".")
    source, target = read_model(folder / f"{name}.tflite").main, load_target(chip)
    compiled = open_model(folder / f"{pair}.tflite")
    sdk = choose_sdk(str(compiled.nxp.sdk))
    expected, real = (
        forecast(source, target, sdk.version),
        read_placement(source, compiled, target, sdk),
    )
    assert len(real.cpu_operators) == len(compiled.cpu_ops)
    assert {op.name for op in real.cpu_operators} <= {op.name for op in source.ops}
    names = [Counter({op.name for op in each.cpu_operators}) for each in (expected, real)]
    assert (names[0] - names[1]).total() <= 1  # it may fold one operator into another
    assert (expected.graphs, names[0].total()) == (real.graphs, names[1].total())


@pytest.mark.parametrize(
    ("name", "chip", "version", "types"),
    [
        ("mobilenet_v1_025", "imxrt700", "3.2.1", "DEQUANTIZE"),
        ("persondetect_160", "imxrt700", "3.2.1", ""),
        ("nanodet", "imxrt700", "3.2.1", "ADD RESIZE_BILINEAR"),
        ("ultraface_slim", "imxrt700", "3.2.1", "MUL"),
        ("mobilenet_v1_025", "mcxn94x", "3.2.1", "DEQUANTIZE SOFTMAX"),
        ("persondetect_160", "mcxn94x", "3.2.1", "QUANTIZE RESHAPE SLICE TRANSPOSE"),
        (
            *("ultraface_slim", "mcxn94x", "3.2.1"),
            "DEQUANTIZE EXP MUL PAD QUANTIZE RELU SLICE SOFTMAX TRANSPOSE",
        ),
        ("cifarnet", "mcxn94x", "2.1.3", "DEQUANTIZE SOFTMAX"),
        ("ds_cnn_s", "mcxn94x", "2.2.2", "DEPTHWISE_CONV_2D DEQUANTIZE PAD QUANTIZE SOFTMAX"),
    ],
)
def test_the_types_that_later_sdks_left_on_an_mcus_cpu(corpus, name, chip, version, types):
    graph = read_model(corpus / f"vendor-pairs/{name}.tflite").main
    result = forecast(graph, load_target(chip), version)
    assert {op.type for op in (*result.cpu_operators, *result.added_operators)} == {*types.split()}


def test_mcx_n_keeps_the_old_limits_and_is_not_told_to_upgrade():
    def padded(b):
        return b.pad(b.activation(IMAGE), [[0, 0]] * 3 + [[0, 8]])

    assert on_cpu(padded, "imxrt700", "3.2.1") == []
    (operator,) = forecast_of(padded, "mcxn94x", "3.2.1").cpu_operators
    assert "Use SDK" not in operator.reasons[0].fix
    b = QuantizedBuilder()
    fitted = neutronkit.optimize(b.model(padded(b)), target="mcxn94x", sdk_version="3.2.1")
    assert fitted.cpu_operators == ()


def test_a_lone_operator_between_cpu_operators_stays_there():
    def between(*steps):
        def build(b):
            x = b.unary("ELU", b.activation(IMAGE))
            for step in steps:
                x = b.conv(x, 8) if step == "CONV_2D" else b.unary(step, x)
            return b.unary("ELU", x)

        return build

    assert on_cpu(between("TANH"), "imxrt700", "3.2.1") == ["ELU", "TANH", "ELU"]
    assert on_cpu(between("TANH"), "imxrt700", "1.2.0") == ["ELU", "ELU"]
    assert on_cpu(between("TANH", "ABS"), "imxrt700", "3.2.1") == ["ELU", "ELU"]
    assert on_cpu(between("CONV_2D"), "imxrt700", "3.2.1") == ["ELU", "ELU"]


def test_a_depthwise_layer_that_multiplies_its_channels_is_handed_over_as_a_convolution():
    def first_layer(b):
        return b.depthwise(b.activation((1, 9, 9, 1)), multiplier=8)

    result = forecast_of(first_layer, "mcxn94x", "3.2.1")
    assert [op.type for op in (*result.added_operators, *result.cpu_operators)] == [
        "PAD",
        "DEPTHWISE_CONV_2D",
    ]
    b = QuantizedBuilder()
    fitted = neutronkit.optimize(b.model(first_layer(b)), target="mcxn94x", sdk_version="3.2.1")
    assert (fitted.verified, fitted.cpu_operators) == (True, ())


def test_nanodet_is_handed_over_as_one_graph(corpus):
    path = corpus / "vendor-pairs/nanodet.tflite"
    result = neutronkit.optimize(path, target="imxrt700", sdk_version="1.2.0")
    assert (result.verified, result.cpu_operators) == (True, ())
    assert result.forecast.graphs == 1
