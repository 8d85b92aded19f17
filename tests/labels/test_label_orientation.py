"""Labels on photos that EXIF turns, or that have another size."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from crackgauge.errors import DataError
from crackgauge.labels.decoding import CRACK
from tests.labels.label_files import (
    CRACKS,
    HEIGHT,
    SHAPE_WRITERS,
    TRUTH,
    WIDTH,
    labels,
    photo,
    put,
    write_coco,
    write_cvat,
    write_labelme,
    write_masks,
    write_studio_brush,
    written,
)


def save_turned(path, stored, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(stored).save(path, exif=exif)
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("write", [write_masks, *SHAPE_WRITERS])
@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
def test_labels_land_on_the_cracks_of_a_turned_photo(tmp_path, orientation, write, drawn_on):
    stored = photo()
    if drawn_on == "upright":
        stored = save_turned(tmp_path / ".undone.png", stored, {6: 8, 8: 6}.get(orientation, orientation))
    upright = save_turned(tmp_path / "images/a.png", stored, orientation)
    write(tmp_path, {"a.png": {"crack": CRACKS}})
    assert np.array_equal(labels(tmp_path)[0] == CRACK, upright[..., 0] < 120)


def test_label_studios_coco_states_the_stored_size_but_means_the_upright_photo(tmp_path):
    save_turned(tmp_path / "images/a.png", np.full((WIDTH, HEIGHT, 3), 150, np.uint8), 6)
    write_coco(tmp_path, {"a.png": {"crack": CRACKS}}, size=(HEIGHT, WIDTH), info={"contributor": "Label Studio"})
    assert np.array_equal(labels(tmp_path)[0], TRUTH)


@pytest.mark.parametrize("write", [write_masks, write_coco, write_labelme, write_cvat, write_studio_brush])
def test_a_label_for_a_photo_of_another_size_is_refused(tmp_path, write):
    put(written(tmp_path, write, {"a.png": {"crack": CRACKS}}) / "images/a.png", photo(TRUTH.T))
    with pytest.raises(DataError, match=r"60 x 90 px when upright, but its label is 90 x 60"):
        labels(tmp_path)
