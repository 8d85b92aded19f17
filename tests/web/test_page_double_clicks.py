"""A double click, a double tap or a bouncing key acts once, whatever the first half has put under it."""

import pytest

from tests.web.inspection import DECK_A, LONE, MAIN, NEIGHBOUR, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
by_mouse_and_finger = pytest.mark.parametrize("user", ["laptop", "tablet"], indirect=True)


@by_mouse_and_finger
def test_one_crack_is_rejected_one_correction_removed_and_one_photo_reviewed(user):
    page = user.page
    between = [2050, (on_crack(MAIN)[1] + on_crack(NEIGHBOUR)[1]) / 2 - 5]
    user.click("#tool-reject")
    user.double_click(between)
    user.expect_corrections("Rejected")
    user.pause()
    user.click(between)  # the neighbour was within reach all along
    user.double_click("#candidates .decision.check")
    user.expect_corrections("Rejected", "Rejected", "Accepted")

    user.double_click("#corrections [aria-label^=Remove]")
    user.expect_corrections("Rejected", "Rejected")
    user.double_click("#undo")
    user.expect_corrections("Rejected", "Rejected", "Accepted")

    user.double_click("#reviewed")
    expect(page.locator("#summary h2")).to_have_text(DECK_A)
    expect(page.locator("#reviewed-count")).to_have_text("1 of 4 photos reviewed")
    user.double_click("#next")  # stepping changes nothing, so it may be hurried
    expect(page.locator("#position")).to_have_text("4 of 4")


def test_a_key_that_is_struck_twice_acts_once(user):
    user.press("n")
    user.press_twice("Delete")
    user.expect_corrections("Rejected")
    user.press_twice("r")
    expect(user.page.locator("#reviewed-count")).to_have_text("1 of 4 photos reviewed")


def test_a_double_click_sets_one_point_of_a_scale_and_ends_a_line(user):
    user.press("s")
    user.double_click([500, 300])
    expect(user.page.locator("#prompt-text")).to_contain_text("its other end")
    user.press("d")
    user.click(on_crack(LONE, 500))
    user.double_click(on_crack(LONE, 1500))
    user.expect_corrections("Drawn crack")


def test_a_photo_that_has_not_appeared_cannot_be_marked_as_reviewed(user):
    held = []
    user.page.route("**/api/preview*", lambda route: held.append(route))
    user.listed("pier/c.jpg").click()
    expect(user.page.locator("#cracks h3")).to_be_visible()
    user.press("r")
    expect(user.page.locator("#reviewed")).to_be_disabled()
    for route in held:
        route.continue_()
    expect(user.page.locator("#reviewed")).to_be_enabled()
    expect(user.page.locator("#reviewed-count")).to_have_text("0 of 4 photos reviewed")
