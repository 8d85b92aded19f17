"""`crackgauge compare` as it is run. The cracks are plain ones, which any usable model finds."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from crackgauge.change import proposals
from crackgauge.change.comparing import compare
from crackgauge.change.proposals import propose_pair
from crackgauge.change.results import Comparison
from crackgauge.corrections import Exclusion, ManualScale, Rejection
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.outputs.changes import page as changes_page
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.keypoints import find_keypoints
from crackgauge.registration.transforms import transformed
from crackgauge.review.session import ReviewSession
from crackgauge.synthetic import Optics, concrete
from crackgauge.synthetic.revisits import Viewpoint, photograph_again, render_revisit

FATES = {"pier": ("widened", "new"), "deck": ("unchanged", "gone"), "wall": ("unchanged",)}


@pytest.fixture(scope="module")
def revisits():
    def rendered(seed, fates):
        rng, cracks = np.random.default_rng(seed), [(fate, 0.5) for fate in fates]
        viewpoint, optics = Viewpoint(15, 30, 8, 1.15), (Optics(), Optics(blur_px=0.9, exposure=0.8))
        return render_revisit(rng, concrete(rng, (1240, 1420)), cracks, viewpoint, optics, widening_mm=0.2)

    return {place: rendered(seed, fates) for seed, (place, fates) in enumerate(FATES.items(), 5)}


@pytest.fixture
def photos(revisits, tmp_path):
    """The second visit's names mislead, and it left the wall out."""
    for place, revisit in revisits.items():
        write_image(tmp_path / "2026" / f"{place}.png", revisit.before)
    write_image(tmp_path / "2027" / "deck.png", revisits["pier"].after)
    write_image(tmp_path / "2027" / "=1+1 & é.png", revisits["deck"].after)
    return tmp_path / "2026", tmp_path / "2027"


@pytest.fixture
def results(photos, command, tmp_path):
    for folder in photos:
        assert command("measure", folder, "--out", tmp_path / f"results-{folder.name}", "--no-marker")[0] == 0
    return tmp_path / "results-2026", tmp_path / "results-2027"


def long_cracks(out):
    """Specks that a model may invent are left out."""
    return [crack for crack in json.loads((out / "changes.json").read_bytes())["cracks"] if crack["length_px"] > 200]


def found(out):
    return sorted((crack["before_file"], crack["change"]) for crack in long_cracks(out))


def test_two_photos_give_the_three_files(photos, command, tmp_path):
    out = tmp_path / "out"
    status, printed = command(
        "compare", photos[0] / "pier.png", photos[1] / "deck.png", "--out", out, "--mm-per-px", 0.1
    )
    assert (status, "1 grown" in printed) == (0, True)
    grown, new = long_cracks(out)
    assert (grown["change"], new["change"], new["width_change_mm"]) == ("grown", "new", None)
    assert (grown["width_change_mm"], grown["length_change_mm"]) == pytest.approx((0.2, 0), abs=0.05)
    with (out / "changes.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["change"], float(row["width_change_mm"])) == (
        "grown",
        pytest.approx(grown["width_change_mm"], abs=1e-4),
    )
    assert json.loads((out / "changes.json").read_bytes())["format"] == 1
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in out.rglob("*.*") if path.is_file())

    (out / "changes.csv").write_text("my notes")
    status, printed = command("compare", photos[0] / "pier.png", photos[0] / "pier.png", "--out", out)
    assert (status, "in pixels" in printed, found(out)) == (0, True, [("pier.png", "unchanged")])
    assert "very same photo" in printed and "very same photo" in (out / "changes.html").read_text("utf-8")
    assert (out / "changes (edited).csv").read_text() == "my notes"

    next(out.glob(".*/.crackgauge*.json")).write_text("")
    status, printed = command("compare", photos[0] / "pier.png", photos[0] / "pier.png", "--out", out)
    assert (status, "is damaged" in printed) == (2, True)


def test_a_rerun_remembers_its_options_and_names_no_folder(revisits, command, tmp_path):
    paths = [tmp_path / "secret client" / visit / "pier.png" for visit in ("hush-1", "hush-2")]
    write_image(paths[0], revisits["pier"].before)
    write_image(paths[1], revisits["pier"].after)
    model, out = shutil.copytree(SHIPPED, tmp_path / "secret client/bundle"), tmp_path / "out"

    def mm_per_px(*options):
        status, printed = command("compare", *paths, "--out", out, *options)
        assert status == 0, printed
        return json.loads((out / "changes.json").read_bytes())["pairs"][0]["mm_per_px"], "Kept from" in printed

    assert mm_per_px("--mm-per-px", 0.1, "--model", model) == (0.1, False)
    assert mm_per_px() == (0.1, True)
    assert mm_per_px("--points", "0,0,500,0", "--known-distance", "100mm") == (pytest.approx(0.2), True)
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert not any(name in written for name in (b"secret client", b"hush-", tmp_path.name.encode()))
    shutil.rmtree(model)
    assert "bundle, has moved" in command("compare", *paths, "--out", out)[1]
    assert mm_per_px("--forget") == (None, False)


