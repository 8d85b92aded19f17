"""`crackgauge map`, from photos of a rendered wall to its drawings and quantities."""

import csv
import json
import shutil
from xml.etree import ElementTree

import ezdxf
import numpy as np
import pytest
import shapely

import crackgauge
from crackgauge.cli import main
from crackgauge.geometry import polyline_length
from crackgauge.maps.results import read_map
from crackgauge.outputs import assemble
from crackgauge.outputs.maps.drawing import face_svg
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import decode_rgb, write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from crackgauge.synthetic.views import wall_views
from tests.maps.sketches import Shot, mapped, wander

MM_PER_PX, SHAPE = 0.2, (420, 1100)
SVG = "{http://www.w3.org/2000/svg}"


def wall(seed, shape, *cracks):
    rng = np.random.default_rng(seed)
    scene = Scene(concrete(rng, shape), MM_PER_PX, tuple(wandering_crack(rng, *each, grain_mm=0.2) for each in cracks))
    return render(scene, Camera.facing(shape, MM_PER_PX))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A pier in three views of which one has a scale, and a deck in one photo without."""
    folder = tmp_path_factory.mktemp("site")
    pier = wall(1, SHAPE, ((10, 25), 0.0, 210, 0.8), ((65, 65), 0.0, 60, 1.8))
    for index, view in enumerate(wall_views(pier.rgb, 1, 3, np.random.default_rng(0), tilt_deg=8, square_on=0)):
        write_image(folder / f"photos/pier/{index}.png", view.rgb)
    write_image(folder / "photos/deck/=1+1 & b.png", wall(2, (300, 400), ((5, 30), 0.0, 70, 0.8)).rgb)
    (folder / "scale.csv").write_text(f"file,mm_per_px\npier/0.png,{MM_PER_PX}\n")
    measuring = "measure", folder / "photos", "--out", folder / "out", "--scale-table", folder / "scale.csv"
    for arguments in (measuring, ("map", folder / "out")):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
            patch.setattr("sys.argv", ["crackgauge", *map(str, arguments)])
            main()
    return folder, pier


@pytest.fixture
def out(site, tmp_path):
    return shutil.copytree(site[0], tmp_path / "site") / "out"


def rows(path, delimiter=","):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=delimiter))


def test_the_map_has_each_crack_once_with_its_true_length_and_width(site, out, command):
    status, printed = command("map", out)
    stored = json.loads((out / "map.json").read_bytes())
    deck, pier = stored["faces"]
    assert (status, stored["format"], pier["photos"]) == (0, 1, ["pier/0.png", "pier/1.png", "pier/2.png"])
    assert [crack["id"] for crack in pier["cracks"]] == ["pier-1-1", "pier-1-2"]
    for crack, true in zip(pier["cracks"], site[1].cracks, strict=True):
        assert crack["length_mm"] == pytest.approx(true.length_mm, rel=0.05)
        assert crack["width_max_mm"] == pytest.approx(true.width_mm.max(), rel=0.2)
    total_mm = sum(crack["length_mm"] for crack in pier["cracks"])
    assert sum(row["length_mm"] for row in pier["quantities"]) == pytest.approx(total_mm, rel=1e-4)
    assert [row["to_mm"] for row in pier["quantities"]] == [0.3048, 1.27, None]
    assert (deck["cracks"][0]["length_mm"], deck["quantities"][0]["length_mm"]) == (None, None)
    assert "2 faces from 4 photos" in printed and f"2 cracks, {total_mm:.0f} mm in all" in printed

    by_stretch = [float(row["by_stretch_m"]) for row in rows(out / "maps/quantities-by-element.csv")]
    assert by_stretch == pytest.approx([row["length_mm"] / 1000 for row in pier["quantities"]], abs=1e-4)
    assert rows(out / "maps/cracks.csv")[0]["photo"] == "deck/=1+1 & b.png"
    assert not (out / "maps/deck-1.dxf").exists() and (out / "maps/deck-1.svg").exists()


def test_the_dxf_is_in_millimetres_by_width_class_and_lies_on_its_mosaic(out):
    drawing, face = ezdxf.readfile(out / "maps/pier-1.dxf"), read_map(out).faces[1]
    assert drawing.units == ezdxf.units.MM and not drawing.audit().has_errors
    space = drawing.modelspace()
    (image,) = space.query("IMAGE")
    grey = decode_rgb((out / "maps" / image.image_def.dxf.filename).read_bytes(), "mosaic").mean(axis=2)
    for row in face.quantities:
        lines = [np.array(each.get_points("xy")) for each in space.query(f'LWPOLYLINE[layer=="Width {row.label}"]')]
        assert sum(map(polyline_length, lines)) == pytest.approx(row.length_mm, rel=0.02)
    x, y = (np.concatenate(lines) / (image.dxf.u_pixel.x, image.dxf.v_pixel.y)).astype(int).T
    assert np.median(grey[-1 - y, x]) < 0.6 * np.median(grey)
    assert {text.dxf.text[:2] for text in space.query('TEXT[layer=="Labels"]')} == {"1:", "2:"}


def test_the_drawing_leads_to_the_photos_and_has_a_true_scale_bar(out):
    results, face = ResultsFolder(out), read_map(out).faces[1]
    svg = ElementTree.fromstring((out / "maps/pier-1.svg").read_bytes())
    stretches = svg.findall(f"{SVG}g[@data-crack='pier-1-1'][@class='map-crack']/{SVG}path")
    assert len({each.get("data-photo") for each in stretches}) > 1
    for each in stretches:
        (crack,) = (
            c for c in results.photo(each.get("data-photo")).cracks if c.id == int(each.get("data-photo-crack"))
        )
        at = shapely.Point(float(each.get("data-x")), float(each.get("data-y")))
        assert shapely.MultiLineString(list(crack.branches)).distance(at) < 1.5
    bar, words = svg.find(f"{SVG}g[@class='map-legend']")[:2]
    bar_mm = float(bar.get("d").split("h")[1].split("v")[0]) / float(svg.find(f"{SVG}image").get("width"))
    assert bar_mm * face.size_px[0] * face.mm_per_px == pytest.approx(float(words.text.split()[0]), rel=1e-3)
    assert "deck/=1+1 &amp; b.png" in (out / "maps/deck-1.svg").read_text()


def test_labels_never_cover_each_other(tmp_path):
    shot = Shot("a")
    for index in range(40):
        shot.sees(wander((80, 40 + 2 * index), (110, 40 + 2 * index)), width_mm=0.2 + index / 50)
    boxes = ElementTree.fromstring(face_svg(mapped(shot), tmp_path)).findall(f"{SVG}g[@class='map-label']/{SVG}rect")
    sizes = ([float(box.get(key)) for key in ("x", "y", "width", "height")] for box in boxes)
    boxes = [shapely.box(x, y, x + width, y + height) for x, y, width, height in sizes]
    assert len(boxes) > 8 and shapely.union_all(boxes).area == pytest.approx(sum(box.area for box in boxes))


def test_a_correction_updates_its_own_face_and_no_other(out, monkeypatch):
    from crackgauge.maps import mapping

    results, before = ResultsFolder(out), read_map(out).faces[1]
    merged, map_face = [], mapping.map_face
    monkeypatch.setattr(mapping, "map_face", lambda face, *rest: merged.append(face.name) or map_face(face, *rest))
    session, source = ReviewSession(results, draw_pictures), max(before.cracks[1].sources, key=lambda s: s.length_px)
    session.open(source.photo).reject(source.crack_id)
    session.save_all()
    assemble(results)
    after = read_map(out).faces[1]
    assert merged == ["pier-1"] and [crack.id for crack in after.cracks] == ["pier-1-1"]
    assert not ezdxf.readfile(out / "maps/pier-1.dxf").modelspace().query('LWPOLYLINE[layer=="Width over 1.27 mm"]')


def test_own_classes_are_remembered_until_the_scheme_is_asked_for_again(out, command):
    def limits(crack_map):
        return [row.to_mm for row in crack_map.faces[1].quantities]

    assert command("map", out, "--classes", "0.5, 1 mm", "--export", "decimal-comma")[0] == 0
    assert limits(crackgauge.map_results(out)) == [0.5, 1, None]
    assert rows(out / "decimal-comma/maps/quantities.csv", ";")[1]["to_mm"] == "0,5000"
    assert limits(crackgauge.map_results(str(out), "scheme")) == [0.3048, 1.27, None]


def test_an_edited_drawing_is_kept_and_a_damaged_cache_is_made_again(out, command):
    (out / "maps/pier-1.dxf").write_text("my own lines")
    before = (out / "map.json").read_bytes()
    for cached in (out / ".crackgauge-map").glob("*.json"):
        cached.write_text("{")
    assert command("map", out)[0] == 0
    assert (out / "maps/pier-1 (edited).dxf").read_text() == "my own lines"
    assert (out / "map.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("photos",), "holds no measured photos"),
        (("out", "--classes", "wide"), "--classes"),
        (("out", "--photos", "nowhere"), "--photos takes a folder"),
    ],
)
def test_bad_input_gets_a_clear_error(site, command, arguments, words):
    status, printed = command("map", site[0] / arguments[0], *arguments[1:])
    assert status == 2 and words in printed
