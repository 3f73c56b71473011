"""What `depth` writes for Open3D and SLAM, and going on after an interruption."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from command import run
from data_trees import write_calibration

from surgical_perception import Calibration, Pipeline, StereoCalibration
from surgical_perception.camera.lens import rectified_image
from surgical_perception.cli.depth.rgbd import tissue_steps
from surgical_perception.pictures import colorize_depth
from surgical_perception.sources.images import read_image, write_image
from surgical_perception.sources.rendered import RenderedSource
from surgical_perception.sources.truth import rectified_truth
from surgical_perception.sources.video import VideoSource

EYE = replace(Calibration.pinhole(320, 256, 260, 260, 155, 130), D=[-0.15, 0.04, 0, 0, 0])
RIG = StereoCalibration.from_extrinsics(EYE, EYE, np.eye(3), [-0.0045, 0, 0.0003])
COUNT = 7


@pytest.fixture(scope="module")
def frames():
    return list(RenderedSource(rig=RIG, stereo=True, frame_count=8, reach=0.5))[:COUNT]


@pytest.fixture(scope="module")
def source(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for eye, view in (("left", "image"), ("right", "right")):
        write_calibration(folder / f"{eye}.yaml", getattr(RIG, eye))
        for index, frame in enumerate(frames):
            write_image(folder / eye / f"shot {index}.png", getattr(frame, view))
    return folder


@pytest.fixture(scope="module")
def whole(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert f"with a pose: {COUNT}" in run("depth", source, "--out", out)
    return out


@pytest.fixture(scope="module")
def interrupted(source, tmp_path_factory):
    """A run that met a broken file after five frames."""
    broken = shutil.copytree(source, tmp_path_factory.mktemp("broken") / "source")
    (broken / "right/shot 5.png").write_bytes(b"cut short")
    assert "cannot decode" in run("depth", broken, "--out", broken.parent / "out", status=1)
    return broken.parent / "out"


@pytest.fixture
def out(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "out")


def names(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def inodes(folder):
    return [file.stat().st_ino for file in sorted(folder.glob("depth/*"))]


def assert_true_poses(folder, frames):
    rows = np.loadtxt(folder / "rgbd/trajectory.txt")
    assert rows[:, 0] == pytest.approx(np.arange(len(frames)) / 25)
    origin = np.linalg.inv(rectified_truth(frames[0]).pose)
    for row, frame in zip(rows, frames, strict=True):
        true = origin @ rectified_truth(frame).pose
        assert np.linalg.norm(row[1:4] - true[:3, 3]) < 0.0003
        np.testing.assert_allclose(2 * row[4:7], cv2.Rodrigues(true[:3, :3])[0].ravel(), atol=0.004)
    assert np.linalg.norm(rows[4, 1:4]) > 0.004


def test_the_lists_name_rectified_colour_and_tissue_depth_in_tums_unit(whole, frames):
    rows = [line.split() for line in (whole / "rgbd/associations.txt").read_text().splitlines()]
    assert (whole / "rgbd/rgb.txt").read_text().split() == [word for row in rows for word in row[:2]]
    assert (whole / "rgbd/depth.txt").read_text().split() == [word for row in rows for word in row[2:]]
    assert (whole / "rgbd/names.txt").read_text().splitlines()[2] == "0.080000 shot 2"
    for index, (frame, (_, colour, _, depth)) in enumerate(zip(frames, rows, strict=True)):
        difference = read_image(whole / "rgbd" / colour).astype(int) - rectified_image(frame.image, RIG.left)
        assert np.abs(difference).mean() < 0.1
        metres = cv2.imread(str(whole / "rgbd" / depth), cv2.IMREAD_UNCHANGED) / 5000
        exact = np.load(whole / f"depth/shot {index}.npy")
        mask, confidence = (
            read_image(whole / f"{x}/shot {index}.png")[..., 0] for x in ("instruments", "confidence")
        )
        assert mask.mean() > 5 and np.array_equal(metres > 0, np.isfinite(exact) & (mask == 0))
        assert np.abs(metres - exact)[metres > 0].max() < 0.000101
        assert np.nanmedian(np.abs(metres / rectified_truth(frame).depth_m - 1)[metres > 0]) < 0.01
        assert np.median(confidence[metres > 0]) > 200 and not confidence[np.isnan(exact)].any()
    assert_true_poses(whole, frames)


def test_the_camera_is_the_rectified_one(whole):
    camera = json.loads((whole / "rgbd/camera.json").read_text())
    (fx, _, cx, _), (_, fy, cy, _), _ = RIG.left.P
    assert camera["intrinsic_matrix"] == [fx, 0, 0, 0, fy, 0, cx, cy, 1]
    assert [camera[key] for key in ("fx", "fy", "cx", "cy", "depth_scale")] == [fx, fy, cx, cy, 5000]
    assert camera["baseline_m"] == RIG.baseline_m and np.array_equal(camera["raw_to_rectified"], RIG.left.R)


def test_a_depth_that_16_bits_cannot_hold_is_unknown():
    depth = np.array([np.nan, np.inf, -1, 0.05, 13.1, 13.2], np.float32)
    assert tissue_steps(depth, None).tolist() == [0, 0, 0, 250, 65500, 0]


def test_an_interrupted_run_goes_on_in_the_same_origin(out, source, whole, frames):
    assert_true_poses(out, frames[:5])
    before = inodes(out)
    with (out / ".unfinished").open("a") as journal:
        journal.write('{"index": 5, "na')
    assert "2 frames at" in run("depth", source, "--out", out)
    assert inodes(out)[:5] == before and names(out) == names(whole)
    assert_true_poses(out, frames)
    assert (out / "rgbd/associations.txt").read_text() == (whole / "rgbd/associations.txt").read_text()
    for ours, theirs in zip(*(VideoSource(x / "preview.mp4") for x in (out, whole)), strict=True):
        assert np.abs(ours.image.astype(int) - theirs.image).mean() < 2


def test_a_file_that_a_power_cut_emptied_is_written_again(out, source, whole):
    (out / "rgbd/depth/000003.png").write_bytes(b"")
    assert "4 frames at" in run("depth", source, "--out", out)
    assert cv2.imread(str(out / "rgbd/depth/000003.png")).any() and names(out) == names(whole)


def test_where_the_pose_is_not_found_again_there_is_none(out, source, monkeypatch):
    real, calls = Pipeline.run, iter(range(99))

    def lost_at_first(*arguments):
        result = real(*arguments)
        return replace(result, pose=None) if next(calls) < 3 else result

    monkeypatch.setattr(Pipeline, "run", lost_at_first)
    assert f"with metres: {COUNT}, with a pose: 5" in run("depth", source, "--out", out)


def test_a_frozen_eye_is_noticed_right_after_the_interruption(out, source, tmp_path):
    frozen = shutil.copytree(source, tmp_path / "frozen")
    for index in (5, 6):
        shutil.copy(frozen / "right/shot 4.png", frozen / f"right/shot {index}.png")
    assert "first shot 5: the right image has stopped" in run("depth", frozen, "--out", out, status=1)
    assert len(inodes(out)) == 5


@pytest.mark.parametrize("change", ["calibration", "option"])
def test_other_settings_keep_no_frame(out, source, tmp_path, change):
    short = shutil.copytree(source, tmp_path / "short", ignore=shutil.ignore_patterns("shot [1-9]*"))
    before = np.load(out / "depth/shot 0.npy")
    if change == "calibration":
        write_calibration(short / "right.yaml", replace(RIG.right, P=RIG.right.P * [1, 1, 1, 2]))
    run("depth", short, "--out", out, *(["--min-confidence", 0.99] if change == "option" else []))
    after = np.load(out / "depth/shot 0.npy")
    if change == "calibration":
        assert np.nanmedian(after / before) == pytest.approx(2)
    else:
        assert np.isfinite(after).sum() < 0.9 * np.isfinite(before).sum()
    assert len(inodes(out)) == len(list(out.glob("rgbd/rgb/*"))) == 1


def test_each_camera_gets_a_data_set_of_its_own(serv_ct_root, serv_ct_truth, tmp_path):
    run("depth", serv_ct_root / "Experiment_1", "--out", tmp_path)
    for name, frame in zip(("rgbd", "rgbd_2"), serv_ct_truth["Experiment_1"], strict=True):
        assert json.loads((tmp_path / name / "camera.json").read_text())["fx"] == pytest.approx(
            frame.rig.focal_px
        )
        assert len((tmp_path / name / "associations.txt").read_text().splitlines()) == 1


def test_relative_depth_is_not_passed_off_as_metres(source, tmp_path):
    run("depth", source / "left/shot 0.png", "--calibration", source, "--out", tmp_path)
    assert {path.name for path in (tmp_path / "rgbd").iterdir()} == {
        "rgb",
        "rgb.txt",
        "names.txt",
        "camera.json",
    }
    assert "needs poses" in run(
        "depth", source, "--mode", "mono", "--fuse", "--out", tmp_path / "a", status=1
    )


def test_the_scale_s_colours_are_those_of_its_depths():
    depth = np.tile(1 / np.linspace(1 / 0.04, 1 / 0.12, 181, dtype=np.float32), (100, 1))
    plain = colorize_depth(depth, (0.04, 0.12))
    scale = colorize_depth(np.full((512, 640), 0.07, np.float32), (0.04, 0.12), in_metres=True)[-40:, :250]
    np.testing.assert_allclose(scale[8, 11:190:2], plain[0, 1::2], atol=8)
    assert (scale[24:] > 200).all(2).sum() > 50  # its numbers
    assert not colorize_depth(np.full((512, 640), np.nan, np.float32), in_metres=True).any()


def test_open3d_reads_it_and_fuses_the_true_surface(whole, frames, tmp_path):
    o3d = pytest.importorskip("open3d", reason="needs the fuse extra")
    from measure_surface import distances_mm

    def distances_of(points):
        return distances_mm(np.asarray(points) @ RIG.raw_to_rectified, frames[:5])

    camera = o3d.io.read_pinhole_camera_intrinsic(str(whole / "rgbd/camera.json"))
    path = o3d.io.read_pinhole_camera_trajectory(str(whole / "rgbd/trajectory.txt"))
    images = (o3d.io.read_image(str(whole / f"rgbd/{kind}/000004.png")) for kind in ("rgb", "depth"))
    view = o3d.geometry.RGBDImage.create_from_tum_format(*images)
    cloud = o3d.geometry.PointCloud.create_from_rgbd_image(view, camera, path.parameters[4].extrinsic)
    assert np.median(distances_of(cloud.points)) < 0.5

    assert "Surface of 7 frames" in run("fuse", whole, "--out", tmp_path / "a.ply")
    mesh = o3d.io.read_triangle_mesh(str(tmp_path / "a.ply"))
    vertices = np.asarray(mesh.vertices)
    assert np.median(distances_of(vertices)) < 0.4 < np.median(distances_of(1.03 * vertices))
    u, v = (vertices @ RIG.left.P[:2, :3].T / vertices[:, 2:]).round().astype(int).clip(0, (319, 255)).T
    colours = read_image(whole / "rgbd/rgb/000000.png")[v, u]
    assert np.median(np.abs(255 * np.asarray(mesh.vertex_colors) - colours)) < 8
    on_steel = read_image(whole / "instruments/shot 0.png")[v, u, 0] > 0
    assert (
        np.mean(on_steel & (np.abs(np.load(whole / "depth/shot 0.npy")[v, u] - vertices[:, 2]) < 0.001))
        < 0.005
    )
    assert "exists already" in run("fuse", whole, "--out", tmp_path / "a.ply", status=1)


def test_what_a_few_views_had_in_front_of_the_tissue_is_carved_away(whole, tmp_path):
    o3d = pytest.importorskip("open3d", reason="needs the fuse extra")
    folder = shutil.copytree(whole / "rgbd", tmp_path / "rgbd")
    for index in range(COUNT):
        depth = np.full((256, 320), 300, np.uint16)  # 60 mm
        depth[20:100, 110:210] = 150 if index < 3 else 300
        cv2.imwrite(str(folder / f"depth/{index:06d}.png"), depth)
    (folder / "trajectory.txt").write_text("".join(f"{n / 25} 0 0 0 0 0 0 1\n" for n in range(COUNT)))
    run("fuse", folder)
    depths = np.asarray(o3d.io.read_triangle_mesh(str(folder / "surface.ply")).vertices)[:, 2]
    assert len(depths) > 10_000 and depths == pytest.approx(0.06, abs=0.0001)
    (folder / "trajectory.txt").write_text("9 0 0 0 0 0 0 1\n")
    assert "no frame's stamp" in run("fuse", folder, "--out", tmp_path / "b.ply", status=1)
