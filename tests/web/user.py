"""Drives the page in Chromium as a person does: by what is on the screen, a little off, and sometimes twice."""

import base64
import re
import time

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
ON_SCREEN = """async (points) => {
  const { camera, canvas } = await import("./stage.js");
  const { left, top } = canvas.getBoundingClientRect();
  return points.map((point) => camera.toScreen(point)).map(([x, y]) => [x + left, y + top]);
}"""
_DROP = """async (files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, content] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))], name));
  }
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
_IDLE = """async () => {
  const { state } = await import("./state.js");
  const isBusy = () => state.saving || state.uploads || (!state.photo?.error && canvas.ariaBusy !== "false");
  const deadline = performance.now() + 60000;
  do await new Promise((resume) => setTimeout(() => requestAnimationFrame(resume), 50));
  while (isBusy() && performance.now() < deadline);
  if (isBusy()) throw new Error("The page is still busy.");
}"""
_MIDDLE = """(selector) => {
  const element = document.querySelector(selector);
  element.scrollIntoView({ block: "nearest" });
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}"""
_DOUBLE_S, _PAUSE_MS = 0.2, 550


class User:
    """Uses a finger if the page has a touch screen, and otherwise the mouse."""

    def __init__(self, page, has_touch):
        self.page, self.has_touch, self.devtools = page, has_touch, page.context.new_cdp_session(page)

    def wait(self):
        """Wait until every edit is answered and the photo is sharp."""
        self.page.evaluate(_IDLE)

    def pause(self):
        """Wait for long enough that the same click or key again is a new one."""
        self.wait()
        self.page.wait_for_timeout(_PAUSE_MS)

    def on_screen(self, target, off_px=(0, 0)):
        """Return the place of a point of the photo, or of the middle of the element that a selector names."""
        if isinstance(target, str):
            self.wait()
            self.page.wait_for_selector(target)
            x, y = self.page.evaluate(_MIDDLE, target)
        else:
            ((x, y),) = self.page.evaluate(ON_SCREEN, [target])
        return x + off_px[0], y + off_px[1]

    def click(self, *targets, off_px=(0, 0)):
        for target in targets:
            self._press(*self.on_screen(target, off_px), time.time(), count=1)

    def double_click(self, target, off_px=(0, 0)):
        """Let the first half take full effect, which is the worst case. Time stamps make the two a quick pair."""
        (x, y), now = self.on_screen(target, off_px), time.time()
        self._press(x, y, now, count=1)
        self.wait()
        self._press(x + 2, y + 1, now + _DOUBLE_S, count=1)
        self.wait()

    def _press(self, x, y, timestamp, count):
        if self.has_touch:
            for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
                event = {"type": kind, "touchPoints": points, "timestamp": timestamp}
                self.devtools.send("Input.dispatchTouchEvent", event)
        else:
            for kind in ("mousePressed", "mouseReleased"):
                event = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": count, "timestamp": timestamp}
                self.devtools.send("Input.dispatchMouseEvent", event)

    def drag(self, points, release=True):
        """Drag the mouse through points of the photo."""
        first, *others = self.page.evaluate(ON_SCREEN, points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point)
        if release:
            self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def press_twice(self, key):
        """Press a key as `double_click` clicks."""
        now = time.time()
        for timestamp in (now, now + _DOUBLE_S):
            for kind in ("rawKeyDown", "keyUp"):
                self.devtools.send("Input.dispatchKeyEvent", {"type": kind, "key": key, "timestamp": timestamp})
            self.wait()

    def enter(self, text):
        """Type wherever the keys happen to go, and press Enter."""
        self.page.keyboard.type(text)
        self.press("Enter")
        self.wait()

    def drop(self, files):
        self.page.evaluate(_DROP, [[name, base64.b64encode(content).decode()] for name, content in files.items()])

    def listed(self, name):
        """Return the photo's row in the list."""
        return self.page.locator("#photo-list").get_by_title(name, exact=True)

    def go_to(self, name):
        self.listed(name).click()
        expect(self.page.locator("#summary h2")).to_have_text(name)
        self.wait()

    def set_pixel_size(self, text):
        self.click("#tool-scale", "#by-pixel")
        self.enter(text)

    def width_mm(self):
        expect(self.page.locator("#width")).to_contain_text("mm")
        return float(self.page.text_content("#width").split()[0])

    def expect_corrections(self, *titles):
        """Check the corrections that are listed, oldest first, by the start of their titles."""
        self.wait()
        listed = self.page.locator("#corrections li")
        expect(listed).to_have_text([re.compile(f"^{re.escape(title)}") for title in reversed(titles)])
