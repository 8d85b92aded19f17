"""Label files that are damaged, or past a limit."""

import pytest

from crackgauge.errors import DataError
from crackgauge.labels.formats import entries
from tests.labels.label_files import (
    CRACKS,
    HEIGHT,
    TRUTH,
    WIDTH,
    labels,
    mask_folder,
    photo,
    put,
    write_coco,
    write_cvat,
    write_labelme,
    write_masks,
    write_studio,
    written,
)


@pytest.mark.parametrize("write", [write_masks, write_coco, write_labelme, write_cvat, write_studio])
def test_a_cut_off_label_file_is_an_error(tmp_path, write):
    written(tmp_path, write, {"a.png": {"crack": CRACKS}})
    (path,) = (path for path in tmp_path.rglob("*.*") if path != tmp_path / "images/a.png")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DataError, match=r"cannot be read|cut off"):
        labels(tmp_path)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ([[0, 0, 1e9, 0, 1e9, 1e9]], "outlines run for over"),
        ([[0, 0, 5, 5, 9]], "cannot be read"),
        ([[0, 0, 5, 5, 9, float("nan")]], "finite"),
        ({"size": [HEIGHT, WIDTH], "counts": [0, 10**15]}, "runs cover"),
        ({"size": [HEIGHT, WIDTH], "counts": "a2"}, "runs cover"),
        ({"size": [10**6, 10**6], "counts": [10**12]}, "over 400 megapixels"),
    ],
)
def test_a_broken_or_boundless_shape_is_refused(tmp_path, outline, message):
    written(tmp_path, lambda *to: write_coco(*to, lambda _: outline), {"a.png": {"crack": CRACKS}})
    with pytest.raises(DataError, match=message):
        labels(tmp_path)


def test_a_label_file_past_the_limit_is_refused_unread(tmp_path):
    put(tmp_path / "a.png", photo())
    with (tmp_path / "export.json").open("wb") as file:
        file.truncate(entries.MAX_LABEL_FILE_BYTES + 1)
    with pytest.raises(DataError, match="over 500 MB"):
        labels(tmp_path)


def test_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("crackgauge.labels.layout.MAX_FILES", 3)
    with pytest.raises(DataError, match="over 3 files"):
        labels(mask_folder(tmp_path, TRUTH, TRUTH))


def test_nesting_and_entities_without_end_are_refused(tmp_path):
    put(tmp_path / "a.png", photo())
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    put(tmp_path / "a.xml", f'<!DOCTYPE annotations [<!ENTITY e0 "crack">{entities}]><annotations>&e10;</annotations>')
    put(tmp_path / "a.json", "[" * 100_000)
    with pytest.raises(DataError, match=r"(?s)a\.json cannot be read.*a\.xml cannot be read"):
        labels(tmp_path)
