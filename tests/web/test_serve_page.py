"""The page in Chromium, against the real command."""

import base64
import functools
import http.server
import json
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from crackgauge.photos.pixels import decode_rgb, encode, write_image

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

ODD_NAME = "b &amp; 'é' #1 100%.png"
# The command, in a Python that cannot import what the train extra brings.
BASE_INSTALL = "import sys; sys.modules.update(torch=None, sklearn=None); from crackgauge.cli import main; main()"
DROP = """async ([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
ON_SCREEN = """async (points) => {
  const { camera, canvas } = await import("./stage.js");
  const { left, top } = canvas.getBoundingClientRect();
  return points.map((point) => camera.toScreen(point)).map(([x, y]) => [x + left, y + top]);
}"""
# From now on, `window.written` has the place on the screen of each text that is drawn over the photo.
WATCH_TEXT = """() => {
  const context = document.getElementById("canvas").getContext("2d"), write = context.fillText.bind(context);
  window.written = {};
  context.fillText = (text, x, y) => {
    const { left, top } = context.canvas.getBoundingClientRect();
    window.written[text] = [left + x + 2, top + y];
    write(text, x, y);
  };
}"""


class Server:
    def __init__(self, folder, port=0):
        command = [sys.executable, "-c", BASE_INSTALL, "serve", folder, "--port", str(port), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url, self.port = re.search(r"http://127.0.0.1:(\d+)/", self.process.stdout.readline()).group(0, 1)

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        if server.process.poll() is None:
            server.stop()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser):
    """Opens an address, and fails on any script error or request that leaves this computer."""
    contexts, faults = [], []

    def load(url, **options):
        options = {"viewport": {"width": 1280, "height": 720}, "reduced_motion": "reduce"} | options
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.goto(url)
        return page

    yield load
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def measured(command, wall, tmp_path):
    write_image(tmp_path / "photos/a.png", wall.rgb)
    write_image(tmp_path / "photos" / ODD_NAME, wall.rgb[::-1])
    status, printed = command("measure", tmp_path / "photos", "--out", tmp_path / "results", "--mm-per-px", 0.1)
    assert status == 0, printed
    return tmp_path / "results"


@pytest.fixture
def course(wall):
    """Points on the rendered crack, from left to right."""
    return [[x, float(np.flatnonzero(wall.mask[:, x]).mean())] for x in range(30, 391, 30)]


def wait_until_sharp(page):
    page.evaluate("new Promise((drawn) => requestAnimationFrame(drawn))")
    expect(page.locator("#canvas")).to_have_attribute("aria-busy", "false")


def click(page, *points):
    for point in page.evaluate(ON_SCREEN, list(points)):
        page.mouse.click(*point)


def drag(page, points):
    first, *others = page.evaluate(ON_SCREEN, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point)
    page.mouse.up()


def set_scale(page, length_mm):
    page.click("#tool-scale")
    click(page, [10, 60], [410, 60])
    page.fill("#length", length_mm)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text(f"{length_mm} mm apart")


def width_mm(page):
    expect(page.locator("#width")).to_contain_text("mm")
    return float(page.inner_text("#width").split()[0])


def expect_corrections(page, count):
    expect(page.locator("#corrections h3")).to_have_text([re.compile(f"^{count} correction")] if count else [])


def test_a_dropped_photo_becomes_a_corrected_graded_report(serve, visit, wall, course, tmp_path):
    server = serve(tmp_path / "new")
    page = visit(server.url)
    expect(page.get_by_text("Drop photos of concrete here")).to_be_visible()
    page.evaluate(DROP, ["<img src=x>.txt", base64.b64encode(b"notes").decode()])
    expect(page.locator("#toasts .error")).to_contain_text("<img src=x>.txt")
    page.click("#toasts button")
    page.evaluate(DROP, [ODD_NAME, base64.b64encode(encode(wall.rgb, ".png")).decode()])
    expect(page.locator("#summary h2")).to_have_text(ODD_NAME)
    wait_until_sharp(page)

    page.click("#set-scale")
    click(page, [10, 60], [410, 60])
    page.fill("#length", "four")
    page.keyboard.press("Enter")
    expect(page.locator("#prompt-error")).to_contain_text("above zero")
    page.fill("#length", "4")
    page.select_option("#unit", "cm")
    page.click("#prompt-done")
    expect(page.locator("#tool-measure")).to_have_attribute("aria-pressed", "true")
    click(page, course[6])
    assert width_mm(page) == pytest.approx(0.4, abs=0.12)
    expect(page.locator("#profile polyline")).to_be_visible()

    page.keyboard.press("Delete")
    expect(page.locator("#width")).to_be_hidden()
    page.keyboard.press("d")
    drag(page, [[x, y + 3] for x, y in course])
    assert width_mm(page) == pytest.approx(0.45, abs=0.15)
    expect(page.locator("#cracks")).to_contain_text("manual")

    page.keyboard.press("g")
    click(page, course[3])
    page.fill("#length", "0,35")
    page.keyboard.press("Enter")
    expect(page.locator("#corrections")).to_contain_text(re.compile(r"Hand gauge: 0.35 mm.*The photo gives 0\.\d\d mm"))
    page.click("#change-grading")
    page.select_option("#scheme", "vicroads")
    page.click("#regrade")
    expect(page.locator("#summary .chip")).to_contain_text("monitor")
    page.click("#reviewed")
    expect(page.locator("#reviewed-count")).to_have_text("1 of 1 photo reviewed")

    page.click("#show-exports")
    with page.expect_download() as started:
        page.click("#export-report")
    assert started.value.suggested_filename == "report.html"
    assert "VicRoads" in started.value.path().read_text(encoding="utf-8")
    server.stop()
    (photo,) = json.loads((tmp_path / "new/results.json").read_bytes())["photos"]
    assert [correction["kind"] for correction in photo["corrections"]] == ["scale", "rejection", "drawn", "reading"]
    assert photo["reviewed"]


def test_the_keys_step_and_undo_and_the_page_outlasts_a_kill(serve, visit, measured):
    server = serve(measured)
    page = visit(server.url)
    wait_until_sharp(page)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#summary h2")).to_have_text(ODD_NAME)
    wait_until_sharp(page)
    page.keyboard.press("ArrowDown")
    assert width_mm(page) > 0

    page.keyboard.press("e")
    for key in ["c", *["Shift+ArrowRight"] * 3, "c", *["Shift+ArrowDown"] * 3, "c", "Enter"]:
        page.keyboard.press(key)
    expect_corrections(page, 1)
    page.keyboard.press("Control+z")
    expect_corrections(page, 0)
    expect(page.locator("#redo")).to_be_enabled()
    page.keyboard.press("Control+Shift+z")
    expect_corrections(page, 1)

    server.process.kill()
    server.process.communicate()
    page.keyboard.press("r")
    expect(page.locator("#offline")).to_be_visible()
    serve(measured, server.port)
    expect(page.locator("#offline")).to_be_hidden()
    page.reload()
    expect_corrections(page, 1)
    page.keyboard.press("r")
    expect(page.locator("#summary h2")).to_have_text("a.png")
    page.keyboard.press("Control+z")
    expect(page.locator("#summary h2")).to_have_text(ODD_NAME)
    expect(page.locator("#reviewed-count")).to_have_text("0 of 2 photos reviewed")
    expect_corrections(page, 1)


def test_a_scale_is_given_to_the_ticked_photos_and_undone(serve, visit, command, wall, tmp_path):
    for name, rgb in {"a": wall.rgb, "b": wall.rgb[::-1], "c": wall.rgb[:, ::-1], "small": wall.rgb[:200]}.items():
        write_image(tmp_path / f"photos/{name}.png", rgb)
    command("measure", tmp_path / "photos", "--out", tmp_path / "results")
    page = visit(serve(tmp_path / "results").url)
    scaled = page.locator("#photo-list li:has(.chip) .caption > span")
    wait_until_sharp(page)
    set_scale(page, "40")
    page.click("#copy-scale")
    expect(page.locator("#copying-list .caption > span")).to_have_text(["b.png", "c.png"])
    page.get_by_role("checkbox", name="b.png").uncheck()
    page.click("#give-scale")
    expect(scaled).to_have_text(["a.png", "c.png"])
    page.click("#undo")
    expect(scaled).to_have_text(["a.png"])

    page.click("#copy-scale")
    page.click("#give-scale")
    expect(scaled).to_have_text(["a.png", "b.png", "c.png"])
    page.reload()
    wait_until_sharp(page)
    set_scale(page, "50")
    expect(page.locator("#summary")).to_contain_text("Its earlier scale still holds in 2 photos.")
    page.click("#take-back-scale")
    expect(scaled).to_have_text(["a.png"])


def test_a_crack_is_chosen_by_its_number_and_the_keys_go_on_from_a_rejected_one(serve, visit, command, wall, tmp_path):
    write_image(tmp_path / "three.png", np.pad(wall.rgb, ((0, 600), (0, 0), (0, 0)), "symmetric"))
    command("measure", tmp_path / "three.png", "--out", tmp_path / "results")
    page = visit(serve(tmp_path / "results").url)
    page.evaluate(WATCH_TEXT)
    wait_until_sharp(page)
    _, second, third, *_ = numbers = page.locator("#cracks td button").all_text_contents()
    page.click("#zoom-fit")
    wait_until_sharp(page)
    places = page.evaluate("window.written")
    assert set(places) == set(numbers)
    page.mouse.click(*places[second])
    expect(page.locator("#probe h3")).to_have_text(f"Crack {second}, here")
    page.keyboard.press("Delete")
    expect_corrections(page, 1)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#probe h3")).to_have_text(f"Crack {third}, here")


def test_a_typed_scale_and_readings_leave_the_graded_crack_in_view(serve, visit, measured, course):
    page = visit(serve(measured).url, viewport={"width": 1440, "height": 900})
    wait_until_sharp(page)
    expect(page.locator("#summary dd").first).not_to_contain_text("--")
    page.click("#tool-scale")
    page.fill("#length", "0,125")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("typed 0.125 mm per pixel, set by hand")
    expect(page.locator("#tool-measure")).to_have_attribute("aria-pressed", "true")

    page.keyboard.press("g")
    for count, reading in enumerate(["0.5", "0.6", "1,2739"], 2):
        click(page, course[2 * count])
        page.fill("#length", reading)
        page.keyboard.press("Enter")
        expect_corrections(page, count)
        expect(page.locator("#length")).to_be_hidden()
    expect(page.locator("#probe .callout")).to_contain_text("1.27 mm is outside the photo's interval")
    expect(page.locator("#photo-list li").first).to_contain_text("1.274 mm CS3")
    row = page.locator("#cracks tbody tr").first
    expect(row).to_contain_text(re.compile(r"0\.\d+ mmgauge 1.274 mm.*CS3 manual"))
    expect(row).to_be_in_viewport(ratio=1)


def test_a_missing_photo_is_locked_until_it_is_dropped_in_or_taken_out(serve, visit, measured, course, tmp_path):
    moved = (tmp_path / "photos/a.png").rename(tmp_path / "moved.png")
    page = visit(serve(measured).url)
    expect(page.locator("#problem")).to_contain_text("has moved")
    expect(page.locator("#tool-draw")).to_be_disabled()
    page.set_input_files("#photo-picker", moved)
    expect(page.locator("#problem")).to_be_hidden()
    click(page, course[6])
    assert width_mm(page) == pytest.approx(0.4, abs=0.12)

    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#discard")
    expect(page.locator("#summary h2")).to_have_text(ODD_NAME)
    expect(page.locator("#position")).to_have_text("1 of 1")
    page.click("#discard")
    expect(page.locator("#welcome")).to_be_visible()
    assert moved.exists()
    assert (tmp_path / "photos" / ODD_NAME).exists()


def test_a_photo_whose_pictures_were_deleted_still_shows(serve, visit, measured):
    shutil.rmtree(measured / "pictures")
    wait_until_sharp(visit(serve(measured).url))


def test_fingers_move_the_photo_and_a_pen_draws(serve, visit, measured, course):
    page = visit(serve(measured).url, viewport={"width": 820, "height": 1180}, has_touch=True, is_mobile=True)
    inputs = page.context.new_cdp_session(page)

    def touch(*frames):
        for kind, fingers in zip(["touchStart", "touchMove", "touchEnd"], [*frames, []], strict=True):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            inputs.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def places():
        wait_until_sharp(page)
        return np.array(page.evaluate(ON_SCREEN, course))

    page.touchscreen.tap(*(places()[6] + (0, 12)).tolist())
    assert width_mm(page) == pytest.approx(0.4, abs=0.12)
    assert page.evaluate("document.documentElement.scrollWidth") == 820

    page.tap("#tool-draw")
    before = places()
    touch([(300, 400), (500, 400)], [(320, 400), (480, 400)])
    assert places() == pytest.approx((400, 400) + (before - (400, 400)) * 0.8, abs=1)

    stroke = places().tolist()
    kinds = ["mousePressed", *["mouseMoved"] * (len(stroke) - 2), "mouseReleased"]
    for kind, (x, y) in zip(kinds, stroke, strict=True):
        pen = {"type": kind, "x": x, "y": y, "button": "left", "pointerType": "pen", "clickCount": 1}
        inputs.send("Input.dispatchMouseEvent", pen)
    expect(page.locator("#corrections")).to_contain_text("Drawn crack")

    before = places()
    touch([(300, 300)], [(360, 340)])
    assert places() == pytest.approx(before + np.array((60, 40)), abs=1)
    expect_corrections(page, 1)

    page.tap("#toggle-list")
    page.locator("#photo-list button").last.tap()
    expect(page.locator("#summary h2")).to_have_text(ODD_NAME)
    expect(page.locator("#photos")).to_be_hidden()


def test_zooming_in_shows_the_photo_s_own_pixels_in_their_place(serve, visit, command, tmp_path):
    rgb = np.full((700, 4001, 3), 128, np.uint8)
    rgb[511:513, 2559:2561] = 255  # where four tiles meet, and too small for the preview
    write_image(tmp_path / "long.png", rgb)
    command("measure", tmp_path / "long.png", "--out", tmp_path / "results")
    page = visit(serve(tmp_path / "results").url)
    tiles = []
    page.on("request", lambda request: "/tile" in request.url and tiles.append(request.url))
    wait_until_sharp(page)
    assert tiles == []

    page.evaluate("import('./stage.js').then(({ camera }) => camera.zoomTo(2, [2559.5, 511.5]))")
    page.mouse.move(*page.evaluate(ON_SCREEN, [[2559.5, 511.5]])[0])
    page.mouse.wheel(0, -800)
    expect(page.locator("#zoom-actual")).to_have_text("991%")
    wait_until_sharp(page)
    (left, top), (right, bottom) = np.rint(page.evaluate(ON_SCREEN, [[2558.5, 510.5], [2560.5, 512.5]])).astype(int)
    around = decode_rgb(page.screenshot(), "page.png")[top - 20 : bottom + 20, left - 20 : right + 20, 0]
    rows, columns = np.nonzero(around > 220)
    assert (rows.min(), columns.min()) == pytest.approx((20, 20), abs=1)
    assert len(rows) == pytest.approx(400, rel=0.11)
    assert len(tiles) == 4


def test_another_site_in_the_same_browser_gets_nothing(serve, visit, measured, tmp_path):
    url = serve(measured).url
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text(f'<iframe src="{url}"></iframe><img src="{url}api/preview?name=a.png">')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    attempt = "([url, options]) => fetch(url, options).then((answer) => answer.status, () => 'blocked')"
    assert page.evaluate(attempt, [f"{url}api/folder", {}]) == "blocked"
    page.evaluate(attempt, [f"{url}api/reviewed?name=a.png&reviewed=true", {"method": "POST", "mode": "no-cors"}])
    assert page.evaluate("document.images[0].naturalWidth") == 0
    assert page.frames[1].locator("#canvas").count() == 0
    expect(visit(url).locator("#reviewed-count")).to_have_text("0 of 2 photos reviewed")
