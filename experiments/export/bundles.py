"""Opens, checks and extends model bundles (exported model folders) on disk. None of this needs torch."""

from pathlib import Path

from crackgauge.detection.bundle import SHIPPED, SPEC_FILE, Bundle
from crackgauge.detection.spec import RowRegressor
from crackgauge.errors import BundleError
from crackgauge.storage import fingerprint_bytes, fingerprint_file, write_bytes, write_json

SHIPPED_NAME = "shipped"


def open_bundle(name: str) -> Bundle:
    """Open a model bundle, given its folder, its bundle.json, or `shipped` for the one that comes with crackgauge.

    Write `./shipped` for a folder of that name.
    """
    path = SHIPPED if name == SHIPPED_NAME else Path(name)
    return Bundle(path.parent if path.name == SPEC_FILE else path)


def intact_file(bundle: Bundle, file: str) -> Path:
    """Return the path of a file in a model bundle. Raise `BundleError` if it is missing or fails its checksum."""
    path = bundle.folder / file
    if not path.is_file() or fingerprint_file(path) != bundle.spec.checksums.get(file):
        raise BundleError(f"{path} is missing or damaged. Copy the whole bundle again.")
    return path


def is_whole(folder: Path) -> bool:
    """Return whether the folder is a model bundle whose files all exist and match their checksums."""
    try:
        bundle = Bundle(folder)
        return all(intact_file(bundle, file) for file in bundle.spec.checksums)
    except BundleError:
        return False


def attach_regressor(folder: Path, graph: bytes, name: str, row_px: int, px_per_mm: float) -> None:
    """Add a regressor that predicts crack width from rows of the mask to a model bundle, replacing any earlier one.

    The method is that of paper 1 in docs/reproducing.md. The bundle stays valid even if this is interrupted.

    Args:
        folder: The bundle's folder.
        graph: The content of the regressor's ONNX file.
        name: The regressor's kind, such as `svr`.
        row_px: The length in pixels of the mask rows that the regressor takes.
        px_per_mm: The scale of the rows that it was trained on.
    """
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
