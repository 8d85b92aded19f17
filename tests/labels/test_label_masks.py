"""Masks of every kind of value, palette and compression."""

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from crackgauge.errors import DataError
from crackgauge.labels.decoding import IGNORED
from tests.labels.label_files import HEIGHT, SPALL, TRUTH, WIDTH, filled, labels, mask_folder, photo, put


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    ("suffix", "mask"),
    [
        (".png", TRUTH),
        (".png", TRUTH > 0),
        (".bmp", TRUTH * 255),
        (".jpg", TRUTH * 255),
        (".tif", TRUTH.astype(np.float32)),
        (".png", TRUTH * np.uint16(255)),
        (".png", TRUTH[..., None] * np.uint8([1, 1, 1])),
        (".png", TRUTH[..., None] * np.uint8([128, 0, 0])),
        (".png", TRUTH[..., None] * np.uint8([0, 0, 0, 255])),
        (".png", np.where(TRUTH[..., None], np.uint8([0, 90, 255, 160]), np.uint8([255, 255, 255, 0]))),
        (".png", np.where(TRUTH, 255, np.arange(WIDTH) % 40).astype(np.uint8)),
        (".png", paletted(1 - TRUTH, [255, 255, 255, 0, 0, 0])),
        (".png", paletted(TRUTH, [68, 1, 84, 253, 231, 37])),
        (".png", paletted(TRUTH, [0] * 6)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_mask_gives_one_label(tmp_path, suffix, mask):
    put(tmp_path / "a.png", photo())
    put(tmp_path / f"a_mask{suffix}", mask)
    assert np.array_equal(labels(tmp_path)[0], TRUTH)


def test_255_is_ignored_beside_cracks_of_1_even_in_a_mask_without_them(tmp_path):
    void = IGNORED * filled([SPALL])
    assert np.array_equal(labels(mask_folder(tmp_path / "a", TRUTH + void, void)), [TRUTH + void, void])
    assert np.array_equal(labels(mask_folder(tmp_path / "b", TRUTH, TRUTH * 255)), [TRUTH, TRUTH])


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_colours_are_classes(tmp_path, suffix):
    mask = TRUTH[..., None] * np.uint8([255, 0, 0]) + filled([SPALL])[..., None] * np.uint8([0, 255, 0])
    with pytest.raises(DataError, match="classes 00ff00, ff0000"):
        labels(mask_folder(tmp_path, mask, suffix=suffix))
    assert (labels(tmp_path, crack="#FF0000")[0] != TRUTH).sum() <= (0 if suffix == ".png" else 0.1 * TRUTH.sum())


def test_a_small_crack_beside_much_spalling_keeps_its_colour_in_a_jpeg(tmp_path):
    mask = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    mask[16:], mask[4:8, 10:30] = (0, 255, 0), (255, 0, 0)
    assert np.array_equal(labels(mask_folder(tmp_path, mask, suffix=".jpg"), crack="ff0000")[0], mask[..., 0] > 0)


def test_a_jpeg_of_0_and_1_is_refused(tmp_path):
    with pytest.raises(DataError, match="Save the mask as a PNG"):
        labels(mask_folder(tmp_path, filled([SPALL]), suffix=".jpg"))


def test_many_numbered_classes_are_not_taken_for_soft_edges(tmp_path):
    mask = np.where(TRUTH, 3, np.arange(WIDTH) // 6 * 2).astype(np.uint8)
    assert np.array_equal(labels(mask_folder(tmp_path, mask), crack=3)[0], TRUTH)


def test_inverted_masks_are_refused_until_black_is_named(tmp_path):
    with pytest.raises(DataError, match="look inverted"):
        labels(mask_folder(tmp_path, 255 - 255 * TRUTH))
    assert np.array_equal(labels(tmp_path, crack=0)[0], TRUTH)


@pytest.mark.parametrize("has_crack", [True, False])
def test_a_png_may_state_which_value_is_ignored(tmp_path, has_crack):
    mask, chunks = TRUTH * np.uint8(255 * has_crack), PngInfo()
    mask[-5:] = 127
    chunks.add_text("ignore", "127")
    Image.fromarray(mask).save(mask_folder(tmp_path, mask) / "masks/0.png", pnginfo=chunks)
    assert np.array_equal(labels(tmp_path)[0], np.where(mask == 127, IGNORED, mask // 255))
