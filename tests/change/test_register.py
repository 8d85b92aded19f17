"""The register over several visits: names, histories, measuring points, mapped faces, and what is computed again."""

import csv
import json
import shutil

import numpy as np
import pytest

import crackgauge
from crackgauge.change.results import Comparison
from crackgauge.corrections import MeasuringPoint, Reading, Rejection
from crackgauge.detection.bundle import Bundle
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from tests.change.walls import LEFT, MIDDLE, MM_PER_PX, RIGHT, course, dark_lines, photograph, wall

UPPER, LOWER = (140, 0, 760, 0), (280, 250, 500, 0)
TURNS = (0, 0, 0), (4, -5, 3), (-5, 3, -2), (3, 4, 1)


@pytest.fixture
def visit(tmp_path, command, monkeypatch):
    """Photographs the wall as visit `number`, measures it, and gives its results folder."""

    def measured(number, cracks, aims=(MIDDLE,), missed=(), options=(), scaled=True, shape=(330, 440)):
        for index, aim in enumerate(aims):
            path = tmp_path / f"photos-{number}" / f"{'abc'[index]}.png"
            photograph(path, wall(cracks), aim, shape, TURNS[number - 1], seed=10 * number + index)
        monkeypatch.setattr(Bundle, "detect", dark_lines(missed))
        options = (*options, "--no-marker", *("--mm-per-px", MM_PER_PX) * scaled)
        status, printed = command("measure", path.parent, "--out", tmp_path / f"visit-{number}", *options)
        assert status == 0, printed
        return tmp_path / f"visit-{number}"

    return measured


