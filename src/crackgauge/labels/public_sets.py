"""The public data sets that `--data` accepts by name, with their licences and the people who made them."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from platformdirs import user_cache_path

from crackgauge.errors import DataError
from crackgauge.labels import decoding
from crackgauge.labels.pairing import read_folder
from crackgauge.labels.sample import Sample, ZipMember
from crackgauge.photos.folders import list_photos

_SCREENING = Path(__file__).with_name("scene_screening.csv")
_STREETS_IN_A_RUN = 12  # neighbouring photos show one place, so they must share a split


def data_root() -> Path:
    """Return the folder of the public sets: CRACKGAUGE_DATA, or else one in the user's cache."""
    return Path(os.environ.get("CRACKGAUGE_DATA") or user_cache_path("crackgauge") / "data")


def _read_decks(archive: Path) -> list[Sample]:
    photos = [member for member in ZipMember.all_in(archive) if member.name.endswith(".jpeg")]
    return [
        Sample(
            photo.name,
            photo.name,
            photo,
            ZipMember(archive, photo.name.replace(".jpeg", ".npy")),
            decoding.instance_stack,
        )
        for photo in photos
    ]


def _read_cfd(folder: Path) -> list[Sample]:
    samples = read_folder(folder, decoding.crackforest_mat, ".mat")
    return [sample for sample in samples if sample.parent != "042"]  # its label belongs to another photo


def _read_uav75(folder: Path) -> list[Sample]:
    samples = read_folder(folder, decoding.white_lines)
    return [replace(sample, parent=re.sub("[a-z]$", "", sample.parent), split=None) for sample in samples]


def read_patches(subfolder: str, folder: Path) -> list[Sample]:
    """Read one class's subfolder of a set whose labels are one class per patch. The samples have no pixel labels."""
    return [
        Sample(f"{subfolder}/{path.name}", path.stem.split("-")[0], path, None)
        for path in list_photos(folder / subfolder)
    ]


@cache
def screened_cracks() -> dict[str, list[tuple[int, int]]]:
    """Map each possibly cracked photo of `streets` and `spalls` to (x, y) points on any cracks that are certain.

    The list is model-labelled: a vision model judged the segmenter's two most confident detections in every photo.
    """
    points = defaultdict[str, list[tuple[int, int]]](list)
    for row in csv.DictReader(_SCREENING.read_text(encoding="utf-8").splitlines()):
        points[row["photo"]] += [(int(row["x"]), int(row["y"]))] if row["model_label"] == "crack" else []
    return dict(points)


def read_scenes(name: str, folder: Path) -> list[Sample]:
    """Read every photo of the public set `streets` or `spalls`, cracked or not, without pixel labels."""
    photos = list_photos(folder / "images" if name == "spalls" else folder)
    run = _STREETS_IN_A_RUN if name == "streets" else 1
    return [Sample(path.name, str(index // run), path, None) for index, path in enumerate(photos)]


def _read_crack_free_scenes(name: str, folder: Path) -> list[Sample]:
    return [scene for scene in read_scenes(name, folder) if f"{name}/{scene.name}" not in screened_cracks()]


@dataclass(frozen=True)
class PublicSet:
    """A data set that can be given by name, with its reader, its licence and the people who made it."""

    name: str
    reader: Callable[[Path], list[Sample]]
    licence: str
    credit: str
    suffix: str = ""

    @property
    def path(self) -> Path:
        """Where the set lies on this machine."""
        return data_root() / f"{self.name}{self.suffix}"

    def read(self) -> list[Sample]:
        """Return the set's samples, or raise a `DataError` that says where to put it."""
        if not self.path.exists():
            raise DataError(
                f"The set {self.name} is not at {self.path}. "
                "Put it there, or set CRACKGAUGE_DATA to the folder that holds it."
            )
        return self.reader(self.path)


_CC_BY = "CC BY 4.0 (read second-hand)"
_SDNET = "Maguire, Dorafshan and Thomas, 2018"
PUBLIC_SETS = {
    public.name: public
    for public in (
        PublicSet(
            "sdnet-decks",
            _read_decks,
            f"photos {_CC_BY}; masks MIT",
            f"{_SDNET}; masks by the authors of bridging-big-data/model-crack",
            ".zip",
        ),
        PublicSet(
            "crack-seg",
            partial(read_folder, decode_label=decoding.yolo_polygons, label_suffix=".txt"),
            "public domain (read second-hand)",
            "Roboflow Universe, university-bswxt/crack-bphdr",
        ),
        PublicSet("sdnet-walls", partial(read_patches, "UW"), _CC_BY, _SDNET),
        PublicSet("ccic", partial(read_patches, "Negative"), _CC_BY, "Özgenel, 2019"),
        PublicSet(
            "streets",
            partial(_read_crack_free_scenes, "streets"),
            _CC_BY,
            "Patrikakis, Kasnesis, Toumanidis and Tzitamidis, 2019",
        ),
        PublicSet("spalls", partial(_read_crack_free_scenes, "spalls"), _CC_BY, "Guo and Bao, 2025"),
        PublicSet(
            "deepcrack", read_folder, "non-commercial research and education", "Liu et al., Neurocomputing 338, 2019"
        ),
        PublicSet("cfd", _read_cfd, "non-commercial research", "Shi et al., IEEE T-ITS 17(12), 2016"),
        PublicSet("cracksight", read_folder, "none stated", "Amirkhani, Allili and Lapointe, IEEE T-ASE 22, 2025"),
        PublicSet("bridges", read_folder, "none stated", "the authors of EBILxCPSL/crack_detection"),
        PublicSet("uav75", _read_uav75, "GPL-3.0 repository", "Benz, Debus, Ha and Rodehorst, IVCNZ 2019"),
        PublicSet("crackseg9k", read_folder, "that of each of its ten sources", "Kulkarni et al., 2022"),
    )
}
# Reading one of these sets gives only its crack-free patches, which synthetic photos use as backgrounds.
CRACK_FREE_SETS = ("sdnet-walls", "ccic")
