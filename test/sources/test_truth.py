from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from surgical_perception import Calibration
from surgical_perception.messages.fields import pose_fields, pose_from_message
from surgical_perception.sources import Camera, Frame
from surgical_perception.sources.truth import raw_depth, raw_pose, rectified_truth

PIXELS = np.dstack(np.meshgrid(np.arange(160), np.arange(128)))


def turns(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


def plane_depth(camera, normal):
    return (0.07 / (camera.rays(PIXELS) @ normal[:2] + normal[2])).astype(np.float32)


@settings(max_examples=15)
@given(turns(0.1), st.floats(-0.1, 0.1))
def test_a_plane_s_depth_turns_with_the_camera_and_back(turn, k1):
    pinhole = Calibration.pinhole(160, 128, 150, 150, 75, 66)
    camera = replace(pinhole, R=cv2.Rodrigues(turn)[0], D=[k1, 0, 0, 0, 0])
    normal = np.array([0.1, -0.1, 1])
    raw = plane_depth(camera, normal)
    _, depth_m, pose = rectified_truth(Frame(None, 0, "", None, raw, np.eye(4), camera=Camera(camera)))
    expected = plane_depth(pinhole, pose[:3, :3].T @ normal)
    for ours, theirs in ((depth_m, expected), (raw_depth(depth_m, camera), raw)):
        assert np.isfinite(ours).mean() > 0.6 and np.nanmax(np.abs(ours / theirs - 1)) < 0.002
    np.testing.assert_allclose(raw_pose(pose, camera), np.eye(4), atol=1e-12)


@given(turns(1.8))
@example(np.array([0, np.pi, 0]))
def test_a_pose_becomes_its_quaternion_and_back(turn):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], (1, 2, 3)
    position, orientation = pose_fields(pose)
    angle = np.linalg.norm(turn)
    expected = [*(turn / 2 * np.sinc(angle / 2 / np.pi)), np.cos(angle / 2)]
    assert abs(abs(np.dot([orientation[name] for name in "xyzw"], expected)) - 1) < 1e-12
    fields = SimpleNamespace(position=SimpleNamespace(**position), orientation=SimpleNamespace(**orientation))
    np.testing.assert_allclose(pose_from_message(SimpleNamespace(pose=fields)), pose, atol=1e-9)


def test_a_lens_that_folds_back_gives_no_truth_beyond_its_view():
    camera = Calibration.pinhole(160, 128, 150, 150, 80, 64)
    wide = replace(camera, D=[-0.15, 0, 0, 0, 0], P=Calibration.pinhole(160, 128, 30, 30, 80, 64).P)
    frame = Frame(None, 0, "", None, np.ones((128, 160), np.float32), camera=Camera(wide))
    depth_m = rectified_truth(frame).depth_m
    assert depth_m[64, 80] == 1 and np.isnan(depth_m[:, :55]).all()
