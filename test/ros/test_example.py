"""examples/camera_motion.py behind the real nodes, against the rendered scene's true poses.

Each node has a camera of its own, so that the tests choose which frames each one misses.
"""

import sys
from contextlib import ExitStack
from itertools import count, islice

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from samples import MATCHES, read_matches

from surgical_perception.messages.fields import pose_from_message
from surgical_perception.sources.rendered import RenderedSource

DEPTH = "depth/image"
_ticks = count(10**6)


class Bench:
    def __init__(self, example, depth, features, poses, frames):
        self.example, self.depth, self.features = example, depth, features
        self.poses, self.frames = poses, frames

    def show(self, index, depth=True, features=True, tick=None, mask=1):
        """Returns the frame's tick, once the chosen nodes have answered it."""
        tick = tick or next(_ticks)
        pair = self.frames[index].image * mask, self.frames[index].right * mask
        for camera, topic, chosen in ((self.features, MATCHES, features), (self.depth, DEPTH, depth)):
            if chosen:
                camera.outputs.pop(tick, None)
                camera.send(pair, tick)
                camera.node.until(lambda camera=camera, topic=topic: topic in camera.outputs[tick])
        return tick

    def pose_at(self, tick):
        return next((pose for pose in self.poses if self.depth.tick_of(pose.header) == tick), None)

    def wait_for_pose(self, tick):
        return self.example.until(lambda: self.pose_at(tick))

    def start_again(self):
        """A blind frame ends all tracks, so the next one is an origin."""
        self.show(0, mask=np.uint8(0))
        return self.wait_for_pose(self.show(0))

    def errors(self, message, index, origin_index=0):
        """Millimetres and degrees."""
        truth = np.linalg.inv(self.frames[origin_index].pose) @ self.frames[index].pose
        error = np.linalg.inv(truth) @ pose_from_message(message)
        turn = cv2.Rodrigues(error[:3, :3])[0]
        return 1000 * np.linalg.norm(error[:3, 3]), np.degrees(np.linalg.norm(turn))


@pytest.fixture(scope="module")
def bench(ros, checkout):
    command = [sys.executable, checkout / "examples/camera_motion.py", "--ros-args", "-r", "__ns:=/motion"]
    command += ["-r", f"{MATCHES}:=/motion_tracks/{MATCHES}"]
    with ExitStack() as stack:
        example = stack.enter_context(ros.start("camera_motion", "/motion", command=command))
        nodes = [
            stack.enter_context(ros.start(name, namespace, mode="stereo"))
            for name, namespace in (("depth_node", "/motion"), ("feature_node", "/motion_tracks"))
        ]
        poses = stack.enter_context(ros.listen("/motion/camera_pose", PoseStamped))
        source = RenderedSource(width=320, height=256, frame_count=16, stereo=True)
        frames = list(islice(source, 9))  # from one end of the swing to the other
        cameras = [stack.enter_context(ros.camera(node.ready(), stereo=True)) for node in nodes]
        for camera, topic in zip(cameras, (DEPTH, MATCHES), strict=True):
            camera.calibrate(source.rig)
            camera.exchange((frames[0].image, frames[0].right), topic)
        bench = Bench(example, *cameras, poses, frames)
        example.until(lambda: bench.show(0) and poses)  # until discovery has let everything through
        yield bench
    assert example.process.returncode == 0 and "Traceback" not in example.log


def test_poses_follow_the_truth_while_the_nodes_miss_different_frames(bench):
    origin = bench.start_again()
    ticks = {index: bench.show(index, index % 2 == 0, index not in (2, 6)) for index in range(1, 9)}
    poses = {index: bench.wait_for_pose(tick) for index, tick in ticks.items() if index not in (2, 6)}
    assert {pose.header.frame_id for pose in poses.values()} == {origin.header.frame_id}
    assert not bench.pose_at(ticks[2]) and not bench.pose_at(ticks[6])
    worst_mm, worst_deg = np.max([bench.errors(pose, index) for index, pose in poses.items()], axis=0)
    moved_mm, turned_deg = bench.errors(origin, 8)
    print(f"at most {worst_mm:.2f} mm and {worst_deg:.2f} deg in {moved_mm:.1f} mm and {turned_deg:.1f} deg")
    assert worst_mm < 0.5 < moved_mm / 20 and worst_deg < 0.4


def test_a_new_keyframe_keeps_the_origin_when_the_first_tracks_are_gone(bench):
    origin = bench.start_again()
    columns = np.arange(320)[:, None]
    first = bench.features.outputs[bench.depth.tick_of(origin.header)][MATCHES]
    # A cover hides the left of the view, is lifted, and then hides the rest.
    for index, mask in enumerate([columns > 180, columns >= 0, columns < 180], start=1):
        tick = bench.show(index, mask=mask.astype(np.uint8))
        pose = bench.wait_for_pose(tick)
    last = bench.features.outputs[tick][MATCHES]
    assert len(np.intersect1d(read_matches(first).id, read_matches(last).id)) < 30
    assert pose.header.frame_id == origin.header.frame_id
    assert bench.errors(pose, 3)[0] < 0.7


def test_too_few_tracks_give_no_pose(bench):
    old = bench.start_again()
    keyhole = np.zeros((256, 320, 1), np.uint8)
    keyhole[108:148, 140:180] = 1
    ticks = [bench.show(index, mask=keyhole) for index in (1, 2)]
    assert all(len(read_matches(bench.features.outputs[tick][MATCHES]).id) < 30 for tick in ticks)
    new = bench.wait_for_pose(bench.show(3))
    assert new.header.frame_id != old.header.frame_id
    assert not any(map(bench.pose_at, ticks))


def test_after_time_jumps_back_no_old_depth_meets_new_tracks(bench):
    old = bench.start_again()
    reused = bench.show(0, features=False)
    bench.wait_for_pose(bench.show(1))
    bench.show(8, depth=False, tick=reused)
    new = bench.wait_for_pose(bench.show(7))
    pose = bench.wait_for_pose(bench.show(5, depth=False))
    assert not bench.pose_at(reused)
    assert old.header.frame_id != new.header.frame_id == pose.header.frame_id
    assert bench.errors(pose, 5, origin_index=7)[0] < 0.5
