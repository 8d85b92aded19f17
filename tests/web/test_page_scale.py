"""Setting a scale on the page, and giving it to other photos."""

import re

import pytest

from tests.web.inspection import DECK_A, DECK_B, MAIN, PIER, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def test_the_corners_of_a_known_rectangle_give_the_scale(user):
    page = user.page
    user.click("#tool-scale", "#by-rectangle", [500, 400], [3470, 400], [3470, 2500], [500, 2500])
    user.enter("594")  # Enter goes on to the second side
    user.enter("420")
    user.expect_corrections("Scale: 594 × 420 mm")
    expect(page.locator("#facts dd").first).to_contain_text(re.compile("rectangle.*assumed"))
    user.click(on_crack(MAIN))
    assert user.width_mm() == pytest.approx(1.6, abs=0.25)

    user.click("#tool-scale", "#by-rectangle", [500, 400], [500, 2500], [3470, 2500], [3470, 400])
    page.select_option("#known-sizes", label="A4 sheet")
    user.click("#prompt-done")
    user.expect_corrections("Scale: 594", "Scale: 297 × 210 mm")
    user.click("#crack-tab")
    expect(page.locator("#width")).to_contain_text(re.compile(r"^0\.[789]"))


def test_an_impossible_scale_is_refused_and_a_doubtful_one_is_queried(user):
    page = user.page
    user.go_to(DECK_A)
    for typed in ("100", "1.8e-08"):
        user.set_pixel_size(typed)
        expect(page.locator("#prompt-error")).to_contain_text("not plausible")
        expect(page.locator("#prompt-confirm")).to_be_hidden()
        user.press("Escape")

    user.set_pixel_size("20")
    expect(page.locator("#prompt-error")).to_contain_text("unusually coarse")
    user.expect_corrections()
    user.click("#prompt-confirm")
    user.expect_corrections("Scale: 20 mm a pixel")
    expect(page.locator("#summary")).to_contain_text("unusually coarse")


def test_a_scale_is_given_only_to_ticked_photos_and_its_copies_follow_it(user):
    page = user.page
    copy = user.listed(DECK_B)
    before = copy.text_content()
    user.go_to(DECK_A)
    user.set_pixel_size("0,3")
    expect(page.locator("#facts dd").first).to_contain_text("assumed")
    user.double_click("#copy-scale")
    expect(page.locator("#copying-list .caption > span")).to_have_text([DECK_B, PIER])
    expect(page.locator("#copying-list input:checked")).to_have_count(0)
    page.get_by_role("checkbox", name="All of deck").check()
    page.click("#give-scale")
    expect(page.locator("#facts")).to_contain_text("Given to 1 photo.")
    page.click("#undo")
    expect(page.locator("#take-back-scale")).to_be_hidden()

    page.click("#copy-scale")
    page.get_by_role("checkbox", name=DECK_B).check()
    page.click("#give-scale")
    expect(copy).to_contain_text("CS2")
    expect(page.locator("#copying")).to_be_hidden()
    user.set_pixel_size("0.9")
    expect(page.locator("#toasts")).to_contain_text("The new scale also holds in 1 photo")
    expect(copy).to_contain_text("CS3")
    page.click("#take-back-scale")
    expect(copy).to_have_text(before)
