"""Runs the reproduction and the benchmark study, and copies their tables and pictures into the manual.

CRACKGAUGE_DATA=FOLDER python docs/make_results.py RUNS

Finished runs in RUNS are not repeated. A page shows the table NAME between `<!-- table NAME -->` and `<!-- end -->`.
It needs `make install`, the `yolo` extra, and chromium on PATH.
"""

import re
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
CRACKGAUGE = str(Path(sys.executable).with_name("crackgauge"))
MARKED = re.compile(r"(<!-- table (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
PORT = 5077


def table_rows(runs: Path, name: str) -> str:
    """The Markdown table alone, without its padding. The manual's own text takes the place of its title and notes."""
    lines = (runs / "tables" / f"{name}.md").read_text("utf-8").split("\n\n")[1]
    return re.sub("-{4,}", "---", re.sub(" {2,}", " ", lines)) + "\n"


def copy_tables(runs: Path) -> None:
    for page in DOCS.glob("*.md"):
        text = page.read_text("utf-8")
        page.write_text(MARKED.sub(lambda found: found[1] + table_rows(runs, found[2]) + found[3], text), "utf-8")
    shutil.copy(runs / "tables/paper2-effects.png", DOCS / "pictures/fourth-channel.png")


def photograph_mlflow(runs: Path) -> None:
    command = [CRACKGAUGE, "mlflow-ui", "--out", str(runs), "--port", str(PORT)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            for _ in range(120):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{PORT}/health"):
                    break
                time.sleep(1)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1900, "height": 760})
            page.goto(link)
            page.get_by_text("test/f1").first.wait_for(timeout=120_000)
            page.get_by_role("button", name="Close", exact=True).last.click()  # a side panel that hides the scores
            page.wait_for_timeout(3000)
            page.screenshot(path=DOCS / "pictures/mlflow.png")
        finally:
            server.terminate()


if __name__ == "__main__":
    runs = Path(sys.argv[1])
    reproduce = ["reproduce", "--budget", "cpu", "--seeds", "3", "--set", "export=false"]
    for arguments in (reproduce, ["study", str(DOCS.parent / "experiments/studies/benchmark.yaml")]):
        subprocess.run([CRACKGAUGE, *arguments, "--out", str(runs)], check=True)
    copy_tables(runs)
    photograph_mlflow(runs)
