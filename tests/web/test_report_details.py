"""The dialog for the details of the report."""

import pytest

from crackgauge.pipeline.inspection import change_details, read_details
from tests.outputs.reading import words


@pytest.mark.slow
def test_details_typed_on_the_page_reach_the_report_and_survive_a_mistake(user, measured):
    from playwright.sync_api import expect

    page = user.page
    page.click("#show-report-details")
    page.fill("#detail-structure", "Mill <b>Road")
    page.fill("#detail-inspected_on", "2026-05-03")
    page.fill("#detail-temperature", "mild")
    page.click("#save-report-details")
    expect(page.locator("#report-details-error")).to_contain_text("'mild' cannot be read")
    page.keyboard.press("Escape")
    page.click("#show-report-details")
    expect(page.locator("#detail-structure")).to_have_value("Mill <b>Road")

    change_details(measured, {"client": "Set meanwhile"})
    page.fill("#detail-temperature", "12,5")
    page.keyboard.press("Enter")
    expect(page.locator("#report-details")).to_be_hidden()
    assert read_details(measured).temperature_c == 12.5
    page.click("#show-exports")
    with page.expect_download() as started:
        page.click("#export-report")
    text = words(started.value.path().read_text("utf-8"))
    assert "Structure Mill <b>Road Client Set meanwhile Inspected 3 May 2026 Temperature 12.5 °C" in text
