"""The shipped model's training crops, built from rendered stand-ins for its sets."""

from dataclasses import replace

import numpy as np
import pytest

from crackgauge.datamodules.crops import Cropping
from crackgauge.datamodules.shipped.layers import crack_layer
from crackgauge.datamodules.shipped.mix import ShippedCrops, with_rendered_crack
from crackgauge.datamodules.shipped.scenes import Scenes
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND
from crackgauge.labels.public_sets import PUBLIC_SETS, screened_cracks
from crackgauge.labels.sample import Sample
from crackgauge.labels.tightening import screened_core
from crackgauge.photos.pixels import write_image
from crackgauge.scoring import near


@pytest.fixture
def cracked(wall, tmp_path):
    write_image(tmp_path / "wall.png", wall.rgb)
    write_image(tmp_path / "mask.png", wall.mask * np.uint8(255))
    return Sample("wall", "wall", tmp_path / "wall.png", tmp_path / "mask.png")


def test_scenes_are_mined_where_the_teacher_fires_and_never_on_a_labelled_crack(cracked, wall):
    called_sound, labelled = Scenes([replace(cracked, label=None)], 64), Scenes([cracked], 64)
    called_sound.mine()
    labelled.mine()
    _, x, y, zooms = called_sound.false_spots.T
    assert near(wall.mask, 24)[y.astype(int), x.astype(int)].all() and len(set(zooms)) == 3
    assert not len(called_sound.crack_spots)
    rng = np.random.default_rng(0)
    for pixels, label in (labelled.cracked_crop(rng) for _ in range(10)):
        assert pixels.shape == (64, 64, 3) and pixels[label == CRACK].mean() < 0.7 * pixels[label == SOUND].mean()


def test_a_crack_is_laid_on_a_wall_but_not_on_foliage_and_is_ignored_where_texture_drowns_it():
    rng, sound = np.random.default_rng(0), np.zeros((96, 96), np.uint8)
    wall, foliage = (0.3 * np.exp(rng.normal(0, spread, (96, 96, 3))).astype(np.float32) for spread in (0.01, 0.8))
    layers = [crack_layer(0, index, 96) for index in range(12)]

    def shares(surface, on_walls_only, value):
        labels = [with_rendered_crack((surface, sound), layer, on_walls_only)[1] for layer in layers]
        return np.mean(
            [(label[layer[1] == CRACK] == value).mean() for label, layer in zip(labels, layers, strict=True)]
        )

    assert shares(wall, True, CRACK) > 0.9 and shares(foliage, True, SOUND) == 1
    assert shares(foliage, False, IGNORED) > 0.9


def test_every_source_gives_crops_that_depend_on_the_draw_alone(cracked, wall, tmp_path):
    write_image(tmp_path / "sound.png", np.pad(wall.rgb[:60], ((0, 200), (0, 0), (0, 0)), "symmetric"))
    sound = replace(cracked, photo=tmp_path / "sound.png", label=None)
    samples = [replace(cracked, name=f"{name}/a") for name in ("sdnet-decks", "crack-seg", "ccic-cracked", "spalls")]
    samples += [replace(sound, name=f"{name}/a") for name in ("sdnet-walls/UW", "ccic", "streets")]
    crops = ShippedCrops([*samples, replace(cracked, name="sdnet-walls/CW/a")], Cropping(64, None, 0.7, "strong"), 0)
    crops.preload()
    drawn = [crops[draw] for draw in range(60)]
    assert all(image.shape == (3, 64, 64) and np.isfinite(image).all() for image, _ in drawn)
    assert 0.4 < np.mean([(label == CRACK).any() for _, label in drawn]) < 0.95
    assert np.array_equal(crops[7][0], drawn[7][0])


def test_only_a_confirmed_piece_of_a_screened_scene_is_a_crack():
    probability = np.zeros((100, 100))
    probability[20], probability[70] = 0.9, 0.9
    assert screened_core(probability, [(40, 22)])[[20, 45, 70], 50].tolist() == [CRACK, SOUND, IGNORED]


def test_the_screening_names_real_photos_and_keeps_them_out_of_the_crack_free_sets(real_data):
    assert all((real_data / name.replace("spalls/", "spalls/images/")).is_file() for name in screened_cracks())
    sound = {f"streets/{scene.name}" for scene in PUBLIC_SETS["streets"].read()}
    assert len(sound) > 350 and not sound & set(screened_cracks())
