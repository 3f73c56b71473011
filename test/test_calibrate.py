from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from chessboards import BOARD, RIG, poses, render_pair, true_corners
from typer.testing import CliRunner

from surgical_perception import StereoCalibration, StereoDepth, UserError
from surgical_perception.camera.chessboard import views
from surgical_perception.camera.chessboard.board import Board
from surgical_perception.camera.chessboard.calibrate import calibrate_rig, calibrate_views
from surgical_perception.camera.chessboard.corners import find_corner_pairs, ordered_like
from surgical_perception.camera.chessboard.measure import measure_squares, side_of, square_m
from surgical_perception.camera.lens import to_rectified_points
from surgical_perception.cli.main import app
from surgical_perception.sources.images import read_image, write_image

POSES = list(poses(8))
UNSEEN = next(poses(1, seed=5, far=0.07))


@pytest.fixture(scope="module")
def pairs():
    return [render_pair(pose, contrast=0.5, noise=3, seed=seed) for seed, pose in enumerate(POSES)]


def calibrate(source, out, *more, board="11x8"):
    arguments = ["calibrate", source, "--board", board, "--square-mm", 3, "--out", out, *more]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def calibrated(pairs, tmp_path_factory):
    """The folder of images, with the calibration in out/, and what the command printed."""
    folder = tmp_path_factory.mktemp("board")
    for index, pair in enumerate(pairs):
        for eye, image in zip(("left", "right"), pair, strict=True):
            write_image(folder / eye / f"{index}.bmp", image)
    return folder, calibrate(folder, folder / "out").stdout


def search_of(corners, noise_px=0.15):
    random = np.random.default_rng(0)
    found = [views.View(np.float32(each + random.normal(0, noise_px, each.shape)), 1) for each in corners]
    return views.Search((640, 480), len(found), found)


def test_the_command_finds_the_rig(calibrated):
    folder, printed = calibrated
    rig = StereoCalibration.load(folder / "out")
    assert rig.baseline_m == pytest.approx(RIG.baseline_m, rel=0.005)
    for found, true in ((rig.left, RIG.left), (rig.right, RIG.right)):
        assert found.K.diagonal() == pytest.approx(true.K.diagonal(), rel=0.005)
    assert "8 views are used" in printed
    assert float(printed.split("measured square")[1].split()[0]) == pytest.approx(3, rel=0.003)
    assert read_image(folder / "out/coverage.png").shape == (484, 1288, 3)


def test_stereo_depth_then_measures_an_unseen_board_within_one_percent(calibrated):
    rig = StereoCalibration.load(calibrated[0] / "out")
    depth = StereoDepth(rig, device="cpu")(*render_pair(UNSEEN)).depth
    pixels = to_rectified_points(rig.left, true_corners(UNSEEN)[0])
    z = cv2.remap(depth, np.float32([pixels]), None, cv2.INTER_LINEAR)[0]
    points = np.column_stack([pixels, np.ones(len(z))]) @ np.linalg.inv(rig.left.P[:, :3]).T * z[:, None]
    sides = np.linalg.norm(np.diff(points.reshape(8, 11, 3), axis=1), axis=2)
    assert np.isfinite(z).mean() > 0.9
    assert np.nanmedian(sides) == pytest.approx(0.003, rel=0.01)
    assert np.nanmedian(np.linalg.norm(points, axis=1)) == pytest.approx(
        np.linalg.norm(UNSEEN[:3, 3]), rel=0.02
    )


def test_packed_images_with_the_right_eye_first_give_the_same_files(calibrated, pairs, tmp_path):
    for index, (left, right) in enumerate(pairs):
        write_image(tmp_path / f"{index}.bmp", np.hstack([right, left]))
    calibrate(tmp_path, tmp_path / "out", "--packing", "side_by_side", "--swap-eyes")
    assert StereoCalibration.load(tmp_path / "out") == StereoCalibration.load(calibrated[0] / "out")


