"""Rejecting many cracks, joining and assessing them, through the server and into the stored results."""

import json
import shutil

import pytest

from crackgauge.pipeline.crack_names import names_file
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.storage import write_json
from tests.web import inspection
from tests.web.test_api import serving

NAME = "deck/a.jpg"


@pytest.fixture(scope="module")
def _measured(tmp_path_factory):
    return inspection.measure_inspection(tmp_path_factory.mktemp("engineer"), {NAME: inspection.MAIN}).parent


@pytest.fixture
def folder(_measured, tmp_path):
    return shutil.copytree(_measured, tmp_path / "inspection") / "results"


@pytest.fixture
def ask(folder):
    """Posts a request about the photo, and returns its new view or, with `refused`, the message."""
    with serving(folder) as client:

        def post(path, body=None, refused=False, **query):
            answer = client.post(f"/api/{path}", params={"name": NAME, **query}, json=body)
            assert answer.is_client_error == refused, answer.text
            return answer.json()["detail"] if refused else answer.json()

        yield post


def seen(photo):
    return {crack["id"]: crack["width_max_at"] for crack in photo["cracks"]}


def said(photo):
    return {crack["id"]: crack["assessment"] for crack in photo["cracks"] if crack["assessment"]}


def test_many_cracks_are_rejected_in_one_step_unless_they_have_been_renumbered(ask):
    cracks = seen(ask("open"))
    assert "have changed" in ask("reject-all", {1: cracks[2], 2: cracks[1]}, refused=True)
    assert "at least two" in ask("join", {1: cracks[1]}, refused=True)
    photo = ask("reject-all", cracks)
    assert (photo["cracks"], len(photo["corrections"])) == ([], 1)
    assert seen(ask("undo")) == cracks


def test_an_assessment_is_edited_cleared_and_undone_as_one_correction(ask):
    assert "reason" in ask("assess", {"grade": "CS4"}, crack=1, refused=True)
    assert "CS1; CS2; CS3; CS4" in ask("assess", {"grade": "CS5", "reason": "r"}, crack=1, refused=True)
    assert "above 0" in ask("assess", {"width_mm": 0, "reason": "r"}, crack=1, refused=True)
    assert "1000 characters" in ask("assess", {"note": "n" * 1001}, crack=1, refused=True)
    assert ask("assess", {}, crack=1)["can_undo"] is False
    ask("assess", {"note": "first"}, crack=2)
    photo = ask("assess", {"grade": "CS4", "reason": "shear"}, crack=2)
    assert (photo["summary"]["verdict"], photo["summary"]["measured_verdict"], len(photo["corrections"])) == (
        "CS4",
        "CS2",
        1,
    )
    assert ask("assess", {"note": " "}, crack=2)["corrections"] == []
    assert said(ask("undo"))[2]["grade"] == "CS4"
    assert said(ask("undo"))[2]["note"] == "first"


def test_each_part_of_a_split_crack_can_be_assessed_by_itself(ask):
    ask("assess", {"note": "whole"}, crack=2)
    _, y = seen(ask("open"))[2]
    ask("correct", {"kind": "split", "points": [[300, y - 30], [300, y + 30]]})
    assert {key: each["note"] for key, each in said(ask("assess", {"note": "part"}, crack=3)).items()} == {
        2: "whole",
        3: "part",
    }
    assert list(said(ask("assess", {}, crack=3))) == [2]


def test_a_correction_that_would_do_nothing_is_refused_and_not_stored(ask):
    x, y = seen(ask("open"))[1]
    ask("correct", {"kind": "point", "name": "Joint A", "x": x, "y": y})
    for correction, message in [
        ({"kind": "split", "points": [[5, 5], [30, 5]]}, "crosses no crack"),
        ({"kind": "defect", "defect": "rust", "polygon": [[5, 5], [9, 9], [20, 20]]}, "encloses nothing"),
        ({"kind": "point", "name": "joint a ", "x": x, "y": y}, "already has a measuring point"),
        ({"kind": "point", "name": " ", "x": x, "y": y}, "cannot be empty"),
    ]:
        assert message in ask("correct", correction, refused=True)
    assert len(ask("open")["corrections"]) == 1


def test_a_set_grade_reaches_the_results_and_waits_for_its_scheme(folder):
    def stored():
        return json.loads((folder / "results.json").read_bytes())["photos"][0]

    with serving(folder) as client:
        client.post("/api/assess", params={"name": NAME, "crack": 1}, json={"grade": "CS4", "reason": "shear"})
        client.post("/api/scheme", json={"scheme": "vicroads"})
        assert "CS4, no longer holds" in said(client.get("/api/photo", params={"name": NAME}).json())[1]["warning"]
    assert stored()["verdict"] == "monitor"
    with serving(folder) as client:
        client.post("/api/scheme", json={})
    assert (stored()["verdict"], stored()["measured_verdict"]) == ("CS4", "CS2")


def test_a_lifelong_name_stays_on_the_page_through_a_correction(ask, folder):
    result, origin = ResultsFolder(folder).load(NAME)
    line = {"name": "C7", "token": "t", "points": result.cracks[0].branches[0].tolist()}
    write_json(names_file(folder, origin.pixels), {"lines": [line]})
    photo = ask("assess", {"note": "n"}, crack=1)
    assert {crack["id"]: crack["name"] for crack in photo["cracks"]} == {1: "C7", 2: None}
    assert photo["corrections"][0]["effect"] == "On crack 1 (C7)."
