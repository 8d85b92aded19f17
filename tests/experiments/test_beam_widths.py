"""Paper 1's rows, lengths and description of the data, on a beam test whose right answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from mlflow.artifacts import load_dict

from crackgauge.experiments.papers import beam_widths
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training.data import load_data
from crackgauge.photos.pixels import write_image
from crackgauge.workspace import Workspace


def crack_mask(width_px):
    """A vertical crack of 60 px that starts at column 60, and a speck above it."""
    mask = np.zeros((128, 128), np.uint8)
    mask[68:, 60 : 60 + width_px] = mask[2:4, 2:4] = 255
    return mask


@pytest.fixture
def beam_test(tmp_path):
    """Twenty frames at 2 px a millimetre, in which the crack opens by a pixel a frame. Every fifth is tested."""
    lines = ["frame,x,y,width_mm,length_mm,px_per_mm"]
    for number in range(1, 21):
        write_image(tmp_path / f"beams/frames/A/{number:02}.png", np.dstack([255 - crack_mask(number)] * 3))
        write_image(tmp_path / f"beams/masks/A/{number:02}.png", crack_mask(number))
        lines.append(f"A/{number:02},60,100,{number / 2},32,2")
    (tmp_path / "beams/widths.csv").write_text("\n".join(lines))
    settings = resolve(None, ["split.max_test=null"], model="unet-slim", budget="smoke", data=str(tmp_path / "beams"))
    workspace = Workspace(tmp_path / "runs")
    return settings, load_data(settings, workspace), workspace


def logged(workspace, key, file):
    (run,) = open_tracker(workspace.folder).search(key=key)
    return load_dict(f"{run.info.artifact_uri}/{file}")


def test_this_version_gives_its_known_outputs(beam_test, tmp_path):
    """If these change, stored stages are stale: raise BEAMS_VERSION along with the figures."""
    assert beam_widths.BEAMS_VERSION == 1
    settings, data, workspace = beam_test

    def dark_where_needed(rgb, needed):
        return (rgb[..., 0] < 128) & needed

    for row_px_per_mm, columns in ((2, [50, 51, 52, 53]), (1, [50, 51])):
        (row,) = beam_widths.frame_rows(data.beams.frames[3], dark_where_needed, row_px_per_mm)
        assert len(row) == 100 and np.flatnonzero(row).tolist() == columns

    tested = logged(workspace, beam_widths.describe_beams(data, workspace), "data.json")["splits"]["test"]
    mean_width_px = np.mean([2 * frame.points[0].width_mm for frame in data.beams.frames if frame.is_test])
    assert tested["by_beam"] == {"A": 4} and tested["crack_share"] == (60 * mean_width_px + 4) / 128**2

    write_image(tmp_path / "predictions/00000.png", crack_mask(3))
    record = SimpleNamespace(photos=data.splits.test[:1])
    trained = SimpleNamespace(key="a", folder=tmp_path, record=record, test_scores={})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(beam_widths, "_seconds_per_patch", lambda _: 0.1)
        key = beam_widths.BeamWidths(settings, data, trained, workspace).lengths()
    assert logged(workspace, key, "lengths.json")["frames"] == [{"beam": "A", "length_mm": 32, "found_mm": 30}]
