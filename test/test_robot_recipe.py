"""The manual's way from a pixel or an anchor to a robot's base, run as it is printed."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from data_trees import write_calibration

from surgical_perception import Calibration, StereoCalibration
from surgical_perception.sources.rendered import RenderedSource

EYE = replace(Calibration.pinhole(320, 256, 260, 260, 155, 130), D=[-0.15, 0.04, 0, 0, 0])
# A baseline that points slightly forwards makes rectifying turn both eyes.
RIG = StereoCalibration.from_extrinsics(EYE, EYE, np.eye(3), [-0.0045, 0, 0.000354])


def test_the_recipe_gives_the_true_points_in_the_base(checkout, tmp_path, monkeypatch):
    assert np.degrees(np.linalg.norm(cv2.Rodrigues(RIG.raw_to_rectified)[0])) == pytest.approx(4.5, abs=0.1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calibration").mkdir()
    for eye in ("left", "right"):
        write_calibration(tmp_path / f"calibration/{eye}.yaml", getattr(RIG, eye))
    raw_to_base = np.eye(4)
    raw_to_base[:3] = np.column_stack([cv2.Rodrigues(np.array([2.1, -0.6, 0.4]))[0], [0.08, -0.03, 0.11]])
    np.savetxt("hand_eye.txt", raw_to_base)
    first, second = RenderedSource(rig=RIG, stereo=True, frame_count=2, reach=0.3)
    x, y = 150, 70

    names = {"left": first.image, "right": first.right, "raw_pixel": (x, y)}
    names |= {"next_left": second.image, "next_right": second.right}
    exec(re.search(r"```python\n(.*?)```", (checkout / "docs/robot.md").read_text(), re.S)[1], names)

    before = np.append(first.depth_m[y, x] * np.append(RIG.left.rays(np.array([x, y])), 1), 1)
    after = np.linalg.inv(second.pose) @ first.pose @ before
    assert np.linalg.norm(after - before) > 0.002
    for found, true in ((names["pixel_in_base"], before), (names["anchors_in_base"], after)):
        assert 0 < np.linalg.norm(found - (raw_to_base @ true)[:3]) < 0.0005
    without_the_turn = raw_to_base @ np.append(names["anchors"].xyz[0], 1)
    assert np.linalg.norm(without_the_turn - raw_to_base @ after) > 0.004
