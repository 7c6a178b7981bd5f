import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from neutronkit.graph import Op, Quant
from neutronkit.microcode import graph_op
from neutronkit.tflite import read_model
from support.quantized import QuantizedBuilder


def classifier(name="input"):
    b = QuantizedBuilder()
    x = b.activation((1, 8, 8, 3))
    x.name = name
    x = b.reduce("MEAN", b.conv(x, 16), [1, 2])
    return b.model(b.unary("SOFTMAX", b.fully_connected(x, 10)))


@pytest.fixture
def compiler(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(classifier())
    return lambda *words: cli("neutron-compiler", "--input", "m.tflite", *words)


def files():
    return sorted(path.name for path in Path().iterdir())


def test_the_defaults_are_the_vendors(compiler, cli):
    assert "mcxn94x" in compiler().out
    assert cli("neutron_converter", "--input=m.tflite", "--force_determinism=true").code == 0
    assert Path("m_compiled.tflite").read_bytes() == Path("m_converted.tflite").read_bytes()


def test_statistics_keep_the_vendors_labels(compiler):
    flags = ("--target=IMX95", "--dump-statistics", "--dump-statistics-file", "--json", "m.json")
    out = compiler(*flags, "--exclude-operator-types", "SOFTMAX").out
    cycles = json.loads(Path("m.json").read_text())["cycles"]
    for line in (
        'Statistics for NeutronGraph "subgraph_0":',
        'Overall statistics for graph "main":',
        "Number of operators after import    = 4",
        "Number of Neutron graphs          = 1",
        "Number of operators converted     = 3",
        "Number of operators NOT converted = 1",
        "Operator conversion ratio           = 3 / 4 = 0.75",
        f"Cycle estimation   = {cycles:,} (cycles) (NPU only)",
        f"Latency estimation = {cycles / 1e6:.3f} (ms) (@ 1000.000 MHz) (NPU only)",
    ):
        assert line in out
    last_tick = Path("m_compiled_subgraph_0_statistics.txt").read_text().splitlines()[-1]
    assert int(last_tick.split()[1]) == cycles


def test_nxps_limits_are_explained_on_the_console_and_in_json(compiler):
    out = compiler("--target", "imx95", "--sdk-version", "3.0.0", "--json", "m.json").out
    record = json.loads(Path("m.json").read_text())
    assert record["operators"] == {"npu": 3, "cpu": 1, "total": 4}
    assert record["cycles"] >= record["lower_bound_cycles"] > 0
    assert min(record["npu_ms"], record["cpu_ms"], len(record["graphs"])) > 0
    (operator,) = record["cpu_operators"]
    (reason,) = operator["reasons"]
    assert (operator["type"], reason["found"], reason["inferred"]) == ("SOFTMAX", "10", True)
    assert all(text in out for text in (operator["name"], reason["rule"], reason["fix"]))


def test_the_offload_gate_explains_and_keeps_the_old_output(compiler):
    Path("m_compiled.tflite").write_text("old")
    flags = ("--exclude-operator-types", "SOFTMAX", "--json", "m.json", "--report", "m.html")
    failed = compiler(*flags, "--min-offload", "76")
    assert (failed.code, Path("m_compiled.tflite").read_text()) == (1, "old")
    assert "SOFTMAX" in failed.out
    assert {"m.json", "m.html"} < set(files())
    assert compiler(*flags, "--min-offload", "75%").code == 0


@pytest.mark.parametrize(
    ("flag", "profiling"), [("--use-profiling", "kernels"), ("--use-profiling-tick-trace", "ticks")]
)
def test_profiling_and_probes_are_stored(compiler, flag, profiling):
    compiler(flag, "--keep-graphs")
    stored = read_model("m_compiled.tflite").metadata[graph_op.METADATA_KEY]
    (layer_map,) = graph_op.decode_layer_maps(stored).values()
    assert (layer_map.profiling, bool(layer_map.probes)) == (profiling, True)


def test_trial_runs_and_idle_flags_leave_a_note(compiler):
    out = compiler(
        "--run-after-import", "--run-after-generate", "--use-sequencer", "--effort=1"
    ).out
    for text in (
        "input model ran",
        "was bit-exact",
        "--use-sequencer has no",
        "no effect on OFast",
    ):
        assert text in out


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--show-targets", "no figures for imx937, imx943"),
        ("--show-operator-types", "  CONV_2D\n"),
        ("--show-kernel-kinds", "Depthwise"),
    ],
)
def test_listings_need_no_model(cli, flag, text):
    assert text in cli("neutron-compiler", "--target", "imx95", flag).out


