"""A bundle as a user names it. Needs no torch."""

from pathlib import Path

from crackgauge.detection.bundle import SHIPPED, SPEC_FILE, Bundle
from crackgauge.detection.spec import RowRegressor
from crackgauge.errors import BundleError
from crackgauge.storage import fingerprint_bytes, fingerprint_file, write_bytes, write_json

SHIPPED_NAME = "shipped"


def open_bundle(name: str) -> Bundle:
    """`shipped`, a bundle's folder, or its bundle.json. `./shipped` means a folder."""
    path = SHIPPED if name == SHIPPED_NAME else Path(name)
    return Bundle(path.parent if path.name == SPEC_FILE else path)


def intact_file(bundle: Bundle, file: str) -> Path:
    path = bundle.folder / file
    if not path.is_file() or fingerprint_file(path) != bundle.spec.checksums.get(file):
        raise BundleError(f"{path} is missing or damaged. Copy the whole bundle again.")
    return path


def is_whole(folder: Path) -> bool:
    try:
        bundle = Bundle(folder)
        return all(intact_file(bundle, file) for file in bundle.spec.checksums)
    except BundleError:
        return False


def attach_regressor(folder: Path, graph: bytes, name: str, row_px: int, px_per_mm: float) -> None:
    """Adds paper 1's regressor to a bundle, in place of any that it has. The bundle is whole at every moment."""
    spec, checksum = Bundle(folder).spec, fingerprint_bytes(graph)
    file = f"regressor-{checksum[:8]}.onnx"
    stale = {spec.regressor.file} - {file} if spec.regressor else set()
    checksums = {kept: value for kept, value in spec.checksums.items() if kept not in stale} | {file: checksum}
    regressor = RowRegressor(file=file, name=name, row_px=row_px, px_per_mm=px_per_mm)
    write_bytes(folder / file, graph)
    write_json(
        folder / SPEC_FILE, spec.model_copy(update={"regressor": regressor, "checksums": checksums}).model_dump()
    )
    for old in stale:
        (folder / old).unlink()