def names(folder):
    """The names in a visit's own results, from the top left of its first photo."""
    cracks = json.loads((folder / "results.json").read_bytes())["photos"][0]["cracks"]
    cracks.sort(key=lambda crack: tuple((np.concatenate(crack["branches"]).mean(axis=0) // (1, 165))[::-1]))
    return [" ".join([crack["name"] or "-", *crack["other_names"]]) for crack in cracks]


def correct(folder, *corrections):
    with (stored := ResultsFolder(folder)).claimed():
        photo = ReviewSession(stored, draw_pictures).open("a.png")
        for correction in corrections:
            photo.correct(correction)
        photo.save()


def figures(history, name):
    return [getattr(entry, name) for entry in history.entries]


def holds(of, name, truth, within):
    """Whether a change's own uncertainty covers the truth, and is small enough for that to mean something."""
    name, _, unit = name.rpartition("_")
    return abs(getattr(of, f"{name}_{unit}") - truth) < getattr(of, f"{name}_uncertainty_{unit}") < within


def test_a_history_follows_the_openings_and_a_new_visit_repeats_nothing(visit, command, tmp_path):
    out, opened = tmp_path / "out", lambda px: (*UPPER[:3], px)
    first = visit(1, [UPPER], options=("--inspected-on", "2024-05-01", "--temperature", 14))
    second = visit(2, [opened(1)], options=("--inspected-on", "2025-05-01", "--temperature", 15), scaled=False)
    x, y = 300, course(140, 460) - 45
    correct(second, MeasuringPoint(name="=P1", x=x, y=y), Reading(x=x, y=y, width_mm=0.35))
    assert command("compare", first, second, "--out", out)[0] == 0

    third = visit(3, [opened(2), LOWER], options=("--inspected-on", "2026-05-01", "--temperature", 14), scaled=False)
    shutil.rmtree(tmp_path / "photos-1")
    computed = []
    comparison = crackgauge.compare(first, second, third, out=out, on_pair=computed.append)
    assert [(each.pair.before_visit, each.pair.after_visit) for each in computed] == [(2, 3)]
    assert (comparison.warnings, comparison.unpaired) == ((), ())
    grown, new = comparison.register
    assert (grown.name, grown.attention, new.name, new.attention[0]) == ("C1", ("growing", "past_limit"), "C2", "new")
    assert holds(grown.entries[1], "opening_mm", 0.1, 0.06) and holds(grown.entries[2], "opening_mm", 0.2, 0.08)
    opened_mm = np.subtract(figures(grown, "width_mm"), grown.entries[0].reported_width_mm)
    assert opened_mm == pytest.approx([0, *figures(grown, "opening_mm")[1:]])
    assert (figures(grown, "temperature_c"), figures(grown, "reading_mm")) == ([14, 15, 14], [None, 0.35, None])
    assert holds(grown.width_rate, "per_year_mm", 0.1, 0.05) and grown.length_rate.why_not == "no_trend"
    assert figures(new, "length_mm") == pytest.approx([0, 25], rel=0.2) and new.width_rate.why_not == "too_few_visits"
    (point,) = comparison.points
    assert (point.name, point.crack, figures(point, "reading_mm")) == ("=P1", "C1", [None, 0.35, None])
    assert holds(point.entries[2], "opening_mm", 0.2, 0.2)
    assert point.entries[1].width_mm == pytest.approx(point.entries[1].reported_width_mm)
    assert [names(folder) for folder in (first, second, third)] == [["C1"], ["C1"], ["C1", "C2"]]
    assert all("C2" in (third / name).read_text("utf-8") for name in ("report.html", "cracks.csv"))

    with (out / "register.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["C1"] * 3 + ["C2"] * 2 + ["'=P1"] * 3
    assert (rows[2]["date"], rows[2]["ids"]) == ("2026-05-01", "1")
    assert (
        float(rows[2]["width_low_mm"])
        < float(rows[2]["width_mm"])
        == pytest.approx(grown.entries[2].width_mm, abs=1e-4)
    )
    stored = Comparison.from_record(json.loads((out / "changes.json").read_bytes()))
    assert [(crack.name, crack.change, crack.before_visit) for crack in stored.cracks] == [
        ("C1", "grown", 2),
        ("C2", "new", 2),
    ]
    page = (out / "changes.html").read_text("utf-8")
    assert page.index("Needs attention") < page.index("wider by 0.") < page.index("a\u00a0year") < page.index("Photos<")

    shutil.rmtree(tmp_path / "photos-2")
    before = (out / "changes.json").read_bytes()
    status, printed = command("compare", first, second, third, "--out", out)
    assert (status, "C1: wider by" in printed, (out / "changes.json").read_bytes()) == (0, True, before)


def test_names_survive_joining_breaking_a_new_model_and_a_correction(visit, tmp_path):
    apart, whole = [(140, 0, 400, 0), (140, 460, 760, 0), LOWER], [UPPER, LOWER]
    first, second = visit(1, apart), visit(2, whole)
    comparison = crackgauge.compare(first, second, out=tmp_path / "out")
    assert (names(first), names(second)) == (["C2", "C3", "C1"], ["C2 C3", "C1"])
    joined = comparison.history("C3")
    assert (joined.name, joined.change, [each.name for each in joined.entries[0].references]) == (
        "C2",
        "grown",
        ["C2", "C3"],
    )
    assert joined.entries[1].length_change_mm == pytest.approx(6, abs=2)

    # Another model finds the lower crack in two pieces, and the upper one in its two old parts.
    visit(2, whole, missed=[np.s_[:165, 245:300], np.s_[165:, 190:240]], options=("--sensitivity", 0.6))
    assert names(second) == ["C2", "C3", "C1", "C1"]
    (longest, *_) = ResultsFolder(first).photo("a.png").cracks
    correct(first, Rejection(branches=[branch.tolist() for branch in longest.branches]))
    assert [crack.name for crack in ResultsFolder(first).photo("a.png").cracks] == ["C2", "C3"]


def test_names_survive_visits_that_miss_a_crack_or_do_not_cover_it(visit, tmp_path):
    def cracks(opening):
        return [(140, 0, 290, opening), (280, 450, 700, 0)]

    first, second = visit(1, cracks(0), (LEFT, RIGHT)), visit(2, cracks(0), (RIGHT,), [np.s_[:]], shape=(330, 380))
    third = visit(3, cracks(1.5), (LEFT, RIGHT))
    comparison = crackgauge.compare(first, second, third)
    grown, missed = comparison.register
    assert figures(grown, "change") == [None, "not_covered", "grown"] and grown.entries[2].compared_with == 1
    assert holds(grown.entries[2], "opening_mm", 0.15, 0.08)
    assert figures(missed, "change") == [None, "unchanged", "unchanged"]
    assert [[each.name for each in entry.references] for entry in missed.entries] == [[missed.name], [], [missed.name]]
    assert names(first) == ["-"], "without `out`, nothing is written"


def test_names_outlast_their_folders_and_are_never_given_again(visit, tmp_path):
    archived, second = visit(1, [UPPER, LOWER]), visit(2, [UPPER])
    archived.chmod(0o555)
    held = {path: path.read_bytes() for path in archived.rglob("*") if path.is_file()}
    (warning,) = crackgauge.compare(archived, second, out=tmp_path / "out").warnings
    assert "cannot be written" in warning
    assert {path: path.read_bytes() for path in archived.rglob("*") if path.is_file()} == held

    shutil.rmtree(tmp_path / "out")
    moved, third = shutil.move(second, tmp_path / "moved"), visit(3, [UPPER, (340, 200, 560, 0)])
    assert [each.name for each in crackgauge.compare(moved, third, out=tmp_path / "next").register] == ["C3", "C1"]
    gone = crackgauge.compare(archived, moved, third, out=tmp_path / "next").history("C2")
    archived.chmod(0o755)
    assert (gone.change, gone.attention, names(third)) == ("gone", (), ["C1", "C3"])


def test_two_registers_merge_and_an_earlier_visit_takes_the_later_names(visit, tmp_path):
    short, long = (280, 250, 400, 0), (140, 200, 600, 0)
    early = [visit(1, [short]), visit(2, [short])]
    late = [visit(3, [short, long]), visit(4, [short, long])]
    crackgauge.compare(*late, out=tmp_path / "late")
    assert [each.name for each in crackgauge.compare(early[1], *late, out=None).register] == ["C1", "C2"]
    crackgauge.compare(*early, out=tmp_path / "early")
    assert (names(early[0]), names(late[1])) == (["C1"], ["C1", "C2"])
    warnings = crackgauge.compare(*early, *late, out=tmp_path / "late").warnings
    assert "C1 is now C3" in warnings[0] and names(late[1]) == ["C3", "C1 C2"]


def test_a_crack_on_a_mapped_face_is_listed_once(visit, command, tmp_path):
    aims = (270, 210), (490, 210)
    first = visit(1, [(140, 90, 670, 0), (280, 150, 380, 0)], aims)
    second = visit(2, [(140, 90, 670, 1.5), (280, 150, 450, 0)], aims)
    assert len(crackgauge.compare(first, second, out=tmp_path / "out").cracks) > 2
    assert all(command("map", folder)[0] == 0 for folder in (first, second))
    comparison = crackgauge.compare(first, second, out=tmp_path / "out")
    wider, longer = comparison.cracks
    assert (wider.name, wider.notes[0], longer.name, longer.notes) == ("C1", "wider", "C3", ("longer",))
    least, most = sorted(part.width_change_mm for part in wider.parts)
    assert least < wider.width_change_mm < most
    on_map = json.loads((second / "map.json").read_bytes())["faces"][0]["cracks"]
    assert [crack["name"] for crack in on_map] == ["C1", "C3"]
    assert {crack.name for photo in ResultsFolder(second).photos() for crack in photo.cracks} == {"C1", "C3"}
    assert {each.map_id for each in comparison.history("C1").entries[1].references} == {on_map[0]["id"]}
    assert wider.length_mm == pytest.approx(on_map[0]["length_mm"], rel=0.1)
    assert longer.length_change_mm == pytest.approx(7, abs=1)


def test_photos_take_dates_which_stay_with_them_and_must_be_in_order(command, tmp_path, monkeypatch):
    monkeypatch.setattr(Bundle, "detect", dark_lines())
    paths, out = [tmp_path / f"{number}.png" for number in range(3)], tmp_path / "out"
    for number, path in enumerate(paths):
        photograph(path, wall([(*UPPER[:3], number)]), turn=TURNS[number], seed=number)

    def history(*arguments):
        status, printed = command("compare", *arguments, "--out", out, "--no-marker")
        assert status == 0, printed
        return Comparison.from_record(json.loads((out / "changes.json").read_bytes())).history("C1"), printed

    undated, _ = history(*paths)
    assert (undated.unit, undated.width_rate.why_not, figures(undated, "date")) == ("px", "too_few_visits", [None] * 3)
    dated, _ = history(*paths, "--date", "1=2020-01-01", "--date", "2=1 Jan 2021", "--date", "3=2022-01-01")
    assert holds(dated.width_rate, "per_year_px", 1, 0.5)
    swapped, printed = history(*paths, "--date", "2=2023-01-01")
    assert swapped.width_rate.why_not == "dates_contradict" and "contradict the order" in printed
    assert figures(swapped, "date") == ["2020-01-01", "2023-01-01", "2022-01-01"]
    for option, words in ("2020-01-01", "names no visit"), ("4=2020-01-01", "no visit 4"), ("1=03/05/2020", "could be"):
        status, printed = command("compare", *paths, "--out", out, "--no-marker", "--date", option)
        assert (status, words in printed) == (2, True)
    assert "at least two visits" in command("compare", paths[0], "--out", out)[1]