def test_rectified_images_are_refused(data, tmp_path):
    with pytest.raises(UserError, match="rectified already"):
        calibrate(data.parent / "inputs/rectified_twice/bag", tmp_path)


def test_it_never_overwrites(calibrated, tmp_path):
    (tmp_path / "right.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"right\.yaml exists already"):
        calibrate(calibrated[0], tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_full_disk_leaves_nothing(calibrated, tmp_path, monkeypatch):
    def write_bytes(file, content):
        if "right" in file.name:
            raise OSError(28, "No space left on device")
        file.write_text("part")

    result = calibrate_views(search_of(map(true_corners, POSES)), BOARD)
    monkeypatch.setattr("surgical_perception.camera.chessboard.calibrate.calibrate_rig", lambda *_: result)
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(UserError, match="No space left"):
        calibrate(calibrated[0], tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("counts", [(12, 9), (10, 8)])
def test_a_wrong_board_is_told_the_right_one(pairs, counts):
    with pytest.raises(UserError, match="give --board 11x8"):
        calibrate_rig(pairs[:2], Board(*counts, 0.003))


@pytest.mark.parametrize(("corners", "side"), [("11", 3), ("2x8", 3), ("900x8", 3), ("11x8", 0.003)])
def test_an_absurd_board_is_refused(corners, side):
    assert Board.parse("11 X 8", 3) == BOARD
    with pytest.raises(UserError, match="--board must" if side == 3 else "--square-mm must"):
        Board.parse(corners, side)


@pytest.mark.parametrize(
    ("far", "look"), [(0.07, {"contrast": 0.2, "noise": 4}), (0.25, {}), (0.07, {"comb_px": 3})]
)
def test_a_dim_tiny_or_interlaced_board_is_measured(far, look):
    pose = next(poses(1, near=far, far=far, spread=0.5))
    assert measure_squares(RIG, *render_pair(pose, **look), BOARD) == pytest.approx(0.003, rel=0.005)


def test_the_measured_square_shows_a_wrong_baseline_and_is_none_without_a_board(pairs):
    longer = StereoCalibration(RIG.left, replace(RIG.right, P=RIG.right.P * [1, 1, 1, 1.1]))
    assert measure_squares(longer, *pairs[0], BOARD) == pytest.approx(0.0033, rel=0.003)
    assert measure_squares(RIG, pairs[0][0], np.full_like(pairs[0][1], 99), BOARD) is None
    behind = true_corners(POSES[0]) + np.array([[[0, 0]], [[200, 0]]])
    assert square_m(RIG, behind, BOARD) is None


def test_noise_in_depth_does_not_lengthen_the_square():
    points = BOARD.grid() * 3 + np.random.default_rng(0).normal(0, (0, 0, 0.5), (88, 3))
    assert side_of(points, BOARD) == pytest.approx(3, rel=0.001)


@pytest.mark.parametrize("board", [BOARD, Board(7, 7, 0.003)])
def test_the_eyes_corners_are_put_in_one_order(board):
    left, right = true_corners(POSES[0], board=board)
    grid = right.reshape(board.rows, board.columns, 2)
    for turns in range(0, 4, 1 if board.rows == board.columns else 2):
        np.testing.assert_array_equal(ordered_like(left, np.rot90(grid, turns).reshape(-1, 2), board), right)


def test_a_large_image_has_its_corners_in_its_own_pixels(pairs):
    large = [cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for image in pairs[0]]
    true = 2 * true_corners(POSES[0]) + 0.5
    found = find_corner_pairs(*large, BOARD)
    assert np.abs(ordered_like(true[1], found[1], BOARD) - true[1]).mean() < 0.15


def test_views_where_the_board_moved_between_the_eyes_are_left_out():
    corners = [true_corners(pose) for pose in poses(12)]
    corners[2][1], corners[7][1] = corners[3][1], corners[7][1] + (3, 0)
    result = calibrate_views(search_of(corners), BOARD)
    assert [view[0, 0] for view in result.outliers] == [
        pytest.approx(corners[n][0, 0], abs=1) for n in (2, 7)
    ]
    assert result.rig.baseline_m == pytest.approx(RIG.baseline_m, rel=0.003)


def test_corners_that_a_glint_moved_do_not_bend_the_rig():
    corners = [true_corners(pose) for pose in POSES]
    for index, view in enumerate(corners):
        view[1, 10 * index : 10 * index + 3, 0] += 4
    rig = calibrate_views(search_of(corners, 0.05), BOARD).rig
    assert square_m(rig, true_corners(UNSEEN), BOARD) == pytest.approx(0.003, rel=0.001)


def test_a_bowed_board_near_the_centre_still_gives_the_focal_length_and_a_tame_lens():
    class Bowed(Board):
        def grid(self):
            flat = super().grid()
            return flat + np.outer((flat[:, 0] / 5 - 1) ** 2, (0, 0, 0.05))

    corners = [true_corners(pose, board=Bowed(11, 8, 0.003)) for pose in poses(10, near=0.08, spread=0.4)]
    result = calibrate_views(search_of(corners), BOARD)
    assert result.rig.focal_px == pytest.approx(RIG.focal_px, rel=0.007)
    assert [warning[:21] for warning in result.warnings] == ["the boards reach only"]
    at_the_edges = [square_m(result.rig, true_corners(pose), BOARD) for pose in poses(9, 1, near=0.09)]
    assert at_the_edges == pytest.approx([0.003] * 9, rel=0.01)


@pytest.mark.parametrize(
    ("corners", "noise_px", "words"),
    [
        ([true_corners(pose) for pose in POSES[:5]], 0.1, "in 5 of 5 pairs, and 6 are needed"),
        ([true_corners(POSES[0])] * 9, 0.1, "in 9 pairs, but in only 1 different"),
        ([true_corners(pose) for pose in poses(7, tilt=0)], 0.1, "focal length.*tilted"),
        ([true_corners(pose) for pose in POSES], 1.5, "corners lie 2..* px from"),
        ([true_corners(pose)[::-1] for pose in POSES], 0.1, "come from the right camera"),
        ([true_corners(pose)[[0, 0]] for pose in POSES], 0, "same image"),
    ],
    ids=["few", "alike", "untilted", "noisy", "swapped", "one image"],
)
def test_a_poor_set_is_refused_with_its_cause(corners, noise_px, words):
    with pytest.raises(UserError, match=words):
        calibrate_views(search_of(corners, noise_px), BOARD)


def test_of_like_views_the_sharpest_is_kept_and_their_number_is_bounded():
    search = search_of([true_corners(pose) for pose in poses(60)])
    sharp = views.View(search.views[0].corners + 1, 0.5)
    search.views.append(sharp)
    kept = views.varied_views(search, BOARD)
    assert sharp in kept and search.views[0] not in kept
    assert 25 < len(kept) <= views.MAX_VIEWS


@pytest.mark.parametrize(("still", "kept"), [(16, 16), (8, 20)])
def test_moving_views_count_only_if_too_few_are_still(still, kept):
    found = [views.View(true_corners(pose), 1, 0 if n < still else 5) for n, pose in enumerate(poses(20))]
    assert views.varied_views(views.Search((640, 480), 20, found), BOARD) == found[:kept]


def test_a_long_video_is_searched_only_where_it_is_still(monkeypatch):
    texture = np.random.default_rng(0).integers(0, 255, (16, 16), np.uint8)
    searched = []
    monkeypatch.setattr(views, "_SEARCHED_PAIRS", 10)
    monkeypatch.setattr(views, "find_corner_pairs", lambda left, right, board: searched.append(right[0, 0]))
    monkeypatch.setattr(views, "count_corners", lambda image: None)
    # It moves by a pixel a frame, except on frames 3, 8, 13 and so on.
    video = [(np.roll(texture, n - (n + 2) // 5, 1), np.full((16, 16), n)) for n in range(50)]
    views.search_views(video, BOARD, len(video))
    assert searched == list(range(3, 50, 5))
    assert views.search_views(video, BOARD, None).searched == 14
