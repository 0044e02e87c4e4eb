"""The page that `treadle explain` writes, in a real browser."""

import shutil
from contextlib import contextmanager
from html import escape

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import make_model, normal
from playwright.sync_api import expect, sync_playwright

import treadle
from treadle.tools import cli

MARKUP = '</script><!--<img src="x" onerror="document.title = 1">&amp; $data'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def open_page(browser, path):
    """Open `path`, and assert on exit that the page had no errors, logs or further requests."""
    page, events = browser.new_page(offline=True), []
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert events == [path.as_uri()]


def select_tab(page, tab):
    page.get_by_role("tab", name=tab).click()


def test_each_backend_has_frame(browser, tmp_path):
    nodes = [make_node("Neg", ["x"], ["a"]), make_node("Abs", ["a"], ["y"], name=MARKUP)]
    program = treadle.compile(make_model(nodes, {"x": normal(8)}), op_backends={"Abs": "numpy"})
    program.explain(normal(8)).save(path := tmp_path / "report.html")
    with open_page(browser, path) as page:
        frames = [f"{name} backend" for name in ("native", "numpy", "builtin")]
        expect(page.locator(".backend")).to_have_text(frames)
        page.locator(".step", has_text="numpy0").click()
        expect(page.locator("#details").get_by_label("Source")).to_contain_text(MARKUP)


def test_every_view_renders_and_escapes_names(browser, tmp_path):
    nodes = [
        make_node("MatMul", [MARKUP, "w"], ["product"], name=f"first {MARKUP}"),
        make_node("Relu", ["product"], ["hidden"], name="__proto__"),
        make_node("Transpose", ["hidden"], ["turned"], name="turn"),
        make_node("MatMul", ["turned", "hidden"], ["gram"], name="gram"),
        make_node("CumSum", ["gram", "axis"], ["y"]),
    ]
    constants = {"w": normal(256, 128), "axis": 0}
    model, path = tmp_path / "<b>m.onnx", tmp_path / "report.html"
    onnx.save(make_model(nodes, {MARKUP: normal(256, 256)}, constants), model)
    assert cli.main(["explain", str(model), "-o", str(path), "--seconds", "0"]) == 0

    with open_page(browser, path) as page:
        details = page.locator("#details")
        expect(page).to_have_title("<b>m.onnx · Treadle")
        expect(page.locator(".step.input code")).to_have_text(MARKUP)
        expect(page.locator(".backend")).to_have_text("native backend")
        first = page.locator(".step.kernel", has_text="Relu")
        expect(first.locator(".chip").first).to_contain_text("MatMul")
        first.click()
        expect(details.get_by_label("Source")).to_contain_text(f"first {MARKUP}")
        expect(details.get_by_label("Schedule")).to_contain_text("lanes along")
        expect(details.get_by_label("Why it was not fused")).to_contain_text("not fused with node ")
        expect(details).to_contain_text("FLOP/s")

        select_tab(page, "kernels")
        page.get_by_role("button", name="Kernel", exact=True).click()
        page.locator("tbody tr").last.click()
        expect(details.locator("h2")).to_have_text("scan_0")

        select_tab(page, "memory")
        expect(page.locator("#memory")).to_contain_text("share an arena")
        page.locator("#memory rect").first.click()
        expect(details.locator("h2")).not_to_have_text("scan_0")

        select_tab(page, "passes")
        page.get_by_role("button", name="convert-graph-to-loop").click()
        expect(page.locator(".removed", has_text="graph.matmul")).to_have_count(2)
        expect(page.locator(".added").first).to_contain_text("loop.")
        page.get_by_role("button", name="build-opaque-kernels").click()
        page.get_by_label("Function").select_option("@scan_0")
        expect(page.locator(".listing").first).to_have_text("")
        expect(page.locator(".listing").last).to_contain_text("loop.store")
        expect(page.locator("img, h1 b")).to_have_count(0)


def test_page_scales_to_2000_nodes(browser, tmp_path):
    nodes, last = [], "x"
    for n in range(500):
        nodes += [
            make_node("CumSum", [last, "axis"], [f"a{n}"], name=f"/layer.{n}/sum"),
            make_node("Abs", [f"a{n}"], [f"b{n}"], name=f"/layer.{n}/size"),
            make_node("Sqrt", [f"b{n}"], [f"c{n}"], name=f"/layer.{n}/root"),
            make_node("Sub", [f"c{n}", last], [last := f"d{n}"], name=f"/layer.{n}/residual"),
        ]
    x = np.ones(64, np.float32)
    report = treadle.compile(make_model(nodes, {"x": x}, {"axis": 0}, [last])).explain(x)
    report.save(path := tmp_path / "large.html")
    assert path.stat().st_size < 3 << 20
    assert escape(report.html) in report._repr_html_()

    with open_page(browser, path) as page:
        expect(page.locator("#totals")).to_contain_text("Nodes2,000")
        expect(page.locator(".step.kernel")).to_have_count(1000)
        page.keyboard.press("/")
        page.keyboard.type("layer.437/root")
        expect(page.locator("#found")).to_have_text("1 step")
        expect(page.locator(".step.selected")).to_be_in_viewport()
        expect(page.locator(".step.selected .chip")).to_have_text(["Abs", "Sqrt", "Sub"])
        select_tab(page, "memory")
        expect(page.locator("#memory rect.selected")).to_have_count(1)
        select_tab(page, "passes")
        page.get_by_role("button", name="convert-graph-to-loop").click()
        expect(page.locator("#pass-view h2")).to_have_text("convert-graph-to-loop")
        after = page.locator(".listing").last
        after.press("End")
        expect(after).to_contain_text("func.return")
        assert page.locator(".listing pre div").count() <= 300
