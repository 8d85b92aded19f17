"""The photo list and the crack list stay visible and true, and schemes and elements can be changed from them."""

import re

import pytest

from tests.web.inspection import DECK_A, DECK_B, FULL_SIZE, MAIN, PIER, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def listed(page):
    return page.locator("#photo-list button").evaluate_all("(buttons) => buttons.map((button) => button.title)")


def grade(user, scheme, element=None):
    user.pause()
    user.page.click("#change-grading")
    expect(user.page.locator("#grading")).to_be_visible()
    if element:
        user.page.select_option("#element", element)
    user.page.select_option("#scheme", scheme)
    user.page.click("#regrade")
    expect(user.page.locator("#grading")).to_be_hidden()


@pytest.mark.parametrize("user", ["laptop", "tablet"], indirect=True)
def test_choosing_a_crack_neither_hides_nor_moves_the_list(user):
    rows = user.page.locator("#cracks tbody tr")
    expect(rows.last).to_be_visible()
    # Found and measured in one step, since the page may draw its rows again between two.
    last_box = "[...document.querySelectorAll('#cracks tbody tr')].at(-1).getBoundingClientRect().toJSON()"
    before = user.page.evaluate(last_box)
    user.click(on_crack(MAIN))
    expect(user.page.locator("#width")).to_be_in_viewport(ratio=1)
    expect(rows.last).to_be_in_viewport(ratio=0.99)
    assert user.page.evaluate(last_box) == before


def test_an_element_s_scheme_is_changed_twice_and_removed_without_touching_the_others(user):
    page = user.page
    deck, pier = (user.listed(name).locator(".chip").first for name in (DECK_A, PIER))
    user.go_to(DECK_A)
    grade(user, "vicroads", "deck")
    grade(user, "eurocode2-xc3")
    expect(deck).to_have_text("above 0.3 mm")
    expect(deck).to_be_in_viewport(ratio=0.99)
    expect(pier).to_have_text("CS2")
    grade(user, "")
    expect(deck).to_have_text("CS2")

    user.pause()
    page.click("#change-grading")
    page.select_option("#scheme", "own")
    page.fill("#limits", "0.3")
    page.click("#regrade")
    expect(page.locator("#grading-error")).to_contain_text(re.compile("^'0.3' has no unit"))


def test_a_photo_moves_to_another_element_and_takes_its_scheme(user):
    page = user.page
    user.go_to(PIER)
    grade(user, "vicroads", "deck")
    page.click("#change-element")
    user.enter("DECK")
    expect(user.listed(PIER)).to_contain_text(re.compile("^deck.*monitor"))
    page.click("#undo")
    expect(user.listed(PIER)).to_contain_text(re.compile("^pier.*CS2"))


def test_worst_first_follows_a_correction_and_stepping_skips_nothing(user):
    page = user.page
    page.select_option("#order", "worst")
    assert listed(page)[2:] == [PIER, DECK_B]
    user.go_to(PIER)
    user.set_pixel_size("0.5")
    assert listed(page)[0] == PIER
    user.press("ArrowRight")
    expect(page.locator("#summary h2")).to_have_text(DECK_B)
    page.select_option("#order", "candidates")
    assert listed(page) == [FULL_SIZE]
