"""Run mypy and import-linter on the package as it is installed.

Four folders at the root are installed as subpackages of `crackgauge`. Neither tool can follow that mapping, and links
do not survive a clone on Windows, so both check a copy that has the installed layout.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = ROOT / "pyproject.toml"
COPY = ROOT / ".package_cache"


def main() -> int:
    folders = tomllib.loads(SETTINGS.read_text(encoding="utf-8"))["tool"]["setuptools"]["package-dir"]
    homes = {package.replace(".", os.sep): folder for package, folder in folders.items()}
    shutil.rmtree(COPY / "crackgauge", ignore_errors=True)
    for copied, folder in homes.items():
        shutil.copytree(ROOT / folder, COPY / copied, ignore=shutil.ignore_patterns("__pycache__"))
    failed = False
    for tool in (["mypy", "--config-file", SETTINGS], ["lint-imports", "--no-logo", SETTINGS]):
        program = shutil.which(tool[0], path=Path(sys.executable).parent)
        checked = subprocess.run([program, *tool[1:]], cwd=COPY, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        for line in checked.stdout.splitlines():  # each finding names the file to edit, not its copy
            copied = max((path for path in homes if line.startswith(path + os.sep)), key=len, default=None)
            print(homes[copied] + line.removeprefix(copied) if copied else line)
        failed |= checked.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
