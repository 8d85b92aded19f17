"""The engineer's last word on the page: selecting, joining, splitting, hiding, assessing, outlining and naming."""

import pytest

from tests.web.inspection import DECK_B, LONE, MAIN, NEIGHBOUR, THIN_CANDIDATE, measure_inspection, on_crack

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<img src=x onerror=alert(1)> &amp;"


def test_cracks_are_selected_joined_split_hidden_and_rejected_together(user):
    page, heading = user.page, user.page.locator("#cracks h3")
    user.press("v")
    user.drag([[10, MAIN - 200], [2000, 700], [3990, NEIGHBOUR + 200]])
    expect(page.locator("#prompt-text")).to_have_text("2 selected")
    user.press("j")
    expect(heading).to_have_text("2 cracks")
    user.press("k")
    user.click(on_crack(LONE))
    expect(heading).to_have_text("3 cracks")
    user.expect_corrections("Joined", "Split")

    user.press("v")
    user.click("#by-lasso")
    user.drag([[1900, 1100], [3990, 1100], [3990, 2800], [10, 2800], [10, 2200], [1900, 2200]])
    expect(page.locator("#lists tr.selected")).to_have_count(3)
    user.click("#candidates tr.selected")
    user.press("Delete")
    user.expect_corrections("Joined", "Split", "Rejected cracks")
    user.press("Control+z")
    expect(heading).to_have_text("3 cracks")

    user.press("Escape", "f")
    page.fill("#hide-width", "3")
    expect(page.locator("#hidden-count")).to_contain_text("still in the results: 2 candidates")
    expect(page.locator("#summary .result")).to_contain_text("2 to check")
    user.click("#tool-measure", on_crack(THIN_CANDIDATE))
    expect(page.locator("#prompt-error")).to_contain_text("No crack")
    user.click("#reject-hidden")
    user.expect_corrections("Joined", "Split", "Rejected cracks")
    expect(page.locator("#summary .result")).to_have_text("CS2")


@pytest.mark.parametrize("user", ["tablet"], indirect=True)
def test_a_crack_is_assessed_a_spall_outlined_and_a_point_named_by_touch(user):
    page = user.page
    user.click(on_crack(LONE), "#assess-crack")
    measured = page.locator("#cracks tbody tr").last.locator("td").nth(1).text_content()
    page.get_by_label("Note").fill(MARKUP)
    page.get_by_label("Greatest width").fill("0,15")
    page.locator("#assessing select").select_option("CS4")
    user.click("#save-assessment")
    expect(page.locator("#reason-field input")).to_be_focused()
    user.enter("Shear")
    expect(page.locator("#assessment")).to_contain_text(f"0.15 mm, CS4Measured{measured}")
    expect(page.locator("#assessment")).to_contain_text(MARKUP)
    expect(page.locator("#summary .result")).to_contain_text("CS4measured: CS2")
    user.click("#undo", "#redo")
    user.expect_corrections("Set to 0.15 mm, CS4")

    user.click("#tool-spall", "#by-rust", [500, 1500], [1500, 1500], [1500, 1700], [500, 1700], "#prompt-done")
    user.click("#tool-point", on_crack(LONE, 3000))
    expect(page.locator("#point-name")).to_have_value("P1")
    user.enter("North <b>")
    user.expect_corrections("Set to", "Rust", "Point North <b>")
    area = page.locator("#facts dd").first.text_content()
    assert float(area.split()[1].replace(",", "")) == pytest.approx(2000, rel=0.05) and area.endswith("mm²")


def test_a_crack_on_the_map_leads_to_its_photo_where_a_correction_updates_the_map(visit, serve, tmp_path):
    from tests.web.user import TABLET

    user = visit(serve(measure_inspection(tmp_path, {DECK_B: MAIN})), TABLET)
    page, cracks = user.page, user.page.locator("#drawing .map-crack")
    user.click("#show-map")
    expect(cracks).to_have_count(2)
    expect(page.locator("#map-notice")).to_be_hidden()
    expect(page.locator("#quantities tr").last).to_contain_text("All0.12")
    user.press("Delete", "r", "+")
    with page.expect_download() as download:
        user.click("#download-face")
    assert download.value.suggested_filename.endswith(".zip")

    user.click('#drawing .map-crack[data-photo-crack="2"]', off_px=(0, 4))
    expect(page.locator("#crack-tab")).to_have_text("Crack 2")
    expect(page.locator("#reviewed")).to_have_text("Mark as reviewed")
    user.click("#reject-crack", "#show-map")
    expect(cracks).to_have_count(1)
    expect(page.locator("#quantities tr").last).to_contain_text("All0.06")
