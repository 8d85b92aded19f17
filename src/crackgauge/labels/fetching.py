"""Downloads the public sets. Only files with a known checksum are kept, so an archive cannot choose what is written."""

import http.client
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from rich.progress import DownloadColumn, Progress

from crackgauge.errors import DataError, PhotoError
from crackgauge.labels.public_sets import PUBLIC_SETS, data_root
from crackgauge.photos.pixels import decode_rgb
from crackgauge.progress import console
from crackgauge.storage import atomic_file, atomic_folder, fingerprint, fingerprint_bytes, read_json, write_bytes

CHECKSUMS = Path(__file__).with_name("checksums.json")
MAX_DOWNLOAD_BYTES, MAX_MEMBER_BYTES = 20_000_000_000, 50_000_000
_TIMEOUT_S, _CHUNK_BYTES = 60, 1 << 20
File = tuple[str, bytes]  # a name without folders, and the content


def checksum(name: str, content: bytes) -> str:
    """Hash a file's name and content. A PNG is hashed by its pixels, which survive recompression."""
    if name.lower().endswith(".png"):
        pixels = decode_rgb(content, name)
        return fingerprint(name, pixels.shape, fingerprint_bytes(pixels.tobytes()))
    return fingerprint(name, fingerprint_bytes(content))


def known_files(name: str) -> dict[str, str]:
    """Map the checksum of each file of a public set to the subfolder that the file belongs in."""
    folders: dict[str, str] = read_json(CHECKSUMS).get(name, {})
    return {digest: folder for folder, digests in folders.items() for digest in digests.split()}


def _download(url: str, file: IO[bytes]) -> None:
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_S) as answer,
            Progress(*Progress.get_default_columns(), DownloadColumn(), console=console) as progress,
        ):
            task = progress.add_task("Downloading", total=answer.length)
            while chunk := answer.read(_CHUNK_BYTES):
                if file.tell() + len(chunk) + (answer.length or 0) > MAX_DOWNLOAD_BYTES:
                    raise DataError(f"{url} is over {MAX_DOWNLOAD_BYTES // 10**9} GB, which no set is.")
                progress.advance(task, file.write(chunk))
            if answer.length:
                raise http.client.HTTPException("the connection broke off")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DataError(
            f"{url} could not be downloaded ({error}). Try again, or download it yourself and give it with --from."
        ) from None


def _unzipped(file: IO[bytes], origin: str) -> Iterator[File]:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if not member.is_dir() and member.file_size <= MAX_MEMBER_BYTES:
                    with archive.open(member) as opened:
                        name = PurePosixPath(member.filename.replace("\\", "/")).name
                        yield name, opened.read(MAX_MEMBER_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(
            f"{origin} is not a whole ZIP file ({error}). Download it again, or unpack it and give the folder."
        ) from None


def files_in(path: Path) -> Iterator[File]:
    """Yield the name and content of each file in a folder or a ZIP file, at any depth."""
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.is_file() and file.stat().st_size <= MAX_MEMBER_BYTES)
        yield from ((file.name, file.read_bytes()) for file in files)
    elif path.is_file():
        with path.open("rb") as file:
            yield from _unzipped(file, str(path))
    else:
        raise DataError(f"{path} is not there. --from takes a ZIP file, a folder or an http(s) address.")


def _verified(files: Iterable[File], known: Mapping[str, str], origin: str) -> Iterator[File]:
    """Yield each file whose checksum is in `known` once, under its path in the set. Raise if any is missing."""
    missing = dict(known)
    for name, content in files:
        try:
            folder = missing.pop(checksum(name, content), None)
        except PhotoError:
            continue
        if folder is not None:
            yield str(PurePosixPath(folder, name)), content
    if missing:
        raise DataError(
            f"{len(missing)} of the set's {len(known)} files are missing from {origin} or fail their checksums. "
            "It is another version, or damaged."
        )


def verify(path: Path, known: Mapping[str, str]) -> None:
    """Raise a DataError unless a folder or ZIP file holds a file for every checksum in `known`."""
    for _ in _verified(files_in(path), known, str(path)):
        pass


