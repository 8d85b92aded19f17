"""Keys and taps go where the user means them to, also in the middle of something else."""

import pytest

from tests.web.inspection import FULL_SIZE, LONE, MAIN, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
SKETCH = "import('./state.js').then(({ state }) => state.sketch)"


@pytest.mark.parametrize("user", ["laptop", "tablet"], indirect=True)
def test_the_prompt_takes_its_own_taps_and_a_cancelled_length_is_forgotten(user):
    page, place = user.page, user.on_screen([500, 300])
    user.click("#tool-scale", [500, 300], [3500, 300])
    ends = page.evaluate(SKETCH)
    user.click("#prompt-text", "#legend")
    assert len(ends) == 2 and page.evaluate(SKETCH) == ends
    assert user.on_screen([500, 300]) == place  # the photo has not moved under the hand

    user.click("#length")
    page.keyboard.type("100")
    user.click("#prompt-cancel")
    user.press("Enter")
    user.pause()
    user.click("#by-pixel")
    expect(page.locator("#length")).to_have_value("")
    user.expect_corrections()


def test_after_a_pan_the_keys_still_edit_the_reading(user):
    user.click(on_crack(MAIN))
    user.press("g")
    user.click(on_crack(MAIN))
    user.page.keyboard.type("0.85")
    user.drag([[1000, 2200], [1300, 2300]])
    user.press("Backspace", "Delete", "ArrowRight")
    user.drag([[1300, 2200], [1000, 2300]])
    user.enter("1 mm")
    user.press("Backspace")
    user.expect_corrections("Hand gauge: 0.81 mm")
    expect(user.page.locator("#summary h2")).to_have_text(FULL_SIZE)


def test_an_unfinished_line_takes_undo_and_keeps_other_keys_from_the_results(user):
    page = user.page
    user.press("x")
    user.click(on_crack(LONE))
    user.expect_corrections("Rejected")
    user.press("d")
    user.click(*(on_crack(LONE, x) for x in (500, 1000, 1500)))
    user.press("Control+z")
    user.click("#undo")
    assert len(page.evaluate(SKETCH)) == 1
    user.press("r", "ArrowRight", "Delete")
    expect(page.locator("#prompt-error")).to_contain_text("First finish this")
    expect(page.locator("#reviewed")).to_be_disabled()

    user.drag([on_crack(LONE, x) for x in (1000, 1500, 2000)], release=False)
    user.press("Control+z")
    page.mouse.move(*user.on_screen(on_crack(LONE, 2500)))
    page.mouse.up()
    assert len(page.evaluate(SKETCH)) == 1
    user.press("Escape")
    user.expect_corrections("Rejected")
    expect(page.locator("#reviewed-count")).to_have_text("0 of 4 photos reviewed")
    user.press("Control+z")
    user.expect_corrections()


def test_undo_straight_after_a_refused_correction_undoes_nothing_else(user):
    user.press("n", "a")
    user.expect_corrections("Accepted")
    held = []
    user.page.route("**/api/correct*", lambda route: held.append(route))
    user.press("g")
    user.click([2050, on_crack(2500)[1]])
    user.page.keyboard.type("99999")
    with user.page.expect_request("**/api/correct*"):
        user.press("Enter")
    user.page.click("#undo")
    held[0].continue_()
    expect(user.page.locator("#prompt-error")).to_have_text("The width in mm must be at most 10,000.")
    user.expect_corrections("Accepted")


def test_delete_acts_on_the_crack_just_chosen_and_the_keys_go_on_from_it(user):
    page = user.page
    first, _, third = page.locator("#cracks td .plain").all_text_contents()
    user.press("ArrowDown")
    expect(page.locator("#crack-tab")).to_have_text(f"Crack {first}")
    user.press("ArrowDown", "Delete")  # before the second crack's width has arrived
    expect(page.locator("#cracks td .plain")).to_have_text([first, third])
    user.wait()
    user.press("ArrowDown")
    expect(page.locator("#crack-tab")).to_have_text(f"Crack {third}")


def test_a_region_is_excluded_with_the_keys_alone_and_nothing_drawn_in_it_is_graded(user):
    page = user.page
    user.press("x")
    user.click(on_crack(LONE))
    user.press("e", "c", *["Shift+ArrowRight"] * 9, "c", *["Shift+ArrowUp"] * 5, "c")
    user.press(*["Shift+ArrowLeft"] * 9, "c", "Enter")
    user.expect_corrections("Rejected", "Excluded")
    user.press("Control+z")
    expect(page.locator("#redo")).to_be_enabled()
    user.press("Control+Shift+z")
    user.expect_corrections("Rejected", "Excluded")

    user.press("d")
    user.drag([on_crack(LONE, x) for x in range(2200, 2900, 100)])
    user.expect_corrections("Rejected", "Excluded", "Drawn")
    expect(page.locator("#corrections .doubtful").first).to_contain_text("excluded")
    expect(page.locator("#cracks h3")).to_have_text("2 cracks")
