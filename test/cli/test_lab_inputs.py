"""Recordings as labs have them, through the commands: the right metres, or none and the true cause."""

import numpy as np
import pytest
from typer.testing import CliRunner

from surgical_perception import UserError
from surgical_perception.cli.main import app

RIG = "packed_stereo/rig.yaml"


@pytest.fixture
def run(data, monkeypatch):
    monkeypatch.chdir(data.parent / "inputs")
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def medians(folder):
    return [float(np.nanmedian(np.load(file))) for file in sorted(folder.glob("*.npy"))]


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("rectified_twice/bag --calibration rectified_twice/calibration", 1),
        ("lost_files", 2),
        ("zero_stamps/bag", 3),
        ("binned_twice/bag", 1),
        (f"packed_stereo/side_by_side.mp4 --calibration {RIG}", 4),
        ("packed_stereo/stacked.mp4 --calibration opencv_two_files", 4),
        (f"packed_stereo/alternate_rows.avi --calibration {RIG}", 1),
        ("twelve_bits_in_16/bag", 1),
        ("hamlyn_rectified/rectified01", 1),
        ("one_video_per_eye", 4),
        ("scared_video_only/keyframe_0", 4),
        ("endovis_txt", 1),
        (f"ros1_bag/scope.bag --calibration {RIG}", None),
        ("encoding_8uc3/bag", 1),
        ("encoding_nv12/bag", 1),
    ],
)
def test_the_right_depth(run, tmp_path, arguments, count):
    assert run("depth", *arguments.split(), "--out", tmp_path).exit_code == 0
    found = medians(tmp_path / "depth")
    assert found and found == pytest.approx([0.0575] * (count or len(found)), rel=0.01)


@pytest.mark.parametrize("command", ["depth", "track", "check"])
@pytest.mark.parametrize(
    ("source", "words", "good_frames"),
    [
        ("frozen_eye", "2 frames .* first 001: the right image has stopped changing", 1),
        ("one_image_twice", "both eyes show the same image", 0),
        ("stale_calibration", "3.0 px apart vertically, 1[78]% of their parallax.*calibrate again", 0),
        ("stale_called_swapped", "7.0 px apart vertically.*calibrate again", 0),
    ],
)
def test_no_metres_and_the_cause(run, tmp_path, command, source, words, good_frames):
    out = () if command == "check" else ("--out", tmp_path / "out")
    with pytest.raises(UserError, match=words):
        run(command, source, *out)
    if command == "depth":
        assert medians(tmp_path / "out/depth") == pytest.approx([0.0575] * good_frames, rel=0.01)
    if command == "track":
        rows = np.genfromtxt(tmp_path / "out", delimiter=",", names=True)
        assert len(rows) > 100 and len(set(rows["frame"][np.isfinite(rows["z"])])) == good_frames


@pytest.mark.parametrize("command", ["depth", "track"])
def test_a_failed_run_does_not_block_the_corrected_one_but_a_finished_one_does(run, tmp_path, command):
    arguments = [command, "frozen_eye", "--out", tmp_path / "out"]
    with pytest.raises(UserError, match="stopped changing"):
        run(*arguments)
    arguments[1] = "lost_files"
    assert "a failed run left" in run(*arguments).stderr
    with pytest.raises(UserError, match="exists"):
        run(*arguments)


def test_a_raised_limit_gives_metres_with_the_rig_s_warning_once(run, tmp_path):
    result = run("depth", "stale_calibration", "--max-scale-doubt", 0.5, "--out", tmp_path)
    assert result.stderr.count("apart vertically") == 1 and len(medians(tmp_path / "depth")) == 1


def test_two_eyes_in_one_image_get_no_mono_depth_until_they_are_named(run, tmp_path):
    with pytest.raises(UserError, match=r"two eyes.*--packing stacked"):
        run("depth", "packed_stereo/stacked.mp4", "--out", tmp_path)
    run("depth", "packed_stereo/stacked.mp4", "--packing", "stacked", "--out", tmp_path)
    assert np.load(tmp_path / "relative_depth/000000.npy").shape == (256, 320)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("trimmed_video/clip.mp4", 12),
        ("opencv_file_in_mono --mode mono --calibration opencv_file_in_mono/rig.yaml", 1),
    ],
)
def test_mono_depth(run, tmp_path, arguments, count):
    run("depth", *arguments.split(), "--out", tmp_path)
    assert len(medians(tmp_path / "relative_depth")) == count


def test_no_feature_lies_on_a_grey_menu(run, tmp_path):
    run("track", "grey_panel/still_scene.mp4", "--out", tmp_path / "tracks.csv")
    v = np.genfromtxt(tmp_path / "tracks.csv", delimiter=",", names=True)["v"]
    assert len(v) > 1000 and 32 <= v.min() < 48


def test_check_says_that_a_calibration_fits(run):
    said = run("check", "one_video_per_eye").stdout
    assert "baseline 4.500 mm" in said and "in 4 of 4 frames, at 57." in said and "fits" in said
