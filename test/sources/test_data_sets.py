import shutil

import numpy as np
import pytest

from surgical_perception import UserError
from surgical_perception.sources import open_source


def assert_views(frame, true, tolerance):
    for ours, theirs in ((frame.image, true.image), (frame.right, true.right)):
        assert np.abs(ours.astype(int) - theirs).mean() <= tolerance


@pytest.mark.parametrize("name", ["dataset_1/keyframe_1", "dataset_8/keyframe_0"])
def test_scared_gives_each_frame_its_truth_and_pose(scared_root, scared_truth, name):
    source = open_source(scared_root / name, stereo=True, truth=True)
    assert (source.rate_hz, source.frame_count) == (25, len(scared_truth[name]))
    assert source.rig.baseline_m == pytest.approx(0.004148, abs=1e-6)
    for index, (frame, true) in enumerate(zip(source, scared_truth[name], strict=True)):
        assert (frame.name, frame.time_s) == (f"{index:06d}", pytest.approx(index / 25))
        assert_views(frame, true, 4)
        np.testing.assert_allclose(frame.depth_m, true.depth_m, rtol=1e-5)
        np.testing.assert_allclose(frame.pose, true.pose, atol=1e-9)


def test_scared_selects_frames_and_names_one_that_is_missing(scared_root, scared_truth):
    source = open_source(scared_root / "dataset_1/keyframe_1")
    assert next(iter(source)).depth_m is None
    frames = list(source.recording.select([2, 0, 2]))
    assert [frame.name for frame in frames] == ["000000", "000002"]
    np.testing.assert_allclose(frames[1].depth_m, scared_truth["dataset_1/keyframe_1"][2].depth_m, rtol=1e-5)
    with pytest.raises(UserError, match=r"rgb\.mp4 has no frame 3"):
        list(source.recording.select([3]))


def test_scared_with_only_a_keyframe_or_only_a_video(scared_root, scared_truth):
    (frame,) = open_source(scared_root / "dataset_1/keyframe_5", truth=True)
    (true,) = scared_truth["dataset_1/keyframe_5"]
    assert_views(frame, true, 0)
    np.testing.assert_allclose(frame.depth_m, true.depth_m, rtol=1e-5)
    video = open_source(scared_root / "dataset_9/keyframe_0", truth=True)
    assert not video.has_truth and [(frame.depth_m, frame.pose) for frame in video] == [(None, None)] * 2


@pytest.mark.parametrize("name", ["rectified01", "rectified14"])
def test_hamlyn_gives_whole_images_and_the_left_depth(hamlyn_root, hamlyn_truth, name):
    source = open_source(hamlyn_root / name, truth=True)
    for frame, true in zip(source, hamlyn_truth[name], strict=True):
        assert_views(frame, true, 2)
        np.testing.assert_allclose(frame.depth_m, true.depth_m, atol=0.000501)
    assert source.calibration.K[0, 0] == 0.75 * frame.image.shape[1] and source.rig is None


def test_serv_ct_gives_each_pair_its_rig_and_masks(serv_ct_root, serv_ct_truth):
    source = open_source(serv_ct_root / "Experiment_1", stereo=True, truth=True)
    for frame, true in zip(source, serv_ct_truth["Experiment_1"], strict=True):
        assert_views(frame, true, 0)
        np.testing.assert_allclose(frame.rig.right.P, true.rig.right.P)
        np.testing.assert_allclose(frame.depth_m, true.depth_m, atol=3e-6)
        assert frame.name == true.name and np.array_equal(frame.occluded, true.occluded)


@pytest.mark.parametrize(
    ("root", "folder", "file"),
    [
        ("scared_root", "dataset_8/keyframe_0", "endoscope_calibration.yaml"),
        ("scared_root", "dataset_8/keyframe_0", "data/rgb.mp4"),
        ("scared_root", "dataset_1/keyframe_5", "Right_Image.png"),
        ("hamlyn_root", "rectified01", "depth01/0000000001.png"),
        ("serv_ct_root", "Experiment_1", "Rectified_calibration/002.json"),
    ],
)
@pytest.mark.parametrize("fault", ["missing", "cut"])
def test_a_missing_or_truncated_file_is_named(request, tmp_path, root, folder, file, fault):
    copy = shutil.copytree(request.getfixturevalue(root) / folder, tmp_path / "copy")
    if fault == "cut":
        (copy / file).write_bytes((copy / file).read_bytes()[:200])
    else:
        (copy / file).unlink()
    with pytest.raises(UserError, match=str(copy / file)):
        list(open_source(copy, truth=True))


def test_a_folder_of_sequences_names_one(scared_root, hamlyn_root):
    for folder, example in ((scared_root, "dataset_1/keyframe_1"), (hamlyn_root, "rectified01")):
        with pytest.raises(UserError, match=f"such as {folder / example}"):
            open_source(folder)
