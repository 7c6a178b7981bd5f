"""The report, in a real browser."""

import itertools
import shutil

import pytest
from playwright.sync_api import sync_playwright

import neutronkit
from neutronkit.api.judging import evaluate_graphs
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.results import LayerLoss
from neutronkit.graph import Builder
from neutronkit.report.html import layout, render_report
from neutronkit.report.html.tradeoff import Point, chart
from neutronkit.targets import load_target
from neutronkit.targets.forecast import forecast
from neutronkit.tflite import read_model, write_model
from support import heads
from support.quantized import QuantizedBuilder

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run"]
MARKUP = "</script><img src=x onerror=\"document.title='run'\">{{ 7 * 7 }}<!--&amp;'"
PIXELS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((red, at) => at % 4 == 0 && Math.abs(red - data[at + 2]) > 60).length;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE + QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. It must ask for no other file, and its script must not fail."""
    page, path, events = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", events.append)

    def open_report(model, target="imx95", **options):
        result = neutronkit.compile(model, target=target)
        path.write_text(render_report(result, **options), encoding="utf-8")
        page.goto(path.as_uri())
        return page, result

    yield open_report
    page.close()
    assert events == [path.as_uri()]


def residual_model(blocks, name="scores"):
    b = QuantizedBuilder()
    x = b.activation((1, 16, 16, 16))
    for _ in range(blocks):
        x = b.binary("ADD", x, b.conv(x, 16, kernel=1), quant=b.quant())
    x.name = f"{name} before"
    return b.model(b.op("BITWISE_XOR", [x, b.constant([1], x.dtype, x.quant)], name=name))


def test_the_graph_explains_each_cpu_operator(show):
    page, result = show(residual_model(2))
    npu, cpu = page.locator(".node.npu rect"), page.locator(".node.cpu rect")
    assert (npu.count(), cpu.count()) == (4, 1)
    fill = "rect => getComputedStyle(rect).fill"
    assert npu.first.evaluate(fill) != cpu.evaluate(fill)
    page.locator(".node.npu").first.click()
    assert "cycles" in page.inner_text("#inspector")
    page.click("#cpu .name")
    (reason,) = result.cpu_operators[0].reasons
    for place, text in itertools.product(("#inspector", "#cpu"), ("rule", "found", "fix")):
        assert getattr(reason, text) in page.inner_text(place)


@pytest.mark.parametrize("target", ["imx95", "mcxn94x"])
def test_the_charts_are_drawn_and_the_layers_add_up(show, target):
    page, result = show(residual_model(2), target)
    assert min(page.eval_on_selector(f"#{name}", PIXELS) for name in ("timeline", "memory")) > 100
    page.click("#layers th:text('Cycles')")
    cells = page.locator("#layers td:nth-child(4)").all_inner_texts()
    cycles = [int(cell.replace(",", "")) for cell in cells]
    assert (sum(cycles), cycles) == (result.cycles, sorted(cycles, reverse=True))
    assert page.locator("#error tbody tr").count() == 2


def test_the_timeline_zooms_and_names_what_is_under_the_pointer(show):
    page, _ = show(residual_model(1))
    chart = page.locator("#timeline")
    chart.dblclick()
    chart.hover(position={"x": 200, "y": 70})
    assert "hand-over" in page.inner_text("#tooltip")
    whole = chart.evaluate(PIXELS)
    chart.drag_to(chart, source_position={"x": 100, "y": 9}, target_position={"x": 300, "y": 9})
    assert chart.evaluate(PIXELS) != whole
    chart.dblclick()
    assert chart.evaluate(PIXELS) == whole


def test_names_stay_text(show):
    layers = [LayerLoss(MARKUP, MARKUP, 0, 12.5, 18.25, 0.5)]
    page, _ = show(residual_model(1, MARKUP), layers=layers, summary=[MARKUP], title=MARKUP)
    for place in ("h1", ".summary", "#inspector", "#cpu", "#layers", "#error"):
        assert MARKUP in page.inner_text(place)
    assert (page.locator("img").count(), page.title()) == (0, f"{MARKUP} on imx95")
    assert "12.5" in page.inner_text("#error")


def test_a_thousand_operators_can_be_searched(show):
    page, _ = show(residual_model(500))
    assert page.locator(".node").count() == 1003
    assert page.evaluate("document.body.scrollHeight") < 3000
    page.fill("#search", "CONV_2D_250")
    assert page.inner_text("#matches") == "1 found"
    frame, found = (page.locator(s).bounding_box() for s in ("#graph .scroll", ".node.chosen"))
    assert frame["y"] <= found["y"] <= frame["y"] + frame["height"]
    assert found["height"] >= 16


def test_a_model_with_nothing_on_the_npu_has_a_report(show):
    b = Builder()
    page, _ = show(write_model(b.finish(b.op("TANH", [b.input("x", (4,))]))))
    assert "float model" in page.inner_text(".warning")


def test_a_builds_report_links_to_its_pictures(browser, tmp_path):
    model = heads.yolov8().onnx.SerializeToString()
    neutronkit.build(model, heads.photos(12), output=tmp_path, refine=False)
    assert "base64" not in (tmp_path / "report.html").read_text()
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "report.html").as_uri())
    widths = page.eval_on_selector_all("#examples img", "all => all.map(i => i.naturalWidth)")
    assert widths and min(widths) > 0
    page.close()


def test_no_two_nodes_overlap():
    sources = [
        [],
        [],
        *([node // 2, node - 1] if node % 3 else [node // 5] for node in range(2, 300)),
    ]
    corners = layout.lay_out(sources).corners
    for (x, y), (u, v) in itertools.combinations(corners, 2):
        assert abs(x - u) >= layout.NODE_WIDTH or abs(y - v) >= layout.NODE_HEIGHT


def test_the_verdict_leads_and_nxps_compiler_comes_before_ours(show):
    photos = heads.photos(8)
    whole, cut = heads.float_model("yolov5"), read_model(heads.finished("yolov5", cut=False))
    data = open_dataset(photos, whole.main.inputs, neutronkit.Preprocessing(std=255))
    evaluation = evaluate_graphs(whole, cut, data, name="yolo", layers=False)
    points = [Point("all INT8", 2, 9, False), Point("mixed", 3, 0.5, True)]
    page, _ = show(
        residual_model(1),
        evaluation=evaluation,
        forecast=forecast(read_model(residual_model(1)).main, load_target("imx95")),
        chart=chart(points, "Drop in mAP", 1, rising=False),
    )
    order = ("#verdict", "#metric", "#chip", "#tradeoff", "#forecast", "#ours", "#graph")
    tops = [page.locator(part).bounding_box()["y"] for part in order]
    assert tops == sorted(tops)
    assert page.inner_text("#verdict h2") == evaluation.verdict.capitalize()
    assert evaluation.next_step in page.inner_text("#verdict")
    assert "BITWISE_XOR" in page.inner_text("#forecast-cpu")
    assert page.locator("#chip").bounding_box()["y"] < page.viewport_size["height"] - 100
    assert "Estimated latency\n" not in page.inner_text("body"), "only one latency is shown"
    kept, tried, bound = (
        page.locator(f"#tradeoff svg .{kind}").bounding_box()
        for kind in ("npu", "overhead", "bound")
    )
    assert kept["x"] > tried["x"] and kept["y"] < bound["y"] < tried["y"]
