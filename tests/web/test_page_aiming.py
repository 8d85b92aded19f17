"""Every tool aims alike: on a full-size photo at the opening zoom, a click a few pixels off still hits its crack."""

import re

import numpy as np
import pytest

from tests.web.inspection import LONE, THIN_CANDIDATE, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect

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


@pytest.mark.parametrize(("user", "off_px"), [("laptop", 9), ("tablet", 20)], indirect=["user"])
def test_measure_gauge_and_reject_hit_with_the_same_click_and_miss_with_the_same(user, off_px):
    page, near, far = user.page, (0, off_px), (0, 2 * off_px)
    user.click(on_crack(LONE), off_px=near)
    assert user.width_mm() == pytest.approx(0.25, abs=0.125)
    number = page.text_content("#crack-tab").split()[1]

    for tool, words in [("measure", "draw along it"), ("reading", "must lie on a crack"), ("reject", "nothing is")]:
        user.click(f"#tool-{tool}")
        user.click(on_crack(LONE), off_px=far)
        expect(page.locator("#prompt-error")).to_contain_text(words)
        expect(page.locator("#length")).to_be_hidden()

    user.click("#tool-reading")
    user.click(on_crack(LONE), off_px=near)
    user.enter("1,5")
    expect(page.locator("#corrections")).to_contain_text(f"On crack {number}")
    expect(page.locator("#probe .callout")).to_contain_text("1.50 mm is outside the photo's interval")
    expect(page.locator("#cracks tbody tr").first).to_contain_text(re.compile(r"gauge 1.50 mm.*CS3.*manual"))

    user.click("#tool-reject")
    user.click(on_crack(LONE), off_px=near)
    expect(page.locator("#cracks h3")).to_have_text("2 cracks")
    expect(page.locator(f"#crack-{number}")).to_have_count(0)


def test_a_number_stands_for_its_crack_with_every_tool_and_in_both_tiers(user):
    page = user.page
    page.evaluate(WATCH_TEXT)
    user.click("#zoom-fit")
    user.wait()
    places = page.evaluate("window.written")
    cracks, candidates = (page.locator(f"#{tier} td .plain").all_text_contents() for tier in ("cracks", "candidates"))
    assert set(places) == {*cracks, *(f"{number}?" for number in candidates)}

    page.mouse.click(*places[f"{candidates[1]}?"])
    expect(page.locator("#crack-tab")).to_have_text(f"Candidate {candidates[1]}")
    user.press("g")
    page.mouse.click(*places[cracks[1]])
    user.enter("0.5")
    expect(page.locator("#corrections")).to_contain_text(f"On crack {cracks[1]}")


def test_a_gauge_reading_accepts_the_candidate_that_it_aims_at(user):
    user.press("g")
    user.click(on_crack(THIN_CANDIDATE), off_px=(3, -8))
    user.enter("0.4")
    expect(user.page.locator("#cracks h3")).to_have_text("4 cracks")
    expect(user.page.locator("#candidates h3")).to_have_text("1 to check")


@pytest.mark.parametrize("user", ["tablet"], indirect=True)
def test_fingers_move_the_photo_and_a_pen_draws(user):
    page, course = user.page, [on_crack(LONE, x) for x in range(500, 3000, 150)]

    def touch(*frames):
        for kind, fingers in zip(["touchStart", "touchMove", "touchEnd"], [*frames, []], strict=True):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            user.devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def places():
        user.wait()
        return np.array([user.on_screen(point) for point in course])

    assert page.evaluate("document.documentElement.scrollWidth") == 820
    user.click("#tool-draw")
    before = places()
    touch([(300, 400), (500, 400)], [(320, 400), (480, 400)])
    assert places() == pytest.approx((400, 400) + (before - (400, 400)) * 0.8, abs=1)

    kinds = ["mousePressed", *["mouseMoved"] * (len(course) - 2), "mouseReleased"]
    for kind, (x, y) in zip(kinds, places().tolist(), strict=True):
        pen = {"type": kind, "x": x, "y": y + 3, "button": "left", "pointerType": "pen", "clickCount": 1}
        user.devtools.send("Input.dispatchMouseEvent", pen)
    user.expect_corrections("Drawn crack")

    before = places()
    touch([(300, 300)], [(360, 340)])
    assert places() == pytest.approx(before + np.array((60, 40)), abs=1)

    user.click("#toggle-list")
    expect(page.locator("#photos")).to_be_visible()
    user.click(course[-1])  # this only closes the drawer
    expect(page.locator("#photos")).to_be_hidden()
    expect(page.locator("#prompt-cancel")).to_be_hidden()
    user.expect_corrections("Drawn crack")
