"""Candidates are listed apart, drawn apart and head nothing, until one click or key decides each."""

import pytest

from crackgauge.photos.pixels import decode_rgb
from tests.web.inspection import MAIN, WIDE_CANDIDATE, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def white_share(user, row):
    """Return the share of a line's length that is drawn in white."""
    (left, y), (right, _) = (map(round, user.on_screen([x, row])) for x in (300, 3700))
    rgb = decode_rgb(user.page.screenshot(), "page.png")[y - 8 : y + 8, left:right].astype(int)
    return (rgb.min(axis=2) > 230).any(axis=0).mean()


def test_a_severe_candidate_heads_nothing_until_it_is_accepted(user):
    page, listed = user.page, user.page.locator("#photo-list li").first
    expect(page.locator("#summary .result")).to_have_text("CS2borderline2 to check")
    expect(listed).to_contain_text("2 to check")
    expect(listed).to_contain_text("0.")
    expect(page.locator("#candidates .chip")).to_have_count(0)
    assert 0.2 < white_share(user, WIDE_CANDIDATE) < 0.8 and white_share(user, MAIN) < 0.05

    user.click(on_crack(WIDE_CANDIDATE), off_px=(0, 7))
    assert user.width_mm() == pytest.approx(1.8, abs=0.25)
    user.click("#accept-crack")
    expect(page.locator("#summary .result .chip")).to_have_text("CS3")
    expect(listed).to_contain_text("CS31 to check")
    user.press("Escape", "0")
    user.wait()
    assert white_share(user, WIDE_CANDIDATE) < 0.05

    user.click("#candidates .decision.close")
    expect(page.locator("#candidates")).to_be_hidden()
    user.expect_corrections("Accepted", "Rejected")


def test_the_keys_go_from_one_candidate_to_the_next(user):
    page = user.page
    first, second = page.locator("#candidates td .plain").all_text_contents()
    user.press("ArrowDown", "a")  # a graded crack needs no accepting
    user.press("n")
    expect(page.locator("#crack-tab")).to_have_text(f"Candidate {first}")
    user.press("Delete")
    expect(page.locator("#crack-tab")).to_have_text(f"Candidate {second}")
    user.press("a")
    expect(page.locator("#crack-tab")).to_have_text(f"Crack {second}")
    user.expect_corrections("Rejected", "Accepted")
    user.press("Control+z")
    expect(page.locator("#candidates h3")).to_have_text("1 to check")