def with_custom_operator(code):
    b = QuantizedBuilder()
    y = b.op("CUSTOM", [b.activation((1, 4))], shape=(1, 4))
    b.graph.ops[-1].custom_code = code
    return b.model(y)


def without_output():
    b = QuantizedBuilder()
    x = b.activation((1, 4))
    b.append(Op("RELU", [x], []))
    return b.model(x)


def wrong_logistic():
    b = QuantizedBuilder()
    return b.model(b.op("LOGISTIC", [b.activation((1, 4))], quant=Quant.of(0.004, -128)))


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (b"", [], "m.tflite: the model is empty"),
        (classifier()[:300], [], "m.tflite: .*truncated"),
        (with_custom_operator("NeutronKitGraph"), [], "m.tflite: .*already compiled by neutronkit"),
        (with_custom_operator("NeutronGraph"), [], "m.tflite: .*by NXP's compiler"),
        (without_output(), [], "m.tflite: .*found no output. The file is damaged"),
        (wrong_logistic(), [], "will not load.*LOGISTIC 'logistic'.*1/256, found scale 0.004"),
        (classifier(), ["--target", "imx8"], "unknown target 'imx8'.*imx95"),
        (classifier(), ["--exclude-operator-types", "CONV2D"], "nearest is CONV_2D"),
        (classifier(), ["--sdk-version", "new"], "unknown SDK version"),
        (classifier(), ["--output", "m.tflite"], "would replace an input"),
        (classifier(), ["--report", "m_compiled.tflite"], "two outputs"),
        (classifier(), ["--json", "m_compiled.tflite"], "two outputs"),
        (classifier(), ["--report", "none/m.html"], "does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_and_changes_nothing(compiler, model, flags, message):
    Path("m.tflite").write_bytes(model)
    Path("m_compiled.tflite").write_text("old")
    refused = compiler(*flags)
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert re.search(message, refused.err)
    assert files() == ["m.tflite", "m_compiled.tflite"]
    assert Path("m_compiled.tflite").read_text() == "old"


PRINT_MODEL = """
#include <stdio.h>
#include "model.h"
#include "model.h"
static uint8_t arena[kTensorArenaSize];
int main(void) {
  fwrite(model_data, 1, model_data_len, stdout);
  return arena[0] + (int)((uintptr_t)model_data % 16);
}
"""


@pytest.mark.parametrize(("language", "stem"), [("c", "1 môdel-*"), ("c++", "out ??")])
def test_headers_compile_whatever_the_names(compiler, cli, language, stem):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    Path("1 môdel-*.tflite").write_bytes(classifier('*/ "\n#error \\\n??/\r\0é\\'))
    flags = ("--dump-header-file-input", "--dump-header-file-output")
    cli("neutron-compiler", "--input", "1 môdel-*.tflite", "--output", "out ??.tflite", *flags)
    shutil.copy(f"{stem}.h", "model.h")
    Path("main.c").write_text(PRINT_MODEL)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-trigraphs"]
    subprocess.run(["cc", "-x", language, *strict, "main.c", "-o", "main"], check=True)
    assert subprocess.check_output(["./main"]) == Path(f"{stem}.tflite").read_bytes()


def test_compiling_imports_no_heavy_library(compiler):
    script = (
        "import sys; from neutronkit.cli.main import run;"
        "assert run('neutron-compiler', ['--input', 'm.tflite', '--quiet']) == 0;"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"jinja2", "onnx", "onnxruntime", "ortools", "PIL", "rich"}.isdisjoint(loaded)
