"""The main flow and the printed report in Firefox, driven by Selenium."""

import base64
import shutil

import numpy as np
import pytest

from tests.web.inspection import DECK_A, LONE, MAIN, on_crack

FIREFOX, GECKODRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="needs Firefox and geckodriver"),
]
webdriver = pytest.importorskip("selenium.webdriver")

# Selenium's scripts do not share the page's modules, so a new camera gives a point's place at the opening zoom.
ON_SCREEN = """return import("./camera.js").then(({ Camera }) => {
  const { left, top, width, height } = document.getElementById("canvas").getBoundingClientRect();
  const camera = Object.assign(new Camera(() => {}), { screen: [width, height] });
  camera.show([4000, 3000]);
  const [x, y] = camera.toScreen(arguments[0]);
  return [Math.round(x + left), Math.round(y + top)];
})"""
NOTE_ERRORS = """window.errors = [];
for (const type of ["error", "unhandledrejection"]) {
  addEventListener(type, (event) => errors.push(String(event.message ?? event.reason)));
}"""


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("-headless")
    offline = {"network.dns.disabled": True, "network.proxy.type": 0}
    downloads = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    for name, value in (offline | downloads | {"ui.prefersReducedMotion": 1}).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as driver:
        driver.set_window_size(1280, 885)
        yield driver


def test_a_photo_is_reviewed_and_its_report_is_printed(serve, measured, firefox, tmp_path):
    import pypdfium2
    from selenium.webdriver.support.wait import WebDriverWait

    until, keys = WebDriverWait(firefox, 60, poll_frequency=0.1).until, webdriver.Keys

    def expect(selector, text):
        read = "return document.querySelector(arguments[0])?.textContent ?? ''"
        until(lambda _: text in firefox.execute_script(read, selector), f"{selector} lacks {text!r}")

    def press(*typed):
        webdriver.ActionChains(firefox, duration=0).send_keys(*typed).perform()

    def drag(*points):
        """Press 5 px below the first point of the photo, and release below the last."""
        actions = webdriver.ActionChains(firefox, duration=0)
        mouse = actions.w3c_actions.pointer_action
        for index, point in enumerate(points):
            x, y = firefox.execute_script(ON_SCREEN, point)
            mouse.move_to_location(x, y + 5)
            if index == 0:
                mouse.pointer_down()
        mouse.pointer_up()
        actions.perform()

    firefox.get(serve(measured))
    firefox.execute_script(NOTE_ERRORS)
    until(lambda _: firefox.find_element("id", "reviewed").is_enabled())
    press("s")
    drag([500, 300])
    drag([3500, 300])
    press("600", keys.ENTER)
    expect("#facts", "600 mm apart")
    drag(on_crack(MAIN, 1000))
    expect("#width", "1.")
    press("x")
    drag(on_crack(LONE))
    expect("#cracks h3", "2 cracks")
    press("d")
    drag(*(on_crack(LONE, x) for x in range(500, 3500, 300)))
    expect("#cracks", "manual")
    press("g")
    drag(on_crack(MAIN))
    press("1.75")
    drag([1000, 2200], [1200, 2200])
    press(keys.BACKSPACE, keys.ENTER)
    expect("#corrections", "Hand gauge: 1.70 mm")
    press("m", "n", "a")
    expect("#candidates h3", "1 to check")
    webdriver.ActionChains(firefox).double_click(firefox.find_element("id", "reviewed")).perform()
    expect("#summary h2", DECK_A)

    firefox.find_element("id", "show-exports").click()
    firefox.find_element("id", "export-report").click()
    report = tmp_path / "report.html"
    until(lambda _: report.exists() and report.read_bytes().rstrip().endswith(b"</html>"))
    expect("#reviewed-count", "1 of 4")
    assert firefox.execute_script("return errors") == []

    firefox.get(report.as_uri())
    (pdf := tmp_path / "report.pdf").write_bytes(base64.b64decode(firefox.print_page()))
    with pypdfium2.PdfDocument(pdf) as document:
        texts = [page.get_textpage().get_text_bounded() for page in document]
        inks = [(np.asarray(page.render(scale=0.5).to_pil().convert("L")) < 200).mean() for page in document]
    assert all(text.strip() for text in texts) and all(words in " ".join(texts) for words in (DECK_A, "CS3", "1.70"))
    assert max(inks) > 0.15  # a page with a photo on it
