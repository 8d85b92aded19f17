"""Each tool's labels, read through `read_labelled`."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from crackgauge.errors import DataError, SettingsError
from crackgauge.labels.decoding import IGNORED
from crackgauge.labels.formats import entries, registry, shapes
from crackgauge.labels.formats.shapes import Drawing, Shape
from crackgauge.labels.reading import read_labelled
from crackgauge.labels.settings import LabelSettings
from tests.labels.label_files import (
    BRANCH,
    CRACKS,
    SET,
    SPALL,
    TRUTH,
    WRITERS,
    cvat,
    cvat_polygon,
    filled,
    labelme,
    labels,
    per_cent,
    photo,
    put,
    region,
    studio_polygon,
    write_coco,
    write_cvat,
    write_labelme,
    write_masks,
    write_studio,
    write_yolo,
    written,
)


@pytest.mark.parametrize("write", WRITERS)
def test_one_set_gives_the_same_masks_in_every_format(tmp_path, write):
    names = ("1", "2") if write is write_masks else ("Crack", "spalling")
    samples = read_labelled(written(tmp_path, write), LabelSettings(crack=names[0]))
    assert [sample.name for sample in samples] == [f"images/{name}" for name in SET]
    for sample, classes in zip(samples, SET.values(), strict=True):
        assert np.array_equal(sample.read()[1], filled(classes.get("crack")))
    assert np.array_equal(labels(tmp_path, crack=names[0], ignore=names[1])[0], TRUTH + IGNORED * filled([SPALL]))


def test_a_guessed_class_is_said_and_a_doubtful_one_is_asked_for(tmp_path, capsys):
    labels(written(tmp_path / "clear", write_labelme))
    assert "Crack: crack. Not a crack: spalling." in capsys.readouterr().err
    for classes in (("Riss", "Abplatzung"), ("crack", "hairline crack")):
        folder = written(
            tmp_path / classes[0], write_labelme, {"a.png": dict(zip(classes, (CRACKS, [BRANCH]), strict=True))}
        )
        with pytest.raises(DataError, match=r"Name each that is a crack.*--crack-class"):
            labels(folder)
        assert np.array_equal(labels(folder, crack=classes)[0], filled([*CRACKS, BRANCH]))
    with pytest.raises(DataError, match=r"no class rust\. Their classes are: crack, hairline crack"):
        labels(folder, crack="rust")


def test_a_lone_class_is_no_crack_where_the_project_has_one_for_cracks(tmp_path):
    with pytest.raises(DataError, match="classes crack, spalling"):
        labels(written(tmp_path, write_coco, {"a.png": {"spalling": [SPALL]}}))


@pytest.mark.parametrize("width_px", [1, 3, 8])
def test_a_polyline_is_a_crack_of_the_stated_width_in_each_tool(tmp_path, width_px):
    line = [(10.0, 20.3), (50.0, 20.3), (70.0, 45.0)]
    vertices = [
        {"id": f"p{n}", "prevPointId": n and f"p{n - 1}", "x": x, "y": y} for n, (x, y) in enumerate(per_cent(line))
    ]
    vector = region("vectorlabels", {"vertices": vertices, "closed": False, "vectorlabels": ["crack"]})
    writers = (
        lambda *to: write_labelme(*to, lambda points: {"shape_type": "linestrip", "points": points}),
        lambda *to: write_cvat(*to, lambda *shape: cvat_polygon(*shape).replace("polygon", "polyline")),
        lambda *to: write_studio(*to, lambda *_: vector),
    )
    first, *others = (
        labels(written(tmp_path / str(n), write, {"a.png": {"crack": [line]}}), line_px=width_px)[0]
        for n, write in enumerate(writers)
    )
    assert (first[:, 12:44].sum(axis=0) == width_px).all() and first[20, 30] and first[32, 59] and not first[30, 45]
    assert all(np.array_equal(first, other) for other in others)


def test_a_polygon_too_thin_for_any_pixel_still_marks_its_hairline(tmp_path):
    sliver = [(5, 30), (80, 30), (80, 30.2), (5, 30.2)]
    (label,) = labels(written(tmp_path, write_coco, {"a.png": {"crack": [sliver]}}))
    assert label[30, 5:80].all() and label.sum() < 80


def test_background_cuts_a_hole_only_in_what_lies_below_it(tmp_path):
    put(tmp_path / "a.png", photo())
    cvat(
        tmp_path,
        {
            "a.png": cvat_polygon("crack", BRANCH, 2)
            + cvat_polygon("background", BRANCH[:3], 1)
            + cvat_polygon("crack", CRACKS[0])
        },
    )
    assert np.array_equal(labels(tmp_path)[0], TRUTH & ~filled([BRANCH[:3]]) | filled([BRANCH]))


def test_a_box_is_no_crack_but_may_be_ignored(tmp_path):
    put(tmp_path / "images/a.png", photo())
    shapes = [
        {"label": "crack", "points": CRACKS[0]},
        {"label": "__ignore__", "shape_type": "rectangle", "points": SPALL[2::-2]},
    ]
    labelme(tmp_path, "a.png", shapes)
    assert np.array_equal(labels(tmp_path)[0], TRUTH + IGNORED * filled([SPALL]))
    (tmp_path / "images/a.json").unlink()
    put(tmp_path / "labels/a.txt", "0 0.5 0.5 0.8 0.2")
    with pytest.raises(DataError, match="marked with a box"):
        labels(tmp_path)


def test_labelme_may_hold_the_photo_itself(tmp_path):
    png = io.BytesIO()
    Image.fromarray(photo()).save(png, "PNG")
    labelme(
        tmp_path,
        "a.png",
        [{"label": "crack", "points": CRACKS[0]}],
        imageData=base64.b64encode(png.getvalue()).decode(),
    )
    (sample,) = read_labelled(tmp_path)
    assert all(map(np.array_equal, sample.read(), (photo(), TRUTH)))


def test_label_studios_uploads_skips_and_second_opinions(tmp_path):
    put(tmp_path / "IMG 7 (1).png", photo())
    apart = [
        region("polygon", {"points": per_cent(CRACKS[0])}, id="x"),
        region("labels", {"labels": ["crack"]}, id="x"),
    ]
    annotations = [
        {"result": apart, "updated_at": "2026-02-01"},
        {"result": [studio_polygon("crack", SPALL)], "updated_at": "2026-01-01"},
        {"result": [], "was_cancelled": True, "updated_at": "2026-03-01"},
    ]
    task = {"data": {"image": "/data/upload/3/0a1b2c3d-IMG_7_1.png"}}
    put(tmp_path / "export.json", [task | {"annotations": annotations}])
    assert np.array_equal(labels(tmp_path)[0], TRUTH)
    put(tmp_path / "export.json", [task | {"annotations": annotations[2:]}])
    with pytest.raises(DataError, match="have no label"):
        labels(tmp_path)


def test_runs_that_the_tools_own_encoders_wrote():
    # From label-studio-sdk 2.1.6, with alphas of 255, 200 and a soft edge's 40; and from cvat-sdk 2.80.
    brush = [0, 0, 0, 60, 57, 27, 252, 96, 0, 127, 194, 1, 15, 252, 32, 16, 255, 194, 0, 7, 252, 96, 0, 127, 194, 0]
    brush += [1, 70, 31, 0, 3, 254, 16, 0, 50, 0]
    expected = np.array([[0, 1, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
    assert np.array_equal(shapes.from_brush(bytes(brush), 5, 3), expected)
    assert np.array_equal(shapes.from_lengths([0, 3, 8, 1], 4, 3, by_columns=False), expected[:, 1:])


@given(st.integers(1, 300), st.integers(1, 300), st.floats(0, 1))
def test_compressed_runs_agree_with_pycocotools(width, height, share):
    mask = np.random.default_rng(width).random((height, width)) < share**6
    code = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert np.array_equal(shapes.from_lengths(shapes.coco_lengths(code), width, height, by_columns=True), mask)


def test_a_real_coco_annotator_file_is_drawn_as_pycocotools_draws_it(real_data, tmp_path):
    content = json.loads(shutil.copy(real_data / "coco-export/validation.json", tmp_path / "export.json").read_bytes())
    images = {image["file_name"]: image for image in content["images"]}
    for name, image in images.items():
        Image.new("L", (image["width"], image["height"])).save(tmp_path / name, "PNG")
    samples, same, either = read_labelled(tmp_path, LabelSettings(allow_misfits=True)), 0, 0  # the photos are blank
    for sample in samples:
        image, expected = images[sample.name], np.zeros_like(label := sample.read()[1])
        for drawn in content["annotations"]:
            if (drawn["image_id"], drawn["category_id"]) == (image["id"], 1):
                expected |= coco_mask.decode(coco_mask.frPyObjects(drawn["segmentation"], *label.shape)).max(axis=2)
        same, either = same + (label & expected).sum(), either + (label | expected).sum()
    assert len(samples) == 251 and same / either > 0.99


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    write_yolo(written(tmp_path, write_coco), {name: {} for name in SET})
    with pytest.raises(DataError, match="as yolo and as coco"):
        labels(tmp_path)
    assert labels(tmp_path, format="coco")[0].any() and not labels(tmp_path, format="yolo")[0].any()


def test_a_new_format_needs_only_its_reader_and_a_place_in_the_list(tmp_path, monkeypatch):
    def read(file):
        drawing = Drawing(shapes=[Shape(class_name="crack", kind="polygon", points=file.json["outline"])])
        return entries.Document([entries.Entry.of(file.name, drawing, [file.json["photo"]])])

    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, entries.Format("mine", "Mine", ".mine", read)))
    put(tmp_path / "a.png", photo())
    put(tmp_path / "labels.mine", {"photo": "a.png", "outline": CRACKS[0]})
    assert np.array_equal(labels(tmp_path), [TRUTH]) and np.array_equal(labels(tmp_path, format="mine"), [TRUTH])
    with pytest.raises(SettingsError, match=r"no label format voc\. They are masks, yolo, .*mine"):
        labels(tmp_path, format="voc")


def test_yolo_exports_side_by_side_keep_their_own_class_numbers(tmp_path):
    for export in ("first", "second"):
        written(tmp_path / export, write_yolo, {"a.png": {"crack": CRACKS, "spalling": [SPALL]}})
    put(tmp_path / "second/data.yaml", "names: [crack, spalling]")
    assert np.array_equal(labels(tmp_path), [TRUTH, filled([SPALL])])
    put(tmp_path / "second/classes.txt", "spalling\ncrack\n")
    with pytest.raises(DataError, match=r"name the classes of second/labels/a\.txt differently"):
        labels(tmp_path)
