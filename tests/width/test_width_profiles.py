from collections import Counter

import pytest

from crackgauge.errors import DataError
from crackgauge.labels.width_profiles import read_width_profiles

CLEAN = "x, width_m, mean_res, width_px\n7,{width},0.1,2\nintensities\n140.,60.5,141."


def write_subset(folder, widths_mm):
    folder.mkdir()
    for number, width_mm in enumerate(widths_mm):
        (folder / f"DSC{number:05}.csv").write_text(CLEAN.format(width=width_mm))


def test_a_run_ends_at_a_new_width_or_subset_but_not_at_one_odd_label(tmp_path):
    write_subset(tmp_path / "BridgeS", [0.1, 0.1, 0.15, 0.1, 0.2, 0.2])
    write_subset(tmp_path / "Indoors", [0.2, 0.2, 0.8])
    (tmp_path / "LICENSE").write_text("text")
    profiles = read_width_profiles(tmp_path)
    assert [profile.run for profile in profiles] == [0, 0, 0, 0, 1, 1, 2, 2, 3]
    odd = profiles[2]
    assert (odd.name, odd.subset, odd.width_mm, odd.width_px) == ("DSC00002", "BridgeS", 0.15, pytest.approx(1.5))


def test_a_file_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    (tmp_path / "Indoors").mkdir()
    saved = "\ufeffWidth_m,Mean_res,\r\n0.2,0.1,\r\n,,\r\nintensities,,\r\n140,60.5,141\r\n"
    (tmp_path / "Indoors" / "A.CSV").write_bytes(saved.encode())
    (profile,) = read_width_profiles(tmp_path)
    assert (profile.width_mm, profile.mm_per_px, profile.grey_values.tolist()) == (0.2, 0.1, [140, 60.5, 141])


@pytest.mark.parametrize(
    "text", ["", CLEAN.format(width="wide"), CLEAN.format(width="nan"), CLEAN.format(width=1).replace("0.1", "0")]
)
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "Indoors").mkdir()
    (tmp_path / "Indoors" / "bad.csv").write_text(text)
    with pytest.raises(DataError, match=r"bad\.csv"):
        read_width_profiles(tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(DataError, match="No width profiles"):
        read_width_profiles(tmp_path / "absent")


def test_real_series_with_an_odd_label_stay_whole(real_data):
    profiles = read_width_profiles(real_data / "width-profiles")
    assert Counter(profile.subset for profile in profiles) == {"BridgeS": 374, "Indoors": 68}
    run = {profile.name: profile.run for profile in profiles}
    assert run["DSC06776"] == run["DSC06779"] == run["DSC06781"] != run["DSC06782"] == run["DSC06785"]
    assert min(Counter(run.values()).values()) >= 4
