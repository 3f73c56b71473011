import numpy as np

from surgical_perception import Pipeline
from surgical_perception.sources.rendered import RenderedSource


def test_the_pose_follows_the_camera():
    source = RenderedSource(23, 320, 256, frame_count=6, stereo=True, reach=0.4)
    frames, pipeline = list(source), Pipeline(source.rig, ["pose"], "cpu")
    for frame in frames:
        truth = np.linalg.inv(frames[0].pose) @ frame.pose
        pose = pipeline(frame.image, frame.right).pose
        np.testing.assert_allclose(pose[:3, 3], truth[:3, 3], atol=1e-4)
        np.testing.assert_allclose(pose[:3, :3], truth[:3, :3], atol=2e-3)