def test_a_new_candidate_is_listed_to_check_and_not_counted(photos, command, tmp_path, monkeypatch):
    def doubtful(bundle, *arguments, detect=Bundle.detect):
        return CrackMap(np.uint8(100) * (detect(bundle, *arguments).graded > 0), 200)

    monkeypatch.setattr(Bundle, "detect", doubtful)
    out = tmp_path / "out"
    status, printed = command("compare", photos[0] / "pier.png", photos[1] / "deck.png", "--out", out)
    record = json.loads((out / "changes.json").read_bytes())
    assert (status, record["cracks"], "To check: 2 candidates" in printed) == (0, [], True)
    assert [crack["suspected"] or crack["change"] for crack in record["candidates"][:2]] == ["grown", "new"]
    assert "to check: new" in (out / "changes.html").read_text("utf-8")


def test_a_comparison_of_the_last_release_is_replaced_by_one_with_all_its_fields(command, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/released/changes", tmp_path / "released")
    (folder / "out/changes.csv").write_text("my notes")
    old = json.loads((folder / "out/changes.json").read_bytes())
    status, _ = command(
        "compare", folder / "before.jpg", folder / "after.jpg", "--out", folder / "out", "--mm-per-px", 0.1
    )
    new = json.loads((folder / "out/changes.json").read_bytes())
    assert status == 0 and [path.name for path in folder.glob("out/*edited*")] == ["changes (edited).csv"]
    assert Comparison.from_record(old).cracks[0].width_change_mm == old["cracks"][0]["width_change_mm"]
    assert new.keys() >= old.keys() and new["pairs"][0].keys() >= old["pairs"][0].keys()
    for then, now in zip(old["cracks"], long_cracks(folder / "out"), strict=True):
        assert now.keys() >= then.keys() and now["change"] == then["change"]
        assert now["width_change_mm"] == pytest.approx(then["width_change_mm"], abs=0.03)


def test_python_takes_arrays_and_warns_of_swapped_visits(revisits, tmp_path):
    pier = revisits["pier"]
    comparison = compare(pier.before, pier.after, mm_per_px=0.1)
    assert (comparison.count("grown"), comparison.warnings) == (1, ())
    assert comparison.pairs[0].zoom == pytest.approx(1 / 1.15, abs=0.03)
    for year, rgb in (2026, pier.before), (2027, pier.after):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{year}:05:01 10:00:00"
        Image.fromarray(rgb).save(tmp_path / f"{year}.jpg", exif=exif, quality=95)
    (warning,) = compare(tmp_path / "2027.jpg", tmp_path / "2026.jpg", 0.1).warnings
    assert "swapped" in warning


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("2026/pier.png", "2026/wall.png", "do not overlap"),
        ("2026/pier.png", "2027/none.png", "does not exist"),
        ("2026/pier.png", "2027", "two photos, or two results folders"),
        ("2026", "2027", "crackgauge measure"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(photos, command, tmp_path, before, after, words):
    status, printed = command("compare", tmp_path / before, tmp_path / after, "--out", tmp_path / "out")
    assert (status, words in printed, (tmp_path / "out").exists()) == (2, True, False)


def test_folders_are_paired_by_what_they_show(results, command, tmp_path):
    status, printed = command("compare", *results, "--out", results[1], "--mm-per-px", 0.1)
    assert (status, "wall.png of BEFORE is not compared" in printed) == (0, True)
    assert found(results[1]) == [
        ("deck.png", "gone"),
        ("deck.png", "unchanged"),
        ("pier.png", "grown"),
        ("pier.png", "new"),
        ("wall.png", "not_covered"),
    ]
    assert long_cracks(results[1])[0]["width_change_mm"] == pytest.approx(0.2, abs=0.05)
    (alone,) = (crack for crack in long_cracks(results[1]) if crack["before_file"] == "wall.png")
    assert (alone["length_mm"], alone["width_before_mm"]) == pytest.approx((52, 0.5), rel=0.2)
    assert "'=1+1 & é.png" in (results[1] / "changes.csv").read_text("utf-8-sig")
    assert (results[1] / "report.html").exists()

    shutil.move(tmp_path / "2027", tmp_path / "archive")
    status, printed = command("compare", *results, "--out", tmp_path / "out")
    assert (status, "--photos" in printed) == (2, True)
    assert command("compare", *results, "--out", tmp_path / "out", "--photos", tmp_path / "archive")[0] == 0


def test_corrections_are_used(results, revisits, command, tmp_path):
    deck, pier = revisits["deck"], revisits["pier"]
    around_new = pier.lines_px[1].mean(axis=0) + np.array([[-330, -70], [330, -70], [330, 70], [-330, 70]])
    corrections = [
        (results[0], "pier.png", ManualScale(points=((100, 100), (600, 100)), distance_mm=100)),
        (results[0], "pier.png", Exclusion(polygon=around_new.tolist())),
        (
            results[1],
            "=1+1 & é.png",
            Rejection(branches=[transformed(deck.lines_px[0], deck.homography)[::8].tolist()]),
        ),
    ]
    for folder, name, correction in corrections:
        with (stored := ResultsFolder(folder)).claimed():
            photo = ReviewSession(stored, draw_pictures).open(name)
            photo.correct(correction)
            photo.save()
    assert command("compare", *results, "--out", tmp_path / "out")[0] == 0
    assert found(tmp_path / "out")[:3] == [("deck.png", "gone"), ("pier.png", "grown"), ("pier.png", "not_covered")]
    assert long_cracks(tmp_path / "out")[0]["width_change_mm"] == pytest.approx(0.4, abs=0.1)
    status, printed = command("compare", *results, "--out", tmp_path / "out", "--mm-per-px", 0.1)
    assert (status, "was measured at 0.2 mm/px" in printed) == (2, True)


def test_one_photo_is_covered_by_several(revisits, command, tmp_path):
    deck, compared = revisits["deck"], []
    write_image(tmp_path / "a" / "whole.png", deck.before)
    for name, rows in ("top", slice(270)), ("top again", slice(272)), ("bottom", slice(255, None)):
        write_image(tmp_path / "b" / f"{name}.png", deck.before[rows])
    for visit in "ab":
        command("measure", tmp_path / visit, "--out", tmp_path / f"results-{visit}", "--no-marker")
    comparison = compare(tmp_path / "results-a", tmp_path / "results-b", on_pair=compared.append)
    assert (len(compared), comparison.unpaired) == (3, ())
    assert [crack.change for crack in comparison.cracks if crack.length_px > 200] == ["unchanged"] * 3


@pytest.mark.slow
def test_many_photos_find_their_partners_on_a_short_list(monkeypatch):
    rng, before, after = np.random.default_rng(2), {}, {}
    for index in range(20):
        first = Optics().develop(concrete(rng, (300, 400)), rng)
        second = photograph_again(rng, first, Viewpoint.random(rng), Optics(blur_px=0.4))
        for keypoints, name, rgb in (before, f"a{index}", first), (after, f"b{index}", second):
            keypoints[name] = find_keypoints(rgb[..., 1].copy(), np.ones(rgb.shape[:2], bool))
    matched = []
    monkeypatch.setattr(proposals, "propose_pair", lambda *both: matched.append(both) or propose_pair(*both))
    pairs = proposals.propose_pairs(before, after, (before, after))
    assert {(pair.before, pair.after) for pair in pairs} == {(f"a{index}", f"b{index}") for index in range(20)}
    assert len(matched) <= 2 * 20


def test_the_page_keeps_to_its_size(results, command, tmp_path, monkeypatch):
    monkeypatch.setattr(changes_page, "MAX_PAGE_BYTES", 100_000)
    monkeypatch.setattr(changes_page, "PICTURED_PAIRS", 1)
    assert command("compare", *results, "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out" / "changes.html").read_text("utf-8")
    assert len(page) < 110_000
    assert page.index("data:image/jpeg") < page.index("pier.png → deck.png") < page.index("that changed most")


@pytest.mark.slow
def test_the_page_shows_both_visits_offline(results, command, tmp_path, open_page):
    command("compare", *results, "--out", tmp_path / "out", "--mm-per-px", 0.1)
    page = open_page(tmp_path / "out" / "changes.html")
    assert page.locator("h2").all_inner_texts() == ["Needs attention", "Other cracks", "Photos", "Not compared"]
    assert page.locator("#photos h3").all_inner_texts() == ["pier.png → deck.png", "deck.png → =1+1 & é.png"]
    hidden = page.locator(".fold details").first
    page.evaluate("name => { location.hash = name }", hidden.get_attribute("id"))
    hidden.locator(".entries").wait_for(state="visible")
    both = page.locator(".whole").first
    before, after = both.locator("img").all()
    assert before.bounding_box()["x"] < after.bounding_box()["x"]
    page.check("#wipe")
    assert before.bounding_box() == after.bounding_box()
    both.click(position={"x": both.bounding_box()["width"] / 5, "y": 200})
    assert float(both.evaluate("both => both.style.getPropertyValue('--wipe')")[:-1]) == pytest.approx(20, abs=2)
    assert both.locator(".lines").first.is_visible()
    page.uncheck("#lines")
    assert not both.locator(".lines").first.is_visible()
