"""Videos and series of photos as cameras save them, and as copying damages them."""

import shutil
import struct
import subprocess

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from crackgauge.errors import SettingsError
from crackgauge.loadtest.containers import ends_early
from crackgauge.loadtest.footage import FrameSelection
from crackgauge.loadtest.sources import PhotoSeries, Video
from tests.loadtest import filmed_beams
from tests.loadtest.filmed_beams import (
    at,
    folder_of,
    series,
    video_of,
)

by_threshold, measured = filmed_beams.by_threshold, filmed_beams.measured
beam, frames = filmed_beams.beam, filmed_beams.frames


def test_a_damaged_or_odd_frame_is_null_and_the_rest_is_measured(measured, beam, frames, tmp_path):
    folder = folder_of(tmp_path / "frames", [*frames[:9], frames[9][:100], *frames[10:]])
    (folder / "frame5.png").write_bytes((folder / "frame5.png").read_bytes()[:5000])
    record = measured(folder, *at(beam), status=1)
    assert [index for index, error in enumerate(record["frames"]["error"]) if error] == [5, 9]
    assert np.flatnonzero(np.isnan(series(record["gauges"][0]))).tolist() == [5, 9]


def test_a_cut_off_video_is_an_error_and_gives_only_whole_frames(command, measured, frames, tmp_path):
    for name, codec in (("cut.avi", "MJPG"), ("cut.mp4", "mp4v")):
        content = video_of(tmp_path / name, frames, codec).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) * 11 // 20])
    record = measured(tmp_path / "cut.avi", status=1)
    assert "cut off" in record["error"] and record["frames"]["frame"] == list(range(6))
    status, printed = command("measure", tmp_path / "cut.mp4", "--out", tmp_path / "out")
    assert status == 2 and "cut off or damaged" in printed


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *[("a.avi", "MJPG"), ("a.mkv", "mp4v"), ("a.webm", "VP80"), ("a.wmv", "WMV2")],
        *[("a.mts", "mpg2"), ("a.m2ts", "mpg2"), ("a.mpg", "mpg2"), ("a.mpeg", "PIM1")],
    ],
)
def test_a_cut_is_noticed_in_every_container(frames, tmp_path, name, codec):
    content = video_of(tmp_path / name, frames * 2, codec, 25).read_bytes()
    packet = 192 if content[4] == 0x47 else 188
    cuts = [len(content) * 2 // 3 // unit * unit for unit in (1, 4096, packet)]
    for saved in (content, *(content[:cut] for cut in cuts), content[: len(content) // 2].ljust(len(content), b"\0")):
        (tmp_path / name).write_bytes(saved)
        video = Video(tmp_path / name)
        assert (len(list(video.frames(FrameSelection()))) == 24) == (video.fault is None) == (saved == content)


def test_a_live_recording_that_states_no_size_is_whole_until_it_is_cut(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.webm", frames, "VP80").read_bytes())
    size_at = content.index(bytes.fromhex("18538067")) + 4
    content[size_at : size_at + 8] = bytes.fromhex("01ffffffffffffff")
    for end in len(content), len(content) // 2:
        (tmp_path / "a.webm").write_bytes(content[:end])
        assert ends_early(tmp_path / "a.webm") == (end < len(content))


@pytest.mark.parametrize("as_stack", [False, True])
def test_deep_frames_share_one_brightness_scale(tmp_path, as_stack):
    pages = [Image.fromarray(np.tile(np.linspace(0, top, 64).astype(np.uint16), (64, 1))) for top in (4000, 900, 2000)]
    paths = [tmp_path / f"{number}.tif" for number in range(1 if as_stack else 3)]
    for page, path in zip(pages, paths, strict=False):
        page.save(path, save_all=as_stack, append_images=pages[1:] * as_stack)
    brightest = [rgb.max() for _, rgb in PhotoSeries("test", paths).frames(FrameSelection())]
    assert brightest == pytest.approx([250, 56, 125], abs=2)


def test_a_variable_rate_keeps_each_frames_own_time(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.mp4", frames).read_bytes())
    table = content.rindex(b"stts")
    (step,) = struct.unpack_from(">I", content, table + 16)
    content[table + 8 : table + 20] = struct.pack(">5I", 2, 8, step // 2, 4, step * 2)
    for box in (b"stts", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        size = content.rindex(box) - 4
        struct.pack_into(">I", content, size, struct.unpack_from(">I", content, size)[0] + 8)
    (tmp_path / "a.mp4").write_bytes(content)
    video = Video(tmp_path / "a.mp4")
    assert [info.time_s for info, _ in video.frames(FrameSelection())] == pytest.approx(
        [*np.arange(9) / 20, 0.6, 0.8, 1]
    )
    assert video.fault is None


def test_a_clip_that_was_trimmed_without_encoding_is_whole(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.mp4", frames).read_bytes())
    (step,) = struct.unpack_from(">I", content, content.rindex(b"stts") + 16)
    struct.pack_into(">2I", content, content.rindex(b"elst") + 12, 700, 5 * step)
    (tmp_path / "a.mp4").write_bytes(content)
    video = Video(tmp_path / "a.mp4")
    assert [info.time_s for info, _ in video.frames(FrameSelection())] == pytest.approx(np.arange(7) / 10)
    assert video.fault is None


def test_a_video_whose_end_was_never_copied_is_damaged(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.mp4", frames * 3).read_bytes())
    end = content.rindex(b"moov") - 4
    content[end // 2 : end] = bytes(end - end // 2)
    (tmp_path / "a.mp4").write_bytes(content)
    video = Video(tmp_path / "a.mp4")
    assert len(list(video.frames(FrameSelection()))) < 30 and "damaged" in video.fault


def test_time_counts_from_the_first_frame_whatever_the_decoders_delay(frames, tmp_path):
    infos = [info for info, _ in Video(video_of(tmp_path / "a.avi", frames, "mpg2")).frames(FrameSelection())]
    assert [info.time_s for info in infos[:9]] == pytest.approx(np.arange(9) / 10)


def test_oblong_pixels_are_made_square(tmp_path):
    stored = np.full((90, 120), 200, np.uint8)
    stored[30:70, 30:60] = 20
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W120 H90 F25:1 A4:3 Cmono\nFRAME\n" + stored.tobytes())
    ((_, rgb),) = Video(tmp_path / "a.y4m").frames(FrameSelection())
    assert rgb.shape == (90, 160, 3) and cv2.boundingRect((rgb[..., 0] < 110).view(np.uint8)) == (40, 30, 40, 40)


def test_a_phone_held_upright_gives_upright_frames(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.mov", [np.rot90(frames[-1]).copy()] * 2).read_bytes())
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    (tmp_path / "a.mov").write_bytes(content)
    (_, rgb), _ = Video(tmp_path / "a.mov").frames(FrameSelection())
    assert np.abs(rgb - frames[-1].astype(int)).mean() < 5


def test_photos_give_their_exif_times_and_the_numbers_in_their_names(tmp_path):
    def photos(*seconds):
        for number, second in enumerate(seconds, 98):
            exif, (whole, part) = Image.Exif(), second.split(".")
            exif.get_ifd(ExifTags.IFD.Exif).update({0x9003: f"2026:03:01 10:00:{whole}", 0x9291: part})
            Image.new("RGB", (8, 8)).save(tmp_path / f"b2_{number}.jpg", exif=exif)
        paths = [tmp_path / f"b2_{number}.jpg" for number in (98, 99, 100)]
        return [(info.number, info.time_s) for info, _ in PhotoSeries("b2", paths).frames(FrameSelection())]

    assert photos("07.25", "07.75", "19.0") == [(98, 0), (99, 0.5), (100, 11.75)]
    assert photos("07.0", "07.0", "07.0") == [(98, None), (99, None), (100, None)]
    with pytest.raises(SettingsError, match="true order"):
        photos("07.0", "09.0", "08.0")


def test_one_frame_without_a_time_does_not_stop_a_choice_by_time(measured, frames, tmp_path):
    (folder := tmp_path / "timed").mkdir()
    for number, rgb in enumerate(frames[:6]):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[0x9003] = "" if number == 2 else f"2026:03:01 10:00:0{number}"
        Image.fromarray(rgb).save(folder / f"{number}.jpg", exif=exif)
    assert measured(folder, "--start", "1s", "--end", "4s")["frames"]["time_s"] == [1, None, 3, 4]


def test_a_matroska_file_may_last_longer_than_its_pictures_but_not_be_shorter_than_it_says(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.mkv", frames * 3).read_bytes())
    struct.pack_into(">d", content, content.index(bytes.fromhex("448988")) + 3, 9000)  # its duration, in ms
    half = content[: len(content) // 2]
    for saved, is_whole in (content, True), (half, False), (half.ljust(len(content), b"\0"), False):
        (tmp_path / "a.mkv").write_bytes(saved)
        video = Video(tmp_path / "a.mkv")
        assert video.frame_count == 90
        assert (len(list(video.frames(FrameSelection()))) == 36) == (video.fault is None) == is_whole


def test_a_file_of_the_right_length_is_damaged_if_the_decoder_stops_short(frames, tmp_path):
    content = bytearray(video_of(tmp_path / "a.webm", frames * 3, "VP80").read_bytes())
    key_frame = content.index(bytes.fromhex("9d012a"), len(content) // 3)  # the code that starts one
    content[key_frame : key_frame + 3] = bytes(3)
    (tmp_path / "a.webm").write_bytes(content)
    video = Video(tmp_path / "a.webm")
    assert len(list(video.frames(FrameSelection()))) < 30 and "damaged" in (video.fault or "")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="OpenCV cannot write sound")
@pytest.mark.parametrize("output", ["a.mkv", "a.MTS", "a.mpg", "a.wmv", "-movflags frag_keyframe+empty_moov a.mp4"])
def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path, output):
    sources = "-f lavfi -i testsrc=size=96x64:rate=25:duration=2 -f lavfi -i sine=duration=5"
    subprocess.run(f"ffmpeg -v error {sources} {output}".split(), cwd=tmp_path, check=True)
    video = Video(tmp_path / output.split()[-1])
    assert len(list(video.frames(FrameSelection()))) >= 50 and video.fault is None
