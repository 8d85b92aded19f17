"""Adding photos to the page, damaged and missing ones too, and exporting while they arrive."""

import json

import cv2
import pytest

from crackgauge.photos.pixels import encode
from tests.web.inspection import DECK_A, DECK_B

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def test_a_damaged_photo_may_be_dropped_twice_and_a_good_copy_replaces_it(serve, visit, wall, tmp_path):
    user, good = visit(serve(tmp_path / "new")), encode(wall.rgb, ".jpg")
    page = user.page
    expect(page.locator("#formats")).to_contain_text("JPEG")
    user.drop({"<img src=x>.txt": b"notes", "raw.DNG": b"II*"})
    expect(page.locator("#toasts .error")).to_contain_text("img src=x")
    expect(page.locator("#toasts .error")).to_contain_text("raw.DNG is a camera raw file")
    for _ in range(2):
        with page.expect_response("**/api/folder*"):
            user.drop({"wall.jpg": good[:3000]})
        expect(page.locator("#notice")).to_contain_text("cut off")
        user.press("ArrowDown", "n", "a", "Delete", "r", "d", "c")
    user.drop({"wall.jpg": good})
    expect(page.locator("#cracks h3")).to_be_visible()
    expect(page.locator("#photo-list .caption > span")).to_have_text(["wall.jpg"])


def test_an_export_waits_for_the_photos_that_are_being_added(serve, visit, wall, tmp_path):
    user, held = visit(serve(tmp_path / "new")), []
    page = user.page
    expect(page.locator("#welcome")).to_be_visible()
    page.route("**/api/photos?name=b.png*", lambda route: held.append(route))
    user.drop({f"{name}.png": encode(wall.rgb[top:], ".png") for top, name in enumerate("abc")})
    page.click("#show-exports")
    expect(page.locator("#exports-waiting")).to_be_visible()
    with page.expect_download() as download:
        page.click("#export-json")
        expect(page.locator("#export-json .spinner")).to_be_visible()
        held[0].continue_()
    assert len(json.loads(download.value.path().read_bytes())["photos"]) == 3


def test_a_blurred_photo_is_listed_to_be_taken_again(user, wall):
    user.drop({"blurred.png": encode(cv2.GaussianBlur(wall.rgb, (0, 0), 5), ".png")})
    expect(user.page.locator("#summary")).to_contain_text("Take this photo again.")
    user.page.select_option("#order", "retake")
    expect(user.page.locator("#photo-list .caption > span")).to_contain_text(["blurred.png"])
    expect(user.listed("blurred.png")).to_contain_text("take again")
    expect(user.listed(DECK_B)).to_have_count(0)


def test_a_missing_photo_is_locked_until_it_is_dropped_in_and_can_be_taken_out(user, measured, tmp_path):
    page, moved = user.page, (measured.parent / "photos" / DECK_A).rename(tmp_path / "moved.jpg")
    user.go_to(DECK_A)
    expect(page.locator("#problem")).to_contain_text("Drop the file on this page")
    expect(page.locator("#problem")).not_to_contain_text("--")
    expect(page.locator("#tool-draw")).to_be_disabled()
    page.set_input_files("#photo-picker", moved)
    expect(page.locator("#problem")).to_be_hidden()
    user.press("ArrowDown")
    assert user.width_mm() == pytest.approx(0.8, abs=0.2)

    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#discard")
    expect(page.locator("#summary h2")).to_have_text(DECK_B)
    expect(page.locator("#position")).to_have_text("2 of 3")
    assert moved.exists()
