"""Finding the photos in a folder, naming them, and reporting the picture files that cannot be read."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from crackgauge.errors import PhotoError

HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".avif", ".webp", ".bmp", *HEIC_SUFFIXES}
FORMATS_READ = "JPEG, PNG, TIFF, HEIC, AVIF, WebP and BMP are read."
RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
}
_UNREAD_SUFFIXES = {
    *RAW_SUFFIXES,
    *(".apng", ".ecw", ".exr", ".fits", ".gif", ".hdr", ".insp", ".j2k", ".jp2", ".jpf", ".jpx", ".jxl", ".jxr"),
    *(".mpo", ".pbm", ".pcx", ".pgm", ".pnm", ".ppm", ".psb", ".psd", ".qoi", ".sid", ".tga", ".xcf"),
    *(".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"),
}
# A file that begins like a JPEG, PNG, TIFF, WebP, HEIC or AVIF is a picture whatever its name, unless it is a preview.
_PICTURE_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|RIFF....WEBP|....ftyp(hei|avi|mif)", re.S)
_PREVIEW_SUFFIXES = {".msk", ".ovr", ".thm"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_PAGE_NAME = re.compile(r"(.*) \(page ([1-9]\d{0,5})\)", re.S)


def natural_key(name: str | Path) -> list[str | int]:
    """Return a sort key that puts IMG_2 before IMG_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name).lower()))]


def name_key(name: str) -> str:
    """Return a key that is equal for two names which Windows or macOS would treat as the same file."""
    return unicodedata.normalize("NFC", name).casefold()


def page_name(name: str, number: int) -> str:
    """Return the name of one page of a TIFF: `scan.tif` for the first, then `scan.tif (page 2)` and so on."""
    return name if number == 1 else f"{name} (page {number})"


def page_number(name: str) -> int:
    """Return the page that a name from `page_name` refers to, which is 1 for an ordinary photo."""
    return int(found[2]) if (found := _PAGE_NAME.fullmatch(name)) else 1


def without_page(name: str) -> str:
    """Return the name of the file that a name from `page_name` refers to."""
    return found[1] if (found := _PAGE_NAME.fullmatch(name)) else name


def is_system_file(name: str) -> bool:
    """Return whether a file or folder is hidden, or belongs to the operating system."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def list_photos(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """Return the photos at any depth below `folder` in natural order, except in subfolders for which `skip` is true."""
    return sorted((path for path in _files(folder, skip) if path.suffix.lower() in PHOTO_SUFFIXES), key=natural_key)


def passed_over(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """Return the pictures and videos that `list_photos` leaves out, such as camera raw files."""
    return sorted(filter(_is_unread_picture, _files(folder, skip)), key=natural_key)


def passed_over_warning(names: Sequence[str]) -> str:
    """Return a warning that these files, found by `passed_over`, were not measured because of their format."""
    subject = "This file was" if len(names) == 1 else f"These {len(names)} files were"
    return f"{subject} not measured: {', '.join(names)}. Only files named as {FORMATS_READ}"


def _files(folder: Path, skip: Callable[[Path], bool]) -> Iterable[Path]:
    for parent, folders, files in os.walk(folder, onerror=_refuse_locked):
        folders[:] = [name for name in folders if not is_system_file(name) and not skip(Path(parent, name))]
        yield from (Path(parent, name) for name in files if not is_system_file(name))


def _refuse_locked(error: OSError) -> None:
    """Raise a `PhotoError` for a folder without read permission, whose photos would otherwise be skipped silently."""
    if isinstance(error, PermissionError):
        raise PhotoError(f"The folder {error.filename} cannot be read. Get access to it, or name the other folders.")


def _is_unread_picture(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in PHOTO_SUFFIXES or suffix in _PREVIEW_SUFFIXES:
        return False
    if suffix not in _UNREAD_SUFFIXES and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_PICTURE_SIGNATURE.match(file.read(16)))
    return suffix in _UNREAD_SUFFIXES
