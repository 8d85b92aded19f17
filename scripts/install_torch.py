"""Install the torch build that this machine's NVIDIA cards need, if the default one will not do.

`make install` runs this before anything else is installed, so it uses the standard library alone.
"""

import argparse
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

INDEX = "https://download.pytorch.org/whl"
PACKAGES = ("torch", "torchvision")
NVIDIA_SMI_TIMEOUT_S = 60


@dataclass(frozen=True)
class Card:
    capability: float
    driver: int | None = None  # major version


@dataclass(frozen=True)
class Build:
    tag: str
    oldest_card: float
    newest_card: float
    oldest_driver: int

    def supports(self, card: Card) -> bool:
        driver_will_do = card.driver is None or card.driver >= self.oldest_driver
        return driver_will_do and self.oldest_card <= card.capability <= self.newest_card


# The cards are those in torch.cuda.PYTORCH_RELEASES_CODE_CC: look there again when the pinned torch changes.
DEFAULT_BUILD = Build("cu130", oldest_card=7.5, newest_card=float("inf"), oldest_driver=580)
BUILDS = (DEFAULT_BUILD, Build("cu126", oldest_card=5.0, newest_card=9.0, oldest_driver=525))


def find_cards() -> list[Card]:
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    query = [program, "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=NVIDIA_SMI_TIMEOUT_S).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        answer = str(error)
    cards = [Card(float(cap), int(driver)) for cap, driver in re.findall(r"^(\d+\.\d+), *(\d+)", answer, re.MULTILINE)]
    if not cards:
        print(f"nvidia-smi describes no card: {answer.strip()}", file=sys.stderr)
    return cards


def choose_build(cards: list[Card]) -> Build | None:
    """The build to take from PyTorch's own index, or None to leave torch to the ordinary install."""
    if not cards:
        print("No NVIDIA card found: keeping the default torch. To install for another machine, pass --capability.")
        return None
    build = next((build for build in BUILDS if all(map(build.supports, cards))), None)
    if build is None:
        needs = "; ".join(
            f"{b.tag} takes cards from {b.oldest_card} and drivers from {b.oldest_driver}" for b in BUILDS
        )
        found = ", ".join(f"compute capability {card.capability} (driver {card.driver or 'unknown'})" for card in cards)
        print(
            f"No one torch build supports {found}: keeping the default, which still trains on the CPU. {needs}. "
            "Update the driver, or pass the --capability of the card that you will train on.",
            file=sys.stderr,
        )
        return None
    if build is DEFAULT_BUILD and sys.platform != "win32":  # the default wheel for Windows has no CUDA
        print("The default torch supports this machine's cards.")
        return None
    return build


def pinned_version(package: str, constraints: Path) -> str:
    text = constraints.read_text(encoding="utf-8") if constraints.is_file() else ""
    pin = re.search(rf"^{package}\s*==\s*([\w.]+)", text, re.MULTILINE | re.IGNORECASE)
    if pin is None:
        sys.exit(f"{constraints} pins no version of {package}. Add a line {package}==VERSION.")
    return pin[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capability", type=float, help="of a card elsewhere, as on a login node: 7.0 for a V100")
    parser.add_argument("--constraints", type=Path, default=Path(__file__).resolve().parents[1] / "constraints.txt")
    arguments = parser.parse_args()
    build = choose_build(find_cards() if arguments.capability is None else [Card(arguments.capability)])
    if build is None:
        return 0
    # With the tag in the version, pip replaces another build of the same release.
    pins = [f"{package}=={pinned_version(package, arguments.constraints)}+{build.tag}" for package in PACKAGES]
    print(f"Installing {' and '.join(pins)}.", flush=True)
    return subprocess.call([sys.executable, "-m", "pip", "install", *pins, "--index-url", f"{INDEX}/{build.tag}"])


if __name__ == "__main__":
    sys.exit(main())
