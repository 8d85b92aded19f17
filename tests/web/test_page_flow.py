"""The page from a dropped photo to a report, across a restart, and beside other sites."""

import functools
import http.server
import json
import re
import shutil
import threading

import numpy as np
import pytest

from crackgauge.photos.pixels import decode_rgb, encode, write_image
from tests.web.inspection import DECK_A, FULL_SIZE

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def test_a_dropped_photo_becomes_a_corrected_graded_report(serve_command, visit, wall, tmp_path):
    course = [[x, float(np.flatnonzero(wall.mask[:, x]).mean())] for x in range(30, 391, 30)]
    server = serve_command(tmp_path / "new")
    user = visit(server.url)
    page = user.page
    expect(page.get_by_text("Drop photos of concrete here")).to_be_visible()
    user.drop({"wall.png": encode(wall.rgb, ".png")})
    expect(page.locator("#summary h2")).to_have_text("wall.png")
    user.wait()

    user.click("#set-scale", [10, 60], [410, 60])
    user.enter("four")
    expect(page.locator("#prompt-error")).to_contain_text("above zero")
    page.fill("#length", "4")
    page.select_option("#unit", "cm")
    page.click("#prompt-done")
    expect(page.locator("#tool-measure")).to_have_attribute("aria-pressed", "true")
    user.click(course[6])
    assert user.width_mm() == pytest.approx(0.4, abs=0.12)
    expect(page.locator("#profile polyline")).to_be_visible()

    user.press("Delete")
    expect(page.locator("#width")).to_be_hidden()
    user.press("d")
    user.drag([[x, y + 3] for x, y in course])
    assert user.width_mm() == pytest.approx(0.45, abs=0.15)
    expect(page.locator("#cracks")).to_contain_text("manual")

    user.press("g")
    user.click(course[3])
    user.enter("0,35")
    expect(page.locator("#corrections")).to_contain_text(re.compile(r"Hand gauge: 0.35 mm.*The photo gives 0\.\d\d mm"))
    page.click("#photo-tab")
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


def test_the_page_outlasts_a_killed_server_and_deleted_pictures(serve_command, visit, measured):
    shutil.rmtree(measured / "pictures")
    server = serve_command(measured)
    user = visit(server.url)
    page = user.page
    user.go_to(DECK_A)
    user.press("ArrowDown", "Delete")
    user.expect_corrections("Rejected")

    server.process.kill()
    server.process.communicate()
    user.press("r")
    expect(page.locator("#offline")).to_be_visible()
    serve_command(measured, server.port)
    expect(page.locator("#offline")).to_be_hidden()
    page.reload()
    user.expect_corrections("Rejected")
    user.press("r")
    expect(page.locator("#summary h2")).not_to_have_text(re.compile(f"{DECK_A}|{FULL_SIZE}"))
    user.press("Control+z")
    expect(page.locator("#summary h2")).to_have_text(DECK_A)
    expect(page.locator("#reviewed-count")).to_have_text("0 of 4 photos reviewed")
    user.expect_corrections("Rejected")


def test_zooming_in_shows_the_photo_s_own_pixels_in_their_place(serve, visit, command, tmp_path):
    rgb = np.full((700, 4001, 3), 128, np.uint8)
    rgb[511:513, 2559:2561] = 255  # where four tiles meet, and too small for the preview
    write_image(tmp_path / "long.png", rgb)
    command("measure", tmp_path / "long.png", "--out", tmp_path / "results")
    user = visit(serve(tmp_path / "results"))
    page = user.page
    tiles = []
    page.on("request", lambda request: "/tile" in request.url and tiles.append(request.url))
    user.wait()
    assert tiles == []

    page.evaluate("import('./stage.js').then(({ camera }) => camera.zoomTo(2, [2559.5, 511.5]))")
    page.mouse.move(*user.on_screen([2559.5, 511.5]))
    page.mouse.wheel(0, -800)
    expect(page.locator("#zoom-actual")).to_have_text("991%")
    user.wait()
    (left, top), (right, bottom) = (map(round, user.on_screen(at)) for at in ([2558.5, 510.5], [2560.5, 512.5]))
    around = decode_rgb(page.screenshot(), "page.png")[top - 20 : bottom + 20, left - 20 : right + 20, 0]
    rows, columns = np.nonzero(around > 220)
    assert (rows.min(), columns.min()) == pytest.approx((20, 20), abs=1)
    assert len(rows) == pytest.approx(400, rel=0.11)
    assert len(tiles) == 4


def test_another_site_in_the_same_browser_gets_nothing(serve, visit, measured, tmp_path):
    url = serve(measured)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text(
        f'<iframe src="{url}"></iframe><img src="{url}api/preview?name={DECK_A}">'
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{site.server_port}/").page
        site.shutdown()
    attempt = "([url, options]) => fetch(url, options).then((answer) => answer.status, () => 'blocked')"
    assert page.evaluate(attempt, [f"{url}api/folder", {}]) == "blocked"
    page.evaluate(attempt, [f"{url}api/reviewed?name={DECK_A}&reviewed=true", {"method": "POST", "mode": "no-cors"}])
    assert page.evaluate("document.images[0].naturalWidth") == 0
    assert page.frames[1].locator("#canvas").count() == 0
    expect(visit(url).page.locator("#reviewed-count")).to_have_text("0 of 4 photos reviewed")