@contextmanager
def _files_at(origin: str, scratch: Path) -> Iterator[Iterator[File]]:
    if not origin.lower().startswith(("http://", "https://")):
        yield files_in(Path(origin))
        return
    with tempfile.TemporaryFile(dir=scratch) as file:
        _download(origin, file)
        yield _unzipped(file, origin)


def fetch(origin: str, target: Path, known: Mapping[str, str]) -> None:
    """Copy a public set's files that pass their checksums into a new folder or ZIP file, created atomically.

    Args:
        origin: An http(s) address, a ZIP file or a folder.
        target: The folder or ZIP file to create.
        known: The set's files, from `known_files`.
    """
    with ExitStack() as opened:
        target.parent.mkdir(parents=True, exist_ok=True)
        files = _verified(opened.enter_context(_files_at(origin, target.parent)), known, origin)
        if target.suffix == ".zip":
            file = opened.enter_context(atomic_file(target))
            archive = opened.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            for name, content in files:
                archive.writestr(name, content)
        else:
            folder = opened.enter_context(atomic_folder(target))
            for name, content in files:
                write_bytes(folder / name, content)


PROFILES = "width-profiles"


@dataclass(frozen=True)
class Upstream:
    """Where a public set can be downloaded."""

    name: str
    url: str | None = None
    by_hand: str | None = None  # what to download, if a person has to do it

    @property
    def path(self) -> Path:
        """Where the set is stored on this computer."""
        return data_root() / PROFILES if self.name == PROFILES else PUBLIC_SETS[self.name].path

    @property
    def terms(self) -> tuple[str, str]:
        """The set's licence and the credit to its makers, as two strings."""
        if self.name == PROFILES:
            return "GPL-3.0 repository", "Benz and Rodehorst, MVA 2021"
        return PUBLIC_SETS[self.name].licence, PUBLIC_SETS[self.name].credit


def _snapshot(repository: str, commit: str) -> str:
    return f"https://github.com/{repository}/archive/{commit}.zip"


UPSTREAMS = {
    upstream.name: upstream
    for upstream in (
        Upstream(
            "deepcrack",
            "https://github.com/yhlleo/DeepCrack/raw/8202a60701068645c883ed68b95fd3f30914d90c/dataset/DeepCrack.zip",
        ),
        Upstream("cfd", _snapshot("cuilimeng/CrackForest-dataset", "ed57c2d96754e6c7d105805cd29aeeb3a799f267")),
        Upstream(
            "cracksight",
            _snapshot("DariushAmirkhani/ConcreteCrackSegmentation", "1ced2a1788c22569bf82511bc0ee754a89db56b7"),
        ),
        Upstream("uav75", _snapshot("ben-z-original/uav75", "eb552d046fe50b3325e89644aa9ae75e7bc7cbcc")),
        Upstream("sdnet-decks", _snapshot("bridging-big-data/model-crack", "f2c3f50f4c38c4e1a1c860aa3148fda28f5bf405")),
        Upstream("crack-seg", "https://ultralytics.com/assets/crack-seg.zip"),
        Upstream(PROFILES, _snapshot("ben-z-original/widthestimation", "87c494b4fd365c29565f50b142305cfe872c78c6")),
        Upstream("streets", _snapshot("dinhdung6/Yolo-graffiti-detection", "94481203ec1abb7ab80e0b115e549f6725f975d3")),
        Upstream(
            "spalls",
            _snapshot(
                "atlan-antillia/TensorFlow-FlexUNet-Image-Segmentation-High-Resolution-Concrete-Damage",
                "9b37a0931c21b31bbc58d34c40b0682efc557015",
            ),
        ),
        Upstream("bridges", _snapshot("EBILxCPSL/crack_detection", "0b52c410f926b294eab3e80f52b61517c7bc0d5a")),
        Upstream("sdnet-walls", by_hand="SDNET2018 from https://doi.org/10.15142/T3TD19"),
        Upstream("ccic", by_hand="the archive at https://doi.org/10.17632/5y9wdsg2zt.2"),
        Upstream("crackseg9k", by_hand="CrackSeg9k (Kulkarni et al., 2022) from its authors"),
    )
}
